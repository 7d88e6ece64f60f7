import { readFileSync, writeFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { delimiter, join } from 'node:path';
import { build } from 'esbuild';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { PACKAGES } from '../../../bench/prove/pack/packages.js';
import { tasksOf } from '../../../bench/prove/steps.js';
import { gpuTestFiles } from '../../../bench/prove/suites.js';
import { QUICK_SIZES } from '../../../bench/row.js';
import { ROWS } from '../../../bench/rows/index.js';
import { QUICK_SWEEP } from '../../../bench/sweep/curve.js';
import { ROOT } from '../../../scripts/tools.js';
import { temporaryFolder } from '../../support/folder.js';

afterEach(() => {
  vi.useRealTimers();
  vi.unstubAllEnvs();
});

/** `programs` holds the source of stand-ins for the benchmark's programs. */
function planWith(programs = {}, standIn = undefined) {
  const folder = temporaryFolder();
  for (const [name, code] of Object.entries(programs)) writeFileSync(join(folder, `${name}.mjs`), code);
  const machine = { cpu: 'A CPU', cores: 2, node: 'v20.0.0', gpu: { name: 'A GPU' }, standIn };
  const hardware = { machine, device: 'cuda', lacks: {}, openClVariables: {} };
  const sizes = { sizes: QUICK_SIZES, sweepSizes: QUICK_SWEEP, soakCalls: 7, nabFiles: [] };
  return { ...hardware, ...sizes, folder, programs: folder };
}
const read = ({ folder }, name) => readFileSync(join(folder, name), 'utf8');
const rowsOf = (name, plan) => tasksOf(plan).filter(({ step }) => step === name);
const runFirst = (name, plan) => rowsOf(name, plan)[0].run({ limitMs: 60_000 });

/** Runs a step's first row, whose time runs out once it has printed something. */
function runOutOfTime(name, plan) {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  return rowsOf(name, plan)[0].run({ limitMs: 60_000, onOutput: () => vi.advanceTimersByTime(60_000) });
}

test.each([
  ['scale', 'sensors-job'],
  ['headline', 'one-row'],
  ['soak', 'soak'],
  ['nexmark', 'nexmark-warm'],
  ['sweep', 'one-curve'],
])('a row of %s that runs out of time is not measured, and keeps what it printed', async (step, program) => {
  const plan = planWith({ [program]: 'console.error("Round 1: 7 µs."); setInterval(() => {}, 1000)' });
  expect(await runOutOfTime(step, plan)).toEqual({
    verdict: 'not measured',
    detail: 'It was stopped at its limit of 60 s.\nRound 1: 7 µs.',
  });
});

test('the main job fails on Oclgrind if that reports anything, even with the right scores', async () => {
  const plan = planWith({ 'sensors-job': `console.error('Invalid write of size 4'); console.log('"All right."')` });
  expect(await runFirst('scale', { ...plan, device: 'opencl', openClVariables: { OCLGRIND_CHECK_API: '1' } })).toEqual({
    verdict: 'failed',
    detail: 'Oclgrind found errors.\nInvalid write of size 4',
  });
});

test('the main job says what it lacks', () => {
  expect(rowsOf('nab', planWith())[0].lacks).toContain('--data');
});

test.each([
  [3, 'passed'],
  [0, 'not measured'],
])('a soak with %i parks is %s', async (parks, verdict) => {
  const soak = `console.log(JSON.stringify({ ...JSON.parse(process.argv[2]), laps: 1, ledgers: 4, growths: 1, parks: ${parks} }))`;
  expect(await runFirst('soak', planWith({ soak }))).toEqual({
    verdict,
    detail: expect.stringContaining('7 single calls'),
  });
});

test('each query of Nexmark gives its rate beside that of plain JavaScript', async () => {
  const figures = { actors: { wallMs: 0.25 }, plain: { wallMs: 1 }, results: 7 };
  const plan = planWith({ 'nexmark-warm': `console.log('${JSON.stringify(figures)}')` });
  expect(rowsOf('nexmark', plan)).toHaveLength(16);
  expect(await runFirst('nexmark', plan)).toEqual({
    verdict: 'passed',
    detail: '2 M/s, 4× plain JavaScript. 500 events gave the right 7 results.',
  });
});

test('a sweep whose curve fails still leaves a chart that says so', async () => {
  const plan = planWith({ 'one-curve': 'throw new Error("A wrong reply.")' });
  expect(await runFirst('sweep', plan)).toEqual({
    verdict: 'failed',
    detail: expect.stringContaining('A wrong reply.'),
  });
  expect(read(plan, 'batch-size.svg')).toContain('GPU by CUDA: failed');
});

describe('the benchmark', () => {
  test("has each of the GPU's rows once, and one of each headline kind first", () => {
    const names = tasksOf(planWith()).flatMap(({ name }) => (name.startsWith('GPU ') ? name : []));
    expect(new Set(names).size).toBe(names.length);
    expect(names).toHaveLength(ROWS.filter(({ device }) => device === 'cuda').length);
    expect(names.slice(0, 5).join('\n')).toMatch(/one awaited call.*\n.*dense.*\n.*Zipf.*\n.*PageRank.*\n.*sends/);
  });

  test('compares both ways of uploading a file, in a step of its own', () => {
    expect(rowsOf('upload', planWith()).map(({ name }) => name)).toEqual([
      'GPU file upload through the host (GPUDirect Storage)',
    ]);
  });

  const missing = {
    'one-row': `console.log('A word from the driver.');
      console.log(JSON.stringify({ verdict: 'missed', subject: { median: 3 }, baseline: { median: 2 }, ratio: 1.5 }));`,
  };

  test('gives a figure beside its baseline and its goal', async () => {
    const plan = planWith(missing);
    expect(await runFirst('headline', plan)).toEqual({
      verdict: 'missed',
      detail: "3 µs, 1.5× the baseline's 2, goal at most 1.2×.",
    });
    expect(read(plan, 'benchmark.md')).toMatch(/\| GPU +\| one awaited call, p50 \| 3 µs/);
  });

  test("does not hold a stand-in to a GPU's goal, nor call it a GPU", async () => {
    const plan = planWith(missing, 'a toy');
    expect(await runFirst('headline', plan)).toEqual({ verdict: 'passed', detail: "3 µs, 1.5× the baseline's 2." });
    expect(read(plan, 'benchmark.md')).toMatch(/STAND-IN, a toy[^]*\| Stand-in \| one awaited call/);
  });
});

describe('the tests', () => {
  test('import no package that the kit lacks, and neither does the benchmark', async () => {
    const entryPoints = [
      ...gpuTestFiles(),
      'test/support/setup.ts',
      'bench/programs/one-row.ts',
      'bench/programs/nexmark-warm.ts',
    ];
    const options = { absWorkingDir: ROOT, bundle: true, splitting: true, format: 'esm', platform: 'node' };
    const unwritten = { outdir: 'unused', write: false, metafile: true, logLevel: 'error' };
    const { metafile } = await build({ ...options, ...unwritten, entryPoints, packages: 'external' });
    const isPacked = (path) => [...PACKAGES, 'gpu-actors'].some((name) => `${path}/`.startsWith(`${name}/`));
    const lacking = Object.entries(metafile.inputs).flatMap(([file, { imports }]) =>
      imports
        .filter(({ external, path }) => external && /^[@\w]/.test(path) && !isBuiltin(path) && !isPacked(path))
        .map(({ path }) => `${file} imports ${path}`),
    );
    expect(lacking, 'Add the test to LEFT_OUT in bench/prove/suites.ts, or the package to PACKAGES').toEqual([]);
  });

  const event = (event, name, message) => JSON.stringify({ event, name, errors: message && [{ message }] });
  const [PASSED, RUNNING] = [`${event('started', 'a')}\n${event('passed', 'a')}`, event('started', 'b')];
  const FAILED = event('failed', 'c', 'Not 3.\n  at somewhere');
  const TIMED_OUT = event('failed', 'd', 'Test timed out in 120000ms.\nIf this is a long-running test');

  /** A sanitizer that runs `script` in place of the tests. */
  function sanitizing(script) {
    const plan = planWith();
    writeFileSync(join(plan.folder, 'compute-sanitizer'), `#!/bin/sh\n${script}`, { mode: 0o755 });
    vi.stubEnv('PATH', plan.folder + delimiter + process.env.PATH);
    return plan;
  }
  const printing = (...lines) => `cat <<'END'\n${lines.join('\n')}\nEND\n`;

  test.each([
    [printing(event('process'), event('context'), PASSED), 'passed', /^1 passed, 0 failed.*opened: 1\. Processes: 1/],
    [`${printing(PASSED, FAILED)}exit 1`, 'failed', /^1 passed, 1 failed.*\nc: Not 3\.$/],
    [`${printing(PASSED, TIMED_OUT)}exit 1`, 'not measured', /^1 passed, 0 failed.*\nRan out of time: d$/],
    [`${printing(TIMED_OUT, FAILED)}exit 1`, 'failed', /^0 passed, 1 failed/],
    [printing(event('skipped', 'a')), 'failed', /1 skipped[^]*No test ran/],
    [`${printing(PASSED)}exit 255`, 'failed', /status 255/],
  ])('get a verdict, case %#', async (script, verdict, detail) => {
    expect(await runFirst('sanitizer', sanitizing(script))).toEqual({ verdict, detail: expect.stringMatching(detail) });
  });

  test.each([
    [printing(PASSED, RUNNING, '{"event":"pas}'), 'not measured', /^1 passed, 0 failed[^]*limit.*\nStill running: b$/],
    [printing(PASSED, FAILED), 'failed', /^1 passed, 1 failed/],
    [printing('========= Invalid __global__ write of size 4 bytes'), 'failed', /compute-sanitizer: Invalid __global__/],
  ])('that run out of time report those so far, case %#', async (script, verdict, detail) => {
    const finding = await runOutOfTime('sanitizer', sanitizing(`${script}sleep 100`));
    expect(finding).toEqual({ verdict, detail: expect.stringMatching(detail) });
  });

  test('that were turned away after a device fault run again', async () => {
    const [first, second] = [printing(FAILED, event('turned away', 'later.test.ts')), printing(PASSED)];
    const plan = sanitizing(`case $* in *' later.test.ts') ${second};; *) ${first};; esac`);
    expect((await runFirst('sanitizer', plan)).detail).toMatch(/^1 passed, 1 failed/);
  });

  test('say so where there is no sanitizer', () => {
    vi.stubEnv('PATH', '');
    expect(rowsOf('sanitizer', planWith())[0].lacks).toContain('is not on PATH');
  });
});
