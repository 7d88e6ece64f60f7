import { EXP_DWARFS_ONE, EXP_LIMIT, expOfPair, lessOne, roundExponential } from './exponential.js';
import { LINEAR_BELOW, powerOfTwo, timesPowerOfTwo, timesSignOf } from './float.js';
import { logOfPair } from './logarithm.js';
import { orderedSum, quotient, square, squareRoot, sum, type Pair } from './pair.js';

/** Past this, √(x² ± 1) rounds to x with bits to spare. */
const ROOT_IS_ARGUMENT_ABOVE = 2 ** 30;
/** Past this, eᵃ overflows while eᵃ / 2 may not, and the functions here start from its square root, as Node does. */
const FROM_ROOT_ABOVE = 710;

/**
 * eᵃ / 2, from the `Exponential` of a, or of a / 2 past `FROM_ROOT_ABOVE`. There Node squares one of the two doubles
 * around the root, and can land 3 ulp from the correctly rounded result. Their product is within 2 ulp of both
 * squares, and of the truth.
 */
function halfExp(a: number, exponent: number, high: number, low: number): number {
  if (a <= FROM_ROOT_ABOVE) return roundExponential(exponent - 1, high, low);
  const leading = orderedSum(1, high);
  const root = orderedSum(leading.high, leading.low + low);
  return timesPowerOfTwo(root.high * (root.high + timesSignOf(Number.EPSILON, root.low)), 2 * exponent - 1);
}

/** (m + m / (m + 1)) / 2 with m = eᵃ - 1, in which nothing cancels. */
export function sinh(x: number): number {
  const a = Math.abs(x);
  if (!(a >= LINEAR_BELOW)) return x;
  if (a > EXP_LIMIT) return x * Infinity;
  const { exponent, high, low } = expOfPair(a > FROM_ROOT_ABOVE ? 0.5 * a : a, 0);
  if (a > EXP_DWARFS_ONE) return timesSignOf(halfExp(a, exponent, high, low), x);
  const m = lessOne(exponent, high, low);
  const whole = sum(m.high, 1);
  const ratio = quotient(m.high, m.low, whole.high, whole.low + m.low);
  const leading = orderedSum(m.high, ratio.high);
  return timesSignOf(0.5 * (leading.high + (leading.low + ratio.low + m.low)), x);
}

/** (eᵃ + 1 / eᵃ) / 2. */
export function cosh(x: number): number {
  const a = Math.abs(x);
  if (!(a <= EXP_LIMIT)) return a * Infinity;
  const { exponent, high, low } = expOfPair(a > FROM_ROOT_ABOVE ? 0.5 * a : a, 0);
  if (a > EXP_DWARFS_ONE) return halfExp(a, exponent, high, low);
  const rising = orderedSum(1, high);
  const falling = quotient(powerOfTwo(-2 * exponent), 0, rising.high, rising.low + low);
  const leading = orderedSum(rising.high, falling.high);
  return (leading.high + (leading.low + falling.low + rising.low + low)) * powerOfTwo(exponent - 1);
}

/** m / (m + 2) with m = e²ᵃ - 1. */
export function tanh(x: number): number {
  const a = Math.abs(x);
  if (!(a >= LINEAR_BELOW)) return x;
  if (2 * a > EXP_DWARFS_ONE) return timesSignOf(1, x);
  const { exponent, high, low } = expOfPair(2 * a, 0);
  const m = lessOne(exponent, high, low);
  const divisor = sum(m.high, 2);
  const ratio = quotient(m.high, m.low, divisor.high, divisor.low + m.low);
  return timesSignOf(ratio.high + ratio.low, x);
}

/** a + √(b² + c). */
function plusRoot(a: number, b: number, c: number): Pair {
  const squared = square(b);
  const radicand = sum(squared.high, c);
  const root = squareRoot(radicand.high, radicand.low + squared.low);
  const leading = sum(a, root.high);
  return orderedSum(leading.high, leading.low + root.low);
}

/** ln(a + √(a² + 1)). */
export function asinh(x: number): number {
  const a = Math.abs(x);
  if (!(a >= LINEAR_BELOW && a < Infinity)) return x;
  const large = a > ROOT_IS_ARGUMENT_ABOVE;
  const { high, low } = plusRoot(a, a, 1);
  return timesSignOf(logOfPair(large ? a : high, large ? 0 : low, large ? 1 : 0), x);
}

/** ln(x + √(x² - 1)), with x² - 1 as (x - 1)² + 2(x - 1), which does not cancel near 1. */
export function acosh(x: number): number {
  if (x === 1) return 0;
  if (!(x > 1 && x < Infinity)) return x < 1 ? NaN : x;
  const large = x > ROOT_IS_ARGUMENT_ABOVE;
  const { high, low } = plusRoot(x, x - 1, 2 * (x - 1));
  return logOfPair(large ? x : high, large ? 0 : low, large ? 1 : 0);
}

/** ln(1 + 2a / (1 - a)) / 2. */
export function atanh(x: number): number {
  const a = Math.abs(x);
  if (a < LINEAR_BELOW) return x;
  if (!(a < 1)) return a === 1 ? x * Infinity : NaN;
  const gap = orderedSum(1, -a);
  const ratio = quotient(2 * a, 0, gap.high, gap.low);
  const leading = sum(1, ratio.high);
  const { high, low } = orderedSum(leading.high, leading.low + ratio.low);
  return timesSignOf(0.5 * logOfPair(high, low, 0), x);
}
