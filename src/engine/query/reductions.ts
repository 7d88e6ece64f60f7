// Sums and extremes of a few values on the host. They give what `sum.ts` and `extreme.ts` do on the device.

import { BELOW } from './rows.js';

export type Reduction = 'sum' | 'min' | 'max';

/** The exact sum, rounded once. It is NaN unless a total and the sum of its rounding errors hold it exactly throughout. */
export function sumOf(values: Float64Array, rows: number): number {
  let total = 0;
  let errors = 0;
  for (let row = 0; row < rows; row++) {
    const error = errorOfAdding(total, values[row]);
    total += values[row];
    if (error === 0) continue;
    if (errorOfAdding(errors, error) !== 0) return NaN;
    errors += error;
  }
  return total + errors;
}

/** What rounding takes from `a + b`, exactly. It is NaN if anything is not finite. */
function errorOfAdding(a: number, b: number): number {
  const sum = a + b;
  const partOfB = sum - a;
  return a - (sum - partOfB) + (b - partOfB);
}

export function extremeOf(values: Float64Array, rows: number, which: 'min' | 'max'): number | undefined {
  const sign = which === 'min' ? -1 : 1;
  let best = -Infinity;
  for (let row = 0; row < rows; row++) if (!(sign * values[row] < best)) best = Math.max(best, sign * values[row]);
  return rows === 0 ? undefined : sign * best;
}

export function reduceBigints(
  marks: Uint8Array,
  values: BigUint64Array,
  rows: number,
  reduction: Reduction,
): bigint | undefined {
  let result = reduction === 'sum' ? 0n : undefined;
  for (let row = 0; row < rows; row++) {
    const value = marks[row] & BELOW ? BigInt.asIntN(64, values[row]) : values[row];
    if (reduction === 'sum') result! += value;
    else if (result === undefined || value < result === (reduction === 'min')) result = value;
  }
  return result;
}
