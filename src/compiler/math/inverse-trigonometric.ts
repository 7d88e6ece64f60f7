// Each result is a multiple of π/4, plus or minus a small angle that a polynomial gives.

import { highWord } from './bits.js';
import { asinTail, atanTail, QUARTER_PI_HIGH, QUARTER_PI_LOW } from './coefficients.js';
import { timesSignOf } from './float.js';
import { orderedSum, quotient, squareRoot, type Pair } from './pair.js';

const TAN_EIGHTH_PI = Math.SQRT2 - 1;
/** Outside these limits a reciprocal, or a residual of `quotient`, could leave the normal range. */
const SIDE_MAX = 2 ** 500;
const SIDE_MIN = 2 ** -500;
const SIDE_SHRINK = 2 ** -600;
const SIDE_GROW = 2 ** 600;
/** Below this, a slope is its own arctangent to well past the last place. */
const NEGLIGIBLE_SLOPE = 2 ** -60;

/** eighths × π/4 + factor × (high + low), where the factor is ±1 or ±2. */
function fromEighths(eighths: number, factor: number, high: number, low: number): number {
  const leading = orderedSum(eighths * QUARTER_PI_HIGH, factor * high);
  return leading.high + (leading.low + eighths * QUARTER_PI_LOW + factor * low);
}

/** asin a for a up to ½. From there to 1, half of acos a, which is asin √((1 - a) / 2). */
function reducedArcsine(a: number): Pair {
  let z = a * a;
  let high = a;
  let low = 0;
  if (a > 0.5) {
    z = 0.5 - 0.5 * a;
    const root = squareRoot(z, 0);
    high = root.high;
    low = a === 1 ? 0 : root.low;
  }
  return { high, low: low + (high + low) * z * asinTail(z) };
}

export function asin(x: number): number {
  const a = Math.abs(x);
  if (!(a <= 1)) return NaN;
  const { high, low } = reducedArcsine(a);
  return timesSignOf(a > 0.5 ? fromEighths(2, -2, high, low) : high + low, x);
}

export function acos(x: number): number {
  const a = Math.abs(x);
  if (!(a <= 1)) return NaN;
  const { high, low } = reducedArcsine(a);
  const sign = timesSignOf(1, x);
  return fromEighths(a > 0.5 ? 2 - 2 * sign : 2, a > 0.5 ? 2 * sign : -sign, high, low);
}

/** The angle of the point (run, rise), or of (-run, rise) if `leftward`. The longer side must be of moderate size. */
function direction(rise: number, run: number, leftward: boolean): number {
  const steep = rise > run;
  const short = steep ? run : rise;
  const long = steep ? rise : run;

  // Past π/8, measure from the diagonal: atan(short / long) = π/4 + atan((short - long) / (long + short)).
  const diagonal = short > TAN_EIGHTH_PI * long ? 1 : 0;
  const across = orderedSum(-diagonal * long, short);
  const along = orderedSum(long, diagonal * short);
  const { high, low } = quotient(across.high, across.low, along.high, along.low);
  const slope = high + low;
  const z = slope * slope;

  const eighths = steep ? 2 - diagonal : diagonal;
  const factor = steep === leftward ? 1 : -1;
  return fromEighths(leftward ? 4 - eighths : eighths, factor, high, low + slope * z * atanTail(z));
}

export function atan(x: number): number {
  const a = Math.abs(x);
  return timesSignOf(direction(a > SIDE_MAX ? SIDE_MAX : a, 1, false), x);
}

export function atan2(y: number, x: number): number {
  if (Number.isNaN(x) || Number.isNaN(y)) return NaN;
  let rise = Math.abs(y);
  let run = Math.abs(x);
  if (!(rise > SIDE_MIN && rise < SIDE_MAX && run > SIDE_MIN && run < SIDE_MAX)) {
    // Find a point in the same direction whose longer side is of moderate size.
    const slope = rise === 0 ? 0 : rise === run ? 1 : rise / run;
    if (slope < NEGLIGIBLE_SLOPE || slope > SIDE_MAX || rise === run) {
      rise = Math.min(slope, SIDE_MAX);
      run = 1;
    } else {
      const scale = rise > 1 ? SIDE_SHRINK : SIDE_GROW;
      rise *= scale;
      run *= scale;
    }
  }
  return timesSignOf(direction(rise, run, highWord(x) < 0), y);
}
