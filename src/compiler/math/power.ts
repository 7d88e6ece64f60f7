import { fromWords, highWord } from './bits.js';
import { LN2_HIGH, LN2_LOW, powTail } from './coefficients.js';
import { EXP_LIMIT, expOfPair, roundExponential } from './exponential.js';
import { timesSignOf, top17, top21 } from './float.js';
import { reduceForLog } from './logarithm.js';
import type { Pair } from './pair.js';

const ONE_THIRD = 1 / 3;
const TWO_THIRDS = 2 / 3;

/**
 * ln x to about 64 bits, with a high part of 21: `pow` magnifies its error up to 746 times.
 * The series is taken at h, a 17-bit estimate of s = f / (2 + f), so that h² and h³ are exact. The rest follows from
 * atanh s = atanh h + atanh d, where d = (s - h) / (1 - sh).
 */
function preciseLog(x: number): Pair {
  const { k, f } = reduceForLog(x);
  const h = top17(f / (2 + f));
  const fTop = top21(f);
  const d = (f - 2 * h - h * fTop - h * (f - fTop)) / (2 + (f - f * h));
  const z = h * h;
  const cube = z * h;
  const leading = top21(2 * h + TWO_THIRDS * cube);
  const lostFromLeading = TWO_THIRDS * (cube - 1.5 * (leading - 2 * h));
  const tail = cube * z * powTail(z);
  const small = lostFromLeading + k * LN2_LOW + d * (2 + TWO_THIRDS * d * d);
  const twos = k * LN2_HIGH;
  const high = top21(twos + leading + tail);
  return { high, low: twos - high + leading + tail + small };
}

/** xʸ for a positive finite x and a finite y. The error before rounding is small enough to keep exact results exact. */
function positivePow(x: number, y: number): number {
  const log = preciseLog(x);
  const yTop = top21(y);
  const productHigh = yTop * log.high;
  if (Math.abs(productHigh) > EXP_LIMIT) return productHigh > 0 ? Infinity : 0;
  const { exponent, high, low } = expOfPair(productHigh, (y - yTop) * log.high + y * log.low);
  return roundExponential(exponent, high, low);
}

export function pow(x: number, y: number): number {
  if (y === 2) return x * x;
  if (y === -1) return 1 / x;
  if (y === 0) return 1;
  const base = Math.abs(x);
  const sign = highWord(x) < 0 && Number.isInteger(y) && !Number.isInteger(0.5 * y) ? -1 : 1;
  if (!(base > 0 && base < Infinity && Math.abs(y) < Infinity)) {
    if (Number.isNaN(x) || Number.isNaN(y) || base === 1) return NaN;
    const grows = base > 1 ? y > 0 : y < 0;
    return sign * (grows ? Infinity : 0);
  }
  if (x < 0 && !Number.isInteger(y)) return NaN;
  if (y === 0.5) return Math.sqrt(x);
  return sign * positivePow(base, y);
}

const CBRT_RESCALE_ABOVE = 2 ** 600;
const CBRT_RESCALE_BELOW = 2 ** -600;
const CBRT_ROOT_SCALE = 2 ** 100;
const CBRT_ROOT_UNSCALE = 2 ** -100;
/** Dividing a high word by 3 divides the exponent, and its bias too: this puts back two thirds of 1023. */
const CBRT_BIAS = 682 << 20;

export function cbrt(x: number): number {
  const size = Math.abs(x);
  if (!(size > 0 && size < Infinity)) return x;
  const large = size > CBRT_RESCALE_ABOVE;
  const small = size < CBRT_RESCALE_BELOW;
  const scale = large ? CBRT_ROOT_UNSCALE : small ? CBRT_ROOT_SCALE : 1;
  const a = size * (scale * scale * scale);

  // A guess within 6%, one step of Halley's method, and then the binomial series of ∛(1 + e), with |e| < 2⁻¹¹.
  const guess = fromWords(((highWord(a) * ONE_THIRD) | 0) + CBRT_BIAS, 0);
  const guessCubed = guess * guess * guess;
  const root = top17(guess * ((guessCubed + 2 * a) / (2 * guessCubed + a)));
  const cube = root * root * root;
  const e = (a - cube) / cube;
  const result = root + root * e * (ONE_THIRD - e * (1 / 9 - e * (5 / 81 - e * (10 / 243))));
  return timesSignOf(result * (large ? CBRT_ROOT_SCALE : small ? CBRT_ROOT_UNSCALE : 1), x);
}
