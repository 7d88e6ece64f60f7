import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buildPrograms, DIST, runProgram } from '../../bench/isolate.js';
import type { Soaked } from '../../bench/soak/soak.js';
import { drawChart } from '../../bench/sweep/chart.js';
import { RUNNERS, type Curve } from '../../bench/sweep/curve.js';
import { crossoversOf, measureCurveInChild, RUNNER_NAMES } from '../../bench/sweep/sweep.js';
import { digits, whole } from '../../bench/table.js';
import { explain, runLimited } from '../limited.js';
import { ROOT } from '../tools.js';
import { measureRows, PROVED_ROWS } from './rows.js';
import { summarise, type NamedFinding, type Step } from './step.js';
import { testOnCuda, testOnOpenCl, testUnderSanitizer } from './suites.js';

const build: Step['run'] = async ({ programs }, leftMs) => {
  const command = [process.execPath, 'node_modules/typescript/bin/tsc', '-p', 'tsconfig.build.json', '--noCheck'];
  const ending = await runLimited(command, { limitMs: leftMs(), cwd: ROOT });
  // Later steps go on with what there is, so that the tests still run.
  await buildPrograms(DIST, programs);
  if (ending.problem) return { verdict: 'failed', detail: `${explain(ending)}\n${ending.stdout}`.trim() };
  return { verdict: 'passed', detail: "The package and the benchmark's programs were built." };
};

const soak: Step['run'] = async ({ programs, soakCalls }, leftMs) => {
  const ending = await runProgram(programs, 'soak', [{ device: 'cuda', calls: soakCalls }], { limitMs: leftMs() });
  if (ending.problem) return { verdict: 'failed', detail: explain(ending) };
  const { calls, laps, ledgers, growths, parks }: Soaked = JSON.parse(ending.stdout);
  const detail =
    `${whole(calls)} single calls to ${whole(ledgers)} actors had the right reply. ` +
    `Modules loaded, frees, bulk calls and idle spells: ${whole(laps)} of each. ` +
    `Growths of the key table: ${growths}. Parks: ${whole(parks)}.`;
  if (parks > 0) return { verdict: 'passed', detail };
  return { verdict: 'not measured', detail: `A ring does not work on this machine, so these were launches. ${detail}` };
};

const sweep: Step['run'] = async ({ machine, variables, folder, programs, sweepSizes: sizes }, leftMs) => {
  const curves: Curve[] = [];
  for (const [position, runner] of RUNNERS.entries()) {
    // One that hangs takes at most half of the time from those after it.
    const limitMs = leftMs() / Math.min(2, RUNNERS.length - position);
    curves.push(await measureCurveInChild(runner, { sizes, programs }, { limitMs, variables }));
  }
  const found = { machine, sizes, curves };
  writeFileSync(join(folder, 'batch-size.json'), `${JSON.stringify(found, undefined, 2)}\n`);
  writeFileSync(join(folder, 'batch-size.svg'), drawChart(found));
  const finding = summarise(curves.map(findingOf));
  return { ...finding, detail: [finding.detail, ...crossoversOf(found)].join(' ') };
};

function findingOf({ runner, verdict, reason, points }: Curve): NamedFinding {
  const rates = points.map(({ batchSize, median }) => `${whole(batchSize)}: ${digits(median)}`);
  return { name: RUNNER_NAMES[runner], verdict, detail: reason ?? `M/s by batch size. ${rates.join('; ')}.` };
}

export const FIND_LIMIT_MS = 15_000;

/** The benchmark is last, since it has the most use for time that the others leave. */
export const STEPS: readonly Step[] = [
  { name: 'build', limitMs: 25_000, run: build },
  { name: 'cuda', limitMs: 70_000, run: testOnCuda },
  { name: 'opencl', limitMs: 60_000, run: testOnOpenCl },
  { name: 'sanitizer', limitMs: 60_000, run: testUnderSanitizer },
  { name: 'soak', limitMs: 100_000, run: soak },
  { name: 'sweep', limitMs: 40_000, run: sweep },
  { name: 'benchmark', limitMs: 210_000, run: (plan, leftMs) => measureRows(PROVED_ROWS, plan, leftMs) },
];
