// eˣ = 2ᵏ eʳ, where k is the integer nearest to x / ln 2 and so |r| ≤ ½ ln 2.

import { expTail, LN2_HIGH, LN2_LOW } from './coefficients.js';
import { nearestInteger, powerOfTwo, timesPowerOfTwo, top21 } from './float.js';
import { orderedSum, sum, type Pair } from './pair.js';

/** Past this magnitude eˣ has overflowed or rounded to zero. */
export const EXP_LIMIT = 746;
/** Past this, 1 is lost beside eˣ. */
export const EXP_DWARFS_ONE = 45;
const EXPM1_LINEAR_BELOW = 2 ** -54;

/** The number 2^exponent × (1 + high + low). */
export interface Exponential extends Pair {
  exponent: number;
}

/** e^(high + low) for |high| ≤ `EXP_LIMIT` and a small `low`, with the terms r and r²/2 free of rounding error. */
export function expOfPair(high: number, low: number): Exponential {
  const k = nearestInteger((high + low) * Math.LOG2E);
  const rHigh = high - k.value * LN2_HIGH;
  const rLow = low - k.value * LN2_LOW;
  const r = rHigh + rLow;
  const top = top21(r);
  const rest = rHigh - top + rLow;
  const leading = orderedSum(top, 0.5 * top * top);
  const small = leading.low + rest + 0.5 * rest * (top + r);
  return { exponent: k.bits, high: leading.high, low: small + r * r * r * expTail(r) };
}

/** Rounds an `Exponential` to a double. */
export function roundExponential(exponent: number, high: number, low: number): number {
  const leading = orderedSum(1, high);
  return timesPowerOfTwo(leading.high + (leading.low + low), exponent);
}

/** An `Exponential` less 1, for an exponent of moderate size. */
export function lessOne(exponent: number, high: number, low: number): Pair {
  const scale = powerOfTwo(exponent);
  const base = sum(scale, -1);
  const leading = orderedSum(base.high, scale * high);
  return { high: leading.high, low: leading.low + base.low + scale * low };
}

/** eˣ. Nothing cancels here, so r²/2 needs less care than `expOfPair` gives it. */
export function exp(x: number): number {
  if (!(Math.abs(x) <= EXP_LIMIT)) return x < 0 ? 0 : x * Infinity;
  const k = nearestInteger(x * Math.LOG2E);
  const r = orderedSum(x - k.value * LN2_HIGH, k.value * -LN2_LOW);
  return roundExponential(k.bits, r.high, r.low + r.high * r.high * (0.5 + r.high * expTail(r.high)));
}

export function expm1(x: number): number {
  if (!(Math.abs(x) >= EXPM1_LINEAR_BELOW)) return x;
  if (x < -EXP_DWARFS_ONE) return -1;
  if (x > EXP_LIMIT) return Infinity;
  const { exponent, high, low } = expOfPair(x, 0);
  if (x > EXP_DWARFS_ONE) return roundExponential(exponent, high, low);
  const result = lessOne(exponent, high, low);
  return result.high + result.low;
}
