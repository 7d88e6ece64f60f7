import { expect, test } from 'vitest';
import { createAligner, SCORES } from '../../examples/align/aligner.js';
import { randomBases, sampleRead } from '../../examples/align/generate.js';
import { leastSquares } from '../../examples/matrix/fit.js';
import { cloud, SOFTENING } from '../../examples/nbody/gravity.js';
import { simulate } from '../../examples/nbody/simulate.js';
import { matrixOf, onEachDevice, plainProduct } from '../kernels/plain.js';
import { runBundled } from './example.js';

/** The whole table of scores, a column at a time. */
function plainAlignment(reference, read) {
  let best = { score: 0, end: 0 };
  let before = new Array(read.length + 1).fill(0);
  for (let end = 1; end <= reference.length; end++) {
    const column = [0];
    for (let i = 1; i <= read.length; i++) {
      const pair = read[i - 1] === reference[end - 1] ? SCORES.match : SCORES.mismatch;
      column[i] = Math.max(0, before[i - 1] + pair, before[i] + SCORES.gap, column[i - 1] + SCORES.gap);
      if (column[i] > best.score) best = { score: column[i], end };
    }
    before = column;
  }
  return best;
}

onEachDevice((on) => {
  test('matrix: a fit recovers exact weights, and refuses features that repeat', async () => {
    const [samples, weights] = [matrixOf(Float64Array, 12, 5, 1), matrixOf(Float64Array, 5, 1, 2)];
    const found = await leastSquares(on.device, samples, plainProduct(samples, weights).data);
    expect([...found]).toEqual([...weights.data].map((weight) => expect.closeTo(weight, 8)));
    const twins = { data: Float64Array.of(1, 1, 2, 2), rows: 2, columns: 2 };
    await expect(leastSquares(on.device, twins, Float64Array.of(1, 2))).rejects.toThrow('depend on others');
  });

  test('nbody: two bodies on a circle have the energy of the closed form, and come round again', async () => {
    const pair = (value) => Float32Array.of(value, -value);
    const speed = Math.sqrt(0.5 / (1 + SOFTENING) ** 1.5);
    const system = await simulate(on.device, {
      bodies: { x: pair(0.5), y: pair(0), z: pair(0), mass: Float32Array.of(1, 1) },
      velocities: { x: pair(0), y: pair(speed), z: pair(0) },
    });
    expect(await system.energy()).toBeCloseTo(speed ** 2 - 1 / Math.sqrt(1 + SOFTENING), 6);
    for (let step = 0; step < 30; step++) await system.step(Math.PI / speed / 60);
    expect([...(await system.bodies.read()).x]).toEqual([expect.closeTo(-0.5, 1), expect.closeTo(0.5, 1)]);
  });

  test('nbody: a cloud keeps its energy', async () => {
    const system = await simulate(on.device, cloud(on.isSlow ? 20 : 301));
    const initial = await system.energy();
    for (let step = 0; step < 20; step++) await system.step(0.005);
    expect((await system.energy()) / initial).toBeCloseTo(1, 3);
  });

  test('align: hits are those of a plain table, across stretches and for short reads', async () => {
    const reference = randomBases(on.isSlow ? 150 : 5000);
    const sampled = Array.from({ length: on.isSlow ? 1 : 40 }, () => sampleRead(reference).read);
    const reads = [...sampled, reference.slice(2030, 2062), 'AC', 'N'];
    using aligner = await createAligner(on.device, reference);
    expect(await aligner.align(reads)).toEqual(reads.map((read) => plainAlignment(reference, read)));
    expect(await aligner.align([])).toEqual([]);
    await expect(aligner.align([randomBases(33)])).rejects.toThrow('32 bases');
  });
});

test.each([
  ['matrix', /^Largest error: 0\.00\d\d$/m],
  ['nbody', /^Energy is conserved/m],
  ['align', /^Batch 3: 12\d of 128 reads found their origin/m],
])('the %s example runs', async (name, line) => {
  const { status, stdout, stderr } = await runBundled(name);
  expect(status, stderr).toBe(0);
  expect(stdout).toMatch(line);
});
