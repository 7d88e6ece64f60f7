import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { nameOf, QUICK_SIZES } from '../../bench/row.js';
import { ROWS } from '../../bench/rows/index.js';
import { QUICK_SWEEP } from '../../bench/sweep/curve.js';
import { writeReport } from '../../scripts/prove/report.js';
import { measureRows, PROVED_ROWS } from '../../scripts/prove/rows.js';
import { GRACE_MS, runSteps } from '../../scripts/prove/run.js';
import { FIND_LIMIT_MS, STEPS } from '../../scripts/prove/steps.js';
import { ROOT } from '../../scripts/tools.js';
import { temporaryFolder } from '../support/folder.js';
import { drain } from '../support/silo.js';

afterEach(() => {
  vi.useRealTimers();
  vi.unstubAllEnvs();
});

/** `programs` holds the source of stand-ins for the benchmark's programs. */
function planWith(programs = {}) {
  const folder = temporaryFolder();
  for (const [name, code] of Object.entries(programs)) writeFileSync(join(folder, `${name}.mjs`), code);
  const machine = { cpu: 'A CPU', cores: 2, node: 'v20.0.0', gpu: { name: 'A GPU' } };
  const sizes = { sizes: QUICK_SIZES, sweepSizes: QUICK_SWEEP, soakCalls: 7 };
  return { machine, variables: {}, folder, programs: folder, stretch: 1, ...sizes };
}
const read = ({ folder }, name) => readFileSync(join(folder, name), 'utf8');
const runStep = (name, plan) => STEPS.find((step) => step.name === name).run(plan, () => 60_000);

test('the limits add up to under ten minutes', () => {
  expect(STEPS.reduce((sum, { limitMs }) => sum + limitMs + GRACE_MS, FIND_LIMIT_MS)).toBeLessThan(600_000);
});

test('it goes on after a step that throws or hangs, passes spare time on, and reports each', async () => {
  vi.useFakeTimers();
  const plan = { ...planWith(), stretch: 2 };
  const rows = [{ name: 'a row', verdict: 'missed', detail: 'Slow.' }];
  const steps = [
    { name: 'throws', limitMs: 1000, run: () => JSON.parse('').never },
    { name: 'hangs', limitMs: 2000, run: () => new Promise(() => {}) },
    { name: 'ends', limitMs: 4000, run: async (_, leftMs) => ({ verdict: 'missed', detail: `${leftMs()} ms.`, rows }) },
  ];
  const running = drain(runSteps(steps, plan));
  await vi.runAllTimersAsync();
  writeReport(plan, await running);
  expect(read(plan, 'report.txt')).toMatchInlineSnapshot(`
    "GPU: A GPU
    CPU: A CPU, 2 cores
    Node: v20.0.0
    Benchmark: 256 actors, the median of 1 after 1 of warm-up
    Worst verdict: failed

    failed        throws (0 s of 2): SyntaxError: Unexpected end of JSON input

    failed        hangs (7 s of 6): It did not end by its limit.

    missed        ends (0 s of 8): 8000 ms.
      missed        a row: Slow.
    "
  `);
  expect(JSON.parse(read(plan, 'report.json'))).toMatchObject({ verdict: 'failed', steps: [{}, {}, { rows }] });
});

describe('the tests', () => {
  const counts = { numPassedTests: 2, numFailedTests: 0, numPendingTests: 1, testResults: [] };
  const wrong = { fullName: 'it adds', status: 'failed', failureMessages: ['Not 3.\n  at somewhere'] };
  const file = { name: join(ROOT, 'a.ts'), message: '', assertionResults: [{ status: 'passed' }, wrong] };

  test.each([
    [{ report: counts }, 'passed', /2 passed, 0 failed, 1 skipped/],
    [{ report: counts, hasErrors: true }, 'failed', /compute-sanitizer found errors.*sanitizer\.log/],
    [{ report: { ...counts, numPassedTests: 0 } }, 'failed', /No test ran/],
    [{ report: { ...counts, testResults: [file] }, status: 1 }, 'failed', /"a\.ts: it adds".*"Not 3\."/],
    [{ status: 255 }, 'failed', /status 255/],
  ])('under a sanitizer, case %#', async (outcome, verdict, said) => {
    const plan = { ...planWith(), variables: { STAND_IN: JSON.stringify(outcome) } };
    symlinkSync(join(ROOT, 'test/prove/stand-in-sanitizer.js'), join(plan.folder, 'compute-sanitizer'));
    vi.stubEnv('PATH', plan.folder + delimiter + process.env.PATH);
    const finding = await runStep('sanitizer', plan);
    expect(finding.verdict).toBe(verdict);
    expect(JSON.stringify(finding)).toMatch(said);
    expect(read(plan, 'sanitizer.log')).toMatch(/--target-processes all .*vitest\.mjs run test\/engine\//);
  });

  test.each([
    ['sanitizer', 'is not on PATH'],
    ['opencl', 'lists no GPU'],
  ])('of the step %s are not measured where it lacks what it needs', async (name, why) => {
    vi.stubEnv('PATH', '');
    expect(await runStep(name, planWith())).toEqual({ verdict: 'not measured', detail: expect.stringContaining(why) });
  });
});

test.each([
  [3, 'passed'],
  [0, 'not measured'],
])('a soak with %i parks is %s', async (parks, verdict) => {
  const soak = `console.log(JSON.stringify({ ...JSON.parse(process.argv[2]), laps: 1, ledgers: 4, growths: 1, parks: ${parks} }))`;
  expect(await runStep('soak', planWith({ soak }))).toEqual({
    verdict,
    detail: expect.stringContaining('7 single calls'),
  });
});

test('a sweep whose curves fail still leaves a chart that says so', async () => {
  const plan = planWith({ 'one-curve': 'throw new Error("A wrong reply.")' });
  const { verdict, rows } = await runStep('sweep', plan);
  expect({ verdict, last: rows.at(-1).detail }).toEqual({
    verdict: 'failed',
    last: expect.stringContaining('A wrong reply.'),
  });
  expect(read(plan, 'batch-size.svg')).toContain('GPU by CUDA: failed');
});

describe('the benchmark', () => {
  test("has all of the GPU's rows, and the CPU's for bulk and awaited calls", () => {
    const on = (rows, device) => rows.filter((row) => row.device === device);
    expect(new Set(on(PROVED_ROWS, 'cuda'))).toEqual(new Set(on(ROWS, 'cuda')));
    expect(on(PROVED_ROWS, 'cpu').map(nameOf)).toEqual([
      'CPU awaited calls, 1,024 in flight',
      'CPU bulk, dense keys, plain arrays',
      'CPU bulk, random 32-bit keys, plain arrays',
    ]);
  });

  test('gives each row a verdict, and does not measure those that it has no time for', async () => {
    const plan = planWith({
      'one-row': `const verdict = ['met', 'missed'][process.argv[2]];
        if (!verdict) throw new Error('A wrong reply.');
        console.log(JSON.stringify({ verdict, subject: { median: 3 }, baseline: { median: 2 }, ratio: 1.5 }));`,
    });
    const timesLeft = [60_000, 60_000, 60_000, 60_000];
    const { verdict, rows } = await measureRows(ROWS.slice(0, 4), plan, () => timesLeft.shift() ?? 0);
    expect([verdict, ...rows.map((row) => row.verdict)]).toEqual([
      'failed',
      'passed',
      'missed',
      'failed',
      'not measured',
    ]);
    expect(rows[1].detail).toBe("3 µs. That is 1.5× the baseline's 2. The goal is at most 2×.");
    expect(rows[3].detail).toContain('time ran out');
    expect(JSON.parse(read(plan, 'benchmark.json')).results).toHaveLength(4);
  });
});

test('with no GPU, the command refuses and writes nothing', () => {
  const out = join(temporaryFolder(), 'report');
  const command = ['--import', 'tsx', 'scripts/prove/main.ts', '--out', out];
  const env = { ...process.env, CUDA_VISIBLE_DEVICES: '' };
  const { status, stderr } = spawnSync(process.execPath, command, { cwd: ROOT, env, encoding: 'utf8' });
  expect({ status, stderr }).toEqual({
    status: 2,
    stderr: expect.stringMatching(/needs an NVIDIA GPU, and found none[^]*NVIDIA's driver/),
  });
  expect(existsSync(out)).toBe(false);
});
