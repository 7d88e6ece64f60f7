import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { fullReport, MAX_SUMMARY_CHARACTERS, summary } from '../../../bench/prove/report.js';
import { runRows } from '../../../bench/prove/schedule.js';
import { QUICK_SIZES } from '../../../bench/row.js';
import { temporaryFolder } from '../../support/folder.js';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const machine = { cpu: 'A CPU', cores: 2, node: 'v20.0.0', gpu: { name: 'A GPU' } };
const setting = { machine, sizes: QUICK_SIZES };

/** A row that prints a line, and then takes all the time that it is given. */
const slow = (step, name, limitMs) => ({
  step,
  name,
  limitMs,
  async run({ limitMs, onOutput }) {
    onOutput('Round 1: 7 µs.\n');
    await new Promise((resolve) => setTimeout(resolve, limitMs));
    return { verdict: 'passed', detail: `It had ${limitMs} ms.` };
  },
});

async function run(tasks, limitMs, stretch = 1) {
  const [folder, saved] = [temporaryFolder(), []];
  const running = runRows(tasks, { folder, limitMs, stretch, save: (rows) => saved.push([...rows]), onEnd() {} });
  await vi.runAllTimersAsync();
  return { folder, saved, rows: await running };
}

test('it goes on after a row that throws, and does not measure those that it has no time or device for', async () => {
  const { rows } = await run(
    [
      { step: 'nab', name: 'throws', limitMs: 5000, run: async () => JSON.parse('') },
      { ...slow('headline', 'lacks', 5000), lacks: 'No device.' },
      ...['whole', 'cut', 'late', 'later'].map((name) => slow('headline', name, 5000)),
    ],
    8000,
  );
  expect(summary(setting, rows)).toMatchInlineSnapshot(`
    "GPU: A GPU
    CPU: A CPU, 2 cores, with Node v20.0.0
    Benchmark: 256 actors, the median of 1 after 1 of warm-up
    Rows: 1 failed, 0 missed, 3 not measured, 2 passed

    nab (0 s)
    failed       throws: SyntaxError: Unexpected end of JSON input

    headline (8 s)
    not measured lacks: No device.
    passed       whole: It had 5000 ms.
    passed       cut: It had 3000 ms.
    not measured 2 rows: The run ended before it started.

    Some rows had no time. To run their steps: --only headline"
  `);
  expect(fullReport(setting, rows)).toMatch(/JSON input\n +See logs\/01-nab\.log\.\n[^]*late: .*\n.*later: /);
});

test.each([
  [40_000, 1, [10_000, 30_000]],
  [15_000, 2, [10_000, 5000]],
])('rows share the time that there is to spare: %i ms, stretched %i times', async (limitMs, stretch, limits) => {
  const { rows } = await run([slow('soak', 'a', 5000), slow('sweep', 'b', 15_000)], limitMs, stretch);
  expect(rows.map(({ seconds }) => 1000 * seconds)).toEqual(limits);
});

test('what a running row has printed is saved before it ends', async () => {
  const { folder, saved } = await run([slow('soak', 'a', 9000)], 9000);
  expect(saved.map(([{ verdict, detail }]) => `${verdict}: ${detail}`)).toEqual([
    'not measured: The run ended before it started.',
    'not measured: The run ended during it.',
    'not measured: The run ended during it. Round 1: 7 µs.',
    'passed: It had 9000 ms.',
  ]);
  expect(readFileSync(join(folder, saved.at(-1)[0].log), 'utf8')).toBe('Round 1: 7 µs.\n');
});

const failures = Array.from({ length: 60 }, (_, at) => ({
  step: 'benchmark',
  name: `a row with a name as long as that of a real one, number ${at}`,
  verdict: 'failed',
  detail: 'A long cause.\n'.repeat(500),
  seconds: 1,
  log: 'a.log',
}));

test('the summary names every row within its limit, however much they say', () => {
  const text = summary(setting, failures);
  expect(text.length).toBeLessThanOrEqual(MAX_SUMMARY_CHARACTERS);
  expect(text.match(/number \d+: A/g)).toHaveLength(60);
});

test.each([summary, fullReport])("a stand-in's report says so in its header and on every row", (format) => {
  const text = format({ ...setting, machine: { ...machine, standIn: 'a toy' } }, failures.slice(0, 3));
  expect(text).toMatch(/^GPU: none\. THIS RAN ON A STAND-IN, a toy\./);
  expect(text.match(/\[stand-in\] a row/g)).toHaveLength(3);
});
