// Arithmetic to about 70 bits without a fused multiply-add. Each function of the library keeps its leading terms in
// pairs and rounds once, at the end. Node's own results can be 2 ulp from the truth, which leaves little to spend.

import { top21 } from './float.js';

/** The number high + low. */
export interface Pair {
  high: number;
  low: number;
}

/** a + b, rounded, and the exact error of that rounding. */
export function sum(a: number, b: number): Pair {
  const high = a + b;
  const fromB = high - a;
  return { high, low: a - (high - fromB) + (b - fromB) };
}

/** A shorter `sum`, for an `a` that is a multiple of b's last place, as it is if |a| ≥ |b| or a = 0. */
export function orderedSum(a: number, b: number): Pair {
  const high = a + b;
  return { high, low: a - high + b };
}

export function square(x: number): Pair {
  const top = top21(x);
  return { high: top * top, low: (x - top) * (x + top) };
}

/** The quotient of two pairs, in one division. A low part may be up to a fifth of its high part, with some loss. */
export function quotient(high: number, low: number, byHigh: number, byLow: number): Pair {
  const divisor = byHigh + byLow;
  const reciprocal = 1 / divisor;
  const estimate = top21((high + low) * reciprocal);
  const divisorTop = top21(divisor);
  const residual = high - estimate * divisorTop + low - estimate * (byHigh - divisorTop + byLow);
  return { high: estimate, low: residual * reciprocal };
}

/** √(high + low), for a positive sum. */
export function squareRoot(high: number, low: number): Pair {
  const root = Math.sqrt(high + low);
  const top = top21(root);
  return { high: top, low: (high - top * top + low) / (root + top) };
}
