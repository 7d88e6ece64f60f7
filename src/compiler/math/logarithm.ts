// x = 2ᵏ (1 + f) with 1 + f between √½ and √2, and ln(1 + f) = 2 atanh s with s = f / (2 + f), so that |s| < 0.172.

import { fromWords, highWord, lowWord } from './bits.js';
import {
  LN2_HIGH,
  LN2_LOW,
  LOG10_OF_2_HIGH,
  LOG10_OF_2_LOW,
  LOG10E_HIGH,
  LOG10E_LOW,
  LOG2E_HIGH,
  LOG2E_LOW,
  logTail,
} from './coefficients.js';
import { SMALLEST_NORMAL, SUBNORMAL_SCALE, SUBNORMAL_SHIFT, timesPowerOfTwo, top21 } from './float.js';
import { orderedSum, sum, type Pair } from './pair.js';

const SQRT_HALF_WORD = highWord(Math.SQRT1_2);
const LOG1P_LINEAR_BELOW = 2 ** -54;

/** Finds k and f, exactly, for a positive finite x. */
export function reduceForLog(x: number): { k: number; f: number } {
  const subnormal = x < SMALLEST_NORMAL;
  const normal = subnormal ? x * SUBNORMAL_SCALE : x;
  const word = highWord(normal);
  const k = (word - SQRT_HALF_WORD) >> 20;
  return { k: subnormal ? k - SUBNORMAL_SHIFT : k, f: fromWords(word - (k << 20), lowWord(normal)) - 1 };
}

/** ln(1 + f + fLow), with a high part of 21 bits. */
function logNearOne(f: number, fLow: number): Pair {
  const reciprocal = 1 / (2 + f);
  const sHigh = top21(f * reciprocal);
  const fTop = top21(f);
  const sLow = (f - 2 * sHigh - sHigh * fTop - sHigh * (f - fTop + fLow) + fLow) * reciprocal;
  const s = sHigh + sLow;
  const z = s * s;
  return { high: 2 * sHigh, low: 2 * sLow + s * z * logTail(z) };
}

/** k × (the logarithm of 2, in the base wanted) + high + low. */
function plusLogsOfTwo(k: number, logTwoHigh: number, logTwoLow: number, high: number, low: number): number {
  const leading = orderedSum(k * logTwoHigh, high);
  return leading.high + (leading.low + k * logTwoLow + low);
}

/** The logarithm, in any base, of a number that is not positive and finite. */
function logOfSpecial(x: number): number {
  if (x === 0) return -Infinity;
  return x < 0 ? NaN : x;
}

/** ln(2^twos × (high + low)), for a positive finite `high` and a `low` within its last place. */
export function logOfPair(high: number, low: number, twos: number): number {
  const { k, f } = reduceForLog(high);
  const whole = orderedSum(f, timesPowerOfTwo(low, -k));
  const near = logNearOne(whole.high, whole.low);
  return plusLogsOfTwo(k + twos, LN2_HIGH, LN2_LOW, near.high, near.low);
}

export function log(x: number): number {
  if (!(x > 0 && x < Infinity)) return logOfSpecial(x);
  const { k, f } = reduceForLog(x);
  const { high, low } = logNearOne(f, 0);
  return plusLogsOfTwo(k, LN2_HIGH, LN2_LOW, high, low);
}

export function log2(x: number): number {
  if (!(x > 0 && x < Infinity)) return logOfSpecial(x);
  const { k, f } = reduceForLog(x);
  const { high, low } = logNearOne(f, 0);
  return plusLogsOfTwo(k, 1, 0, high * LOG2E_HIGH, high * LOG2E_LOW + low * Math.LOG2E);
}

export function log10(x: number): number {
  if (!(x > 0 && x < Infinity)) return logOfSpecial(x);
  const { k, f } = reduceForLog(x);
  const { high, low } = logNearOne(f, 0);
  return plusLogsOfTwo(k, LOG10_OF_2_HIGH, LOG10_OF_2_LOW, high * LOG10E_HIGH, high * LOG10E_LOW + low * Math.LOG10E);
}

export function log1p(x: number): number {
  if (!(x > -1 && x < Infinity)) return logOfSpecial(1 + x);
  if (Math.abs(x) < LOG1P_LINEAR_BELOW) return x;
  const { high, low } = sum(1, x);
  return logOfPair(high, low, 0);
}
