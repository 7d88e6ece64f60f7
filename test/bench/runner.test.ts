import { spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { measure, quantile, requireReplies } from '../../bench/measure.js';
import { QUICK_SIZES } from '../../bench/row.js';
import { formatReport } from '../../bench/table.js';
import { random32BitKeys, random64BitKeys, uniformWorkload, zipfWorkload } from '../../bench/workload.js';
import { ROOT } from '../../scripts/tools.js';

const where = { sizes: { ...QUICK_SIZES, warmUpRounds: 1, rounds: 3 }, programs: '' };

/** Gives these figures in turn, and notes what is done to it. */
const scripted =
  (name, figures, log = []) =>
  async ({ defer }) => {
    defer(() => log.push(`release ${name}`));
    return {
      run: async () => (log.push(`run ${name}`), figures.shift()),
      check: () => log.push(`check ${name}`),
    };
  };

test('subject and baseline take turns, every round is checked, and the warm-up is left out', async () => {
  const log = [];
  const subject = scripted('a', [100, 9, 4, 6], log);
  const baseline = { start: scripted('b', [100, 2, 30, 1], log) };
  expect(await measure({ subject, baseline, goal: ['at least', 3] }, where)).toEqual({
    verdict: 'met',
    subject: { median: 6, rounds: [9, 4, 6] },
    baseline: { median: 2, rounds: [2, 30, 1] },
    ratio: 3,
  });
  const round = ['run a', 'check a', 'run b', 'check b'];
  expect(log).toEqual([...round, ...round, ...round, ...round, 'release b', 'release a']);
});

test.each([
  ['starts', async () => JSON.parse('')],
  ['runs', async () => ({ run: async () => JSON.parse('') })],
])("a baseline that fails as it %s fails the row, which keeps the subject's figure", async (_, start) => {
  const seen = [];
  const row = { subject: scripted('a', [100, 9, 4, 6]), baseline: { start }, goal: ['at least', 3] };
  expect(await measure(row, where, (round, figure) => seen.push(`${round}: ${figure}`))).toEqual({
    verdict: 'failed',
    reason: 'Unexpected end of JSON input',
    subject: { median: 6, rounds: [9, 4, 6] },
  });
  expect(seen).toEqual(['-1: 100', '0: 9', '1: 4', '2: 6']);
});

test.each([
  ['at least', ['missed', 'met', 'met']],
  ['at most', ['met', 'met', 'missed']],
  ['under', ['met', 'missed', 'missed']],
])('a goal of %s 10', async (relation, verdicts) => {
  const rows = [9, 10, 11].map((figure) => ({ subject: scripted('a', [figure]), goal: [relation, 10], exact: true }));
  const outcomes = await Promise.all(rows.map((row) => measure(row, where)));
  expect(outcomes.map(({ verdict }) => verdict)).toEqual(verdicts);
});

test.each([
  [{}, 'no goal'],
  [{ goal: ['at least', 5] }, 'missed'],
  [{ goal: ['at least', 5], absolute: true }, 'met'],
])('6 beside a baseline of 2, with %j', async (goal, verdict) => {
  const row = { subject: scripted('a', [6]), baseline: { start: scripted('b', [2]) }, exact: true, ...goal };
  expect(await measure(row, where)).toMatchObject({ verdict, ratio: 3 });
});

test('each doubling of Zipf keys gets the same share of the messages', () => {
  const counts = new Uint32Array(10);
  for (const key of zipfWorkload(1024, 100_000).keys) counts[Math.floor(Math.log2(key + 1))]++;
  for (const count of counts) expect(count / 100_000).toBeCloseTo(0.1, 2);
});

test('quantiles are taken in numeric order', () => {
  const values = Array.from({ length: 200 }, (_, i) => (7 * i) % 200);
  expect([0, 0.5, 0.99].map((share) => quantile(values, share))).toEqual([0, 100, 198]);
});

test('replies are compared exactly', () => {
  requireReplies('It', [1, NaN], [1, NaN]);
  expect(() => requireReplies('It', [1, -0], [1, 0])).toThrow('for message 1');
  expect(() => requireReplies('It', [1, 2], [1])).toThrow('2 replies to 1 messages');
});

test('the workload reaches every actor about equally, and no two actors share a random key', () => {
  const { keys } = uniformWorkload(1024, 2 ** 18);
  const counts = new Uint32Array(1024);
  for (const key of keys) counts[key]++;
  expect(Math.min(...counts)).toBeGreaterThan(256 * 0.7);
  expect(Math.max(...counts)).toBeLessThan(256 * 1.3);
  expect(new Set(random32BitKeys(keys)).size).toBe(1024);
  expect(new Set(random64BitKeys(keys)).size).toBe(1024);
});

test('the table shows figures, goals, baselines and reasons', () => {
  const row = {
    measure: 'bulk',
    unit: 'M/s',
    against: { name: 'loop', description: 'A loop.' },
    goal: ['at least', 2],
  };
  const results = [
    { ...row, device: 'cuda', verdict: 'not measured', reason: 'No driver.' },
    { ...row, device: 'cpu', verdict: 'met', subject: { median: 1234.5 }, baseline: { median: 500 }, ratio: 2.469 },
    { device: 'cpu', measure: 'start', unit: 'ms', goal: ['under', 500], verdict: 'missed', subject: { median: 612 } },
  ];
  const machine = { cpu: 'A CPU', cores: 2, node: 'v20.0.0', gpu: { missing: 'No driver.' } };
  expect(formatReport({ machine, sizes: where.sizes, results })).toMatchInlineSnapshot(`
    "- CPU: A CPU, 2 cores
    - GPU: none
    - Node: v20.0.0
    - Workload: 256 actors, in bulk calls of 10,000 rows on the CPU and 500 on the GPU
    - Rounds: the median of 3, after 1 of warm-up. M/s is million messages a second.

    | Device | Measure | Figure    | Baseline      | Ratio | Goal         | Result           |
    | ------ | ------- | --------- | ------------- | ----- | ------------ | ---------------- |
    | GPU    | bulk    |           | loop          |       | at least 2×  | not measured [1] |
    | CPU    | bulk    | 1,230 M/s | loop: 500 M/s | 2.47× | at least 2×  | met              |
    | CPU    | start   | 612 ms    |               |       | under 500 ms | missed           |

    - loop: A loop.

    [1] No driver."
  `);
});

test.each([
  [['--only', 'no such row'], /No row matches "no such row"[^]*CPU import to first reply/],
  [['--only', 'nexmark', '--events', '1.5'], /--events is 1\.5\. Give a whole number/],
  [['--fast'], /Unknown option '--fast'[^]*--quick/],
])('the command refuses %j', (args, message) => {
  const command = ['node_modules/tsx/dist/cli.mjs', 'bench/main.ts', ...args];
  const { status, stderr } = spawnSync(process.execPath, command, { cwd: ROOT, encoding: 'utf8' });
  expect({ status, stderr }).toEqual({ status: 2, stderr: expect.stringMatching(message) });
});
