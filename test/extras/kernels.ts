import { array, createCatalog, f32, f64, groupKernel, kernel, u32, u8 } from 'gpu-actors';
import { expect } from 'vitest';

export const catalog = createCatalog();
const rowwise = (inputs, outputs) => ({ inputs, outputs, elementwise: true });

export const scale = catalog.register(
  'scale',
  kernel({ factor: f64, x: array(f64), y: array(f64) }, (i, { factor, x, y }) => void (y[i] = x[i] * factor)),
  rowwise(['x'], ['y']),
);

/** It fails for what does not fit a byte. */
export const narrow = catalog.register(
  'narrow',
  kernel({ n: array(u32), byte: array(u8) }, (i, { n, byte }) => void (byte[i] = n[i])),
  rowwise(['n'], ['byte']),
);

export const bump = catalog.register(
  'bump',
  kernel({ y: array(f64) }, (i, { y }) => void (y[i] += 1)),
  rowwise(['y'], ['y']),
);

export const total = catalog.register(
  'total',
  groupKernel(
    { xs: array(f32), sum: array(f64) },
    (group, { xs, sum }) => group.each(() => void (sum[0] = xs.reduce((a, b) => a + b, 0))),
    { groupSize: 1 },
  ),
  { inputs: ['xs'], outputs: ['sum'], size: () => 1, lengths: { sum: () => 1 } },
);

export const upTo = (end, start = 0) => Array.from({ length: end - start }, (_, i) => start + i);
export const rowsOf = (name, values) => values.map((value) => ({ [name]: value }));
export const failure = (code, message = /./) => ({ code, message: expect.stringMatching(message) });
