// The rows of each step.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { QueryName } from '../../examples/nexmark/queries/index.js';
import { resultIn, type Ending } from '../../scripts/limited.js';
import { runProgram, unfinished } from '../isolate.js';
import { QUERY_NAMES } from '../nexmark/plain/index.js';
import type { WarmFigures } from '../nexmark/warm.js';
import type { Soaked } from '../soak/soak.js';
import { drawChart } from '../sweep/chart.js';
import type { Curve, Runner } from '../sweep/curve.js';
import { measureCurveInChild, RUNNER_NAMES } from '../sweep/sweep.js';
import { digits, whole } from '../table.js';
import { writeJson } from './archive.js';
import { STEP_NAMES, type Finding, type Plan, type StepName, type Task } from './plan.js';
import { benchmarkTasks } from './rows.js';
import type { Scheduled } from './schedule.js';
import { testsOnCuda, testsOnOpenCl, testsUnderSanitizer } from './suites.js';

const BACK_ENDS = { cuda: 'CUDA', opencl: 'OpenCL' };
const NO_DATA = 'The kit has no files of the Numenta Anomaly Benchmark. Name a folder of them with --data.';

export function tasksOf(plan: Plan): Scheduled[] {
  const { headline, upload, benchmark } = benchmarkTasks(plan);
  const steps: Record<StepName, Task[]> = {
    nab: [nab(plan, plan.device)],
    scale: [scale(plan)],
    headline,
    cuda: [testsOnCuda(plan)],
    soak: [soak(plan)],
    nexmark: QUERY_NAMES.map((name) => nexmark(plan, name)),
    upload,
    benchmark,
    opencl: [...(plan.device === 'opencl' ? [] : [nab(plan, 'opencl')]), testsOnOpenCl(plan)],
    sweep: sweep(plan),
    sanitizer: [testsUnderSanitizer(plan)],
  };
  return STEP_NAMES.flatMap((step) => steps[step].map((task) => ({ ...task, step })));
}

function problemOf(ending: Ending): Finding {
  const { verdict, reason } = unfinished(ending);
  return { verdict, detail: reason };
}

const sensorsJob =
  (plan: Plan, device: Plan['device'], input: object): Task['run'] =>
  async (limits) => {
    const variables = device === 'opencl' ? plan.openClVariables : {};
    const ending = await runProgram(plan.programs, 'sensors-job', [device, input], { ...limits, variables });
    if (ending.problem) return problemOf(ending);
    // Oclgrind prints what it finds, and goes on.
    if (variables.OCLGRIND_CHECK_API && ending.stderr)
      return problemOf({ ...ending, problem: 'Oclgrind found errors.' });
    return { verdict: 'passed', detail: resultIn(ending) };
  };

const nab = (plan: Plan, device: Plan['device']): Task => ({
  name: `the sensors job on NAB's files, by ${BACK_ENDS[device]}`,
  limitMs: 45_000,
  lacks: plan.nabFiles.length === 0 ? NO_DATA : plan.lacks[device],
  run: sensorsJob(plan, device, { files: plan.nabFiles }),
});

const scale = (plan: Plan): Task => ({
  name: `the sensors job on generated readings, by ${BACK_ENDS[plan.device]}`,
  limitMs: 45_000,
  run: sensorsJob(plan, plan.device, plan.generated),
});

const soak = ({ programs, soakCalls, lacks }: Plan): Task => ({
  name: 'single calls through the ring',
  limitMs: 75_000,
  lacks: lacks.cuda,
  async run(limits) {
    const ending = await runProgram(programs, 'soak', [{ device: 'cuda', calls: soakCalls }], limits);
    if (ending.problem) return problemOf(ending);
    const { calls, laps, ledgers, growths, parks } = resultIn<Soaked>(ending);
    const detail =
      `${whole(calls)} single calls to ${whole(ledgers)} actors had the right reply. ` +
      `Modules loaded, frees, bulk calls and idle spells: ${whole(laps)} of each. ` +
      `Growths of the key table: ${growths}. Parks: ${whole(parks)}.`;
    if (parks > 0) return { verdict: 'passed', detail };
    return {
      verdict: 'not measured',
      detail: `A ring does not work on this machine, so these were launches. ${detail}`,
    };
  },
});

/** One timed round, after a warm-up whose results are compared with those of plain JavaScript. */
const nexmark = ({ programs, sizes, lacks }: Plan, name: QueryName): Task => ({
  name: `Nexmark ${name}`,
  limitMs: 45_000,
  lacks: lacks.cuda,
  async run(limits) {
    const { events } = sizes.nexmark;
    const ending = await runProgram(programs, 'nexmark-warm', [{ events }, name, 'cuda', ['actors'], 1], limits);
    if (ending.problem) return problemOf(ending);
    const { actors, plain, results } = resultIn<WarmFigures<'actors'>>(ending);
    const rate = `${digits(events / actors.wallMs / 1e3)} M/s, ${digits(plain.wallMs / actors.wallMs)}× plain JavaScript`;
    return { verdict: 'passed', detail: `${rate}. ${whole(events)} events gave the right ${whole(results)} results.` };
  },
});

/** The chart is drawn anew after each curve. The first two give the batch size from which the GPU is ahead. */
function sweep({ machine, lacks, openClVariables, folder, programs, sweepSizes: sizes }: Plan): Task[] {
  const found = { machine, sizes, curves: [] as Curve[] };
  return (['cuda', 'cpu', 'loop', 'opencl'] satisfies Runner[]).map((runner) => ({
    name: `rate by batch size, ${RUNNER_NAMES[runner]}`,
    limitMs: 30_000,
    lacks: runner === 'cuda' || runner === 'opencl' ? lacks[runner] : undefined,
    async run(limits) {
      const variables = runner === 'opencl' ? openClVariables : {};
      const curve = await measureCurveInChild(runner, { sizes, programs }, { ...limits, variables });
      found.curves.push(curve);
      writeJson(join(folder, 'batch-size.json'), found);
      writeFileSync(join(folder, 'batch-size.svg'), drawChart(found));
      const rates = curve.points.map(({ batchSize, median }) => `${whole(batchSize)}: ${digits(median)}`);
      return { verdict: curve.verdict, detail: curve.reason ?? `M/s at ${rates.join('; ')}.` };
    },
  }));
}
