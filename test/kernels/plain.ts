// The built-in kernels' answers, in plain JavaScript.

import { openDevice } from 'gpu-actors';
import { afterAll, beforeAll, describe } from 'vitest';
import { DEVICES, ON_REAL_GPU, SERVICE } from '../support/devices.js';
import { usualCases } from '../support/sizes.js';

/** Declares tests on every device. `isSlow` is true of the simulated driver. */
export function onEachDevice(declare) {
  describe.each(DEVICES)('on %s', (name) => {
    const on = { device: undefined, isSlow: name === 'cuda' && !ON_REAL_GPU };
    beforeAll(async () => void (on.device = await openDevice(name)));
    afterAll(() => on.device.close());
    declare(on);
  });
}

/** Seeded values in ±50, or 0 to 100 for unsigned types. */
export const numbers = (Type, length, seed = 1) =>
  Type.from({ length }, (_, i) => Math.sin(seed + i * i) * 50 + (Type === Uint32Array ? 50 : 0));

export const matrixOf = (Type, rows, columns, seed) => ({ data: numbers(Type, rows * columns, seed), rows, columns });

const roundingOf = (data) => (data instanceof Float32Array ? Math.fround : (x) => x);

export function plainProduct(a, b) {
  const round = roundingOf(a.data);
  const data = new a.data.constructor(a.rows * b.columns).map((_, i) => {
    const [row, column] = [Math.floor(i / b.columns), i % b.columns];
    let sum = 0;
    for (let k = 0; k < a.columns; k++)
      sum = round(sum + round(a.data[row * a.columns + k] * b.data[k * b.columns + column]));
    return sum;
  });
  return { data, rows: a.rows, columns: b.columns };
}

export function plainLu({ data, rows: n }) {
  const round = roundingOf(data);
  const rows = Array.from({ length: n }, (_, i) => ({ origin: i, values: data.slice(i * n, i * n + n) }));
  for (let k = 0; k < n; k++) {
    let best = k;
    for (let i = k; i < n; i++) if (Math.abs(rows[i].values[k]) > Math.abs(rows[best].values[k])) best = i;
    [rows[k], rows[best]] = [rows[best], rows[k]];
    const top = rows[k].values;
    for (const { values } of rows.slice(k + 1)) {
      if (top[k] !== 0) values[k] /= top[k];
      for (let j = k + 1; j < n; j++) values[j] -= round(values[k] * top[j]);
    }
  }
  return {
    factors: { data: data.constructor.from(rows.flatMap(({ values }) => [...values])), rows: n, columns: n },
    permutation: Uint32Array.from(rows, ({ origin }) => origin),
  };
}

/** A remote device is the CPU again, behind a service, so an ordinary run gives it only the first type of a long test. */
export const usualTypes = (types) =>
  usualCases(
    types.map((Type) => Type.name),
    (_, position) => !SERVICE || position === 0,
  ).map((name) => globalThis[name]);
