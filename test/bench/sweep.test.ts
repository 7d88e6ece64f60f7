import { afterEach, expect, test, vi } from 'vitest';
import { drawChart } from '../../bench/sweep/chart.js';
import { measureCurve, QUICK_SWEEP } from '../../bench/sweep/curve.js';
import { crossoversOf } from '../../bench/sweep/sweep.js';
import { resetSimulator } from '../support/cuda/index.js';
import { NEEDS_SIMULATOR } from '../support/left-out.js';

const reference = vi.hoisted(() => ({ isAltered: false }));
vi.mock('../../bench/workload.js', async (importOriginal) => {
  const original = await importOriginal();
  function observeAll(...args) {
    const replies = original.observeAll(...args);
    if (reference.isAltered && replies.length === 1) replies[0] += 1;
  }
  return { ...original, observeAll };
});
afterEach(() => {
  reference.isAltered = false;
  resetSimulator();
});

const sizes = { ...QUICK_SWEEP, batchSizes: [1, 4, 16], rounds: 2 };

test.each(['loop', 'cuda'])('the curve of %s has a point for each batch size', async (runner) => {
  const { verdict, points, hardware } = await measureCurve(runner, sizes);
  expect(verdict).toBe('passed');
  expect(points.map(({ batchSize, rounds }) => [batchSize, rounds.length])).toEqual([1, 4, 16].map((n) => [n, 2]));
  for (const { median } of points) expect(median).toBeGreaterThan(0);
  expect(hardware !== undefined).toBe(runner === 'cuda');
});

test('a reply that differs from that of plain JavaScript fails the curve', async () => {
  reference.isAltered = true;
  await expect(measureCurve('cuda', sizes)).rejects.toThrow(/The silo gave .* where plain JavaScript gives/);
});

test.each(['cuda', 'opencl'])('with no GPU, %s is not measured', NEEDS_SIMULATOR, async (runner) => {
  resetSimulator({ devices: 0 });
  expect(await measureCurve(runner, sizes)).toMatchObject({ verdict: 'not measured', points: [] });
});

const curveOf = (runner, rates, hardware) => ({
  runner,
  verdict: rates.length > 0 ? 'passed' : 'not measured',
  hardware,
  points: rates.map((median, at) => ({ batchSize: sizes.batchSizes[at], median })),
});
const sweepOf = (...curves) => ({ machine: { cpu: 'A <CPU> & co', cores: 2, node: 'v20.0.0' }, sizes, curves });

test('a device overtakes at the size from which it stays ahead', () => {
  const rates = { loop: [5, 5, 5], cpu: [6, 6, 4], cuda: [7, 1, 9], opencl: [] };
  expect(crossoversOf(sweepOf(...Object.entries(rates).map((entry) => curveOf(...entry))))).toEqual([
    'CPU device: not ahead of the loop at the largest batch.',
    'GPU by CUDA: ahead of the CPU device from a batch size of 16.',
  ]);
});

test('the chart puts rates on a logarithmic axis, names the hardware, and draws no line that was not measured', () => {
  const chart = drawChart(
    sweepOf(curveOf('cpu', [1, 1, 1]), curveOf('cuda', [0.1, 1, 10], 'A GPU'), curveOf('opencl', [])),
  );
  const lines = Array.from(chart.matchAll(/<polyline points="(.*?)"/g), ([, points]) =>
    points.split(' ').map((point) => point.split(',').map(Number)),
  );
  expect(lines).toHaveLength(2);
  const [level, [first, middle, last]] = lines;
  expect(middle).toEqual(level[1]);
  expect(last[1]).toBeLessThan(first[1]);
  for (const axis of [0, 1]) expect(middle[axis]).toBeCloseTo((first[axis] + last[axis]) / 2, 0);
  for (const label of ['CPU device: A &lt;CPU> &amp; co, 2 cores', 'GPU by CUDA: A GPU', 'GPU by OpenCL: not measured'])
    expect(chart).toContain(`>${label}<`);
});
