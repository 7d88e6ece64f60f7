// A double's exponent, sign and leading bits.

import { fromWords, highWord, lowWord } from './bits.js';

export const SMALLEST_NORMAL = 2 ** -1022;
/** Multiplying by `SUBNORMAL_SCALE` makes any subnormal number normal. */
export const SUBNORMAL_SHIFT = 54;
export const SUBNORMAL_SCALE = 2 ** SUBNORMAL_SHIFT;
/** Below this, x² is lost beside 1, so an odd function with a slope of 1 rounds to its argument. */
export const LINEAR_BELOW = 2 ** -27;

/** Adding this leaves no room for a fraction, and puts the integer part in the low word. */
const ROUNDER = 1.5 * 2 ** 52;

/** The integer nearest to x, for |x| < 2⁵¹, and its low 32 bits. It takes no conversion instruction. */
export function nearestInteger(x: number): { value: number; bits: number } {
  const shifted = x + ROUNDER;
  return { value: shifted - ROUNDER, bits: lowWord(shifted) | 0 };
}

/** The leading 21 bits of x. Their product with a number of up to 32 bits is exact. */
export function top21(x: number): number {
  return fromWords(highWord(x), 0);
}

/** The leading 17 bits of x, whose cube is exact. */
export function top17(x: number): number {
  return fromWords(highWord(x) & ~15, 0);
}

/** floor(log2 x), for a positive finite x. */
export function exponentOf(x: number): number {
  if (x < SMALLEST_NORMAL) return (highWord(x * SUBNORMAL_SCALE) >> 20) - 1023 - SUBNORMAL_SHIFT;
  return (highWord(x) >> 20) - 1023;
}

/** 2^exponent, for an exponent from -1022 to 1023. -1023 gives zero. */
export function powerOfTwo(exponent: number): number {
  return fromWords((exponent + 1023) << 20, 0);
}

/** x × 2^exponent, for an exponent from -2044 to 2046, so that the result may overflow or be subnormal. */
export function timesPowerOfTwo(x: number, exponent: number): number {
  const half = exponent >> 1;
  return x * powerOfTwo(half) * powerOfTwo(exponent - half);
}

/** Negates a value if `sign` is negative or -0. */
export function timesSignOf(value: number, sign: number): number {
  return fromWords(highWord(value) ^ (highWord(sign) & (1 << 31)), lowWord(value));
}
