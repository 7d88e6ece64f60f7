import { cosTail, sinTail } from './coefficients.js';
import { LINEAR_BELOW, timesSignOf, top21 } from './float.js';
import { orderedSum, quotient, type Pair } from './pair.js';
import { reduceAngle } from './quadrant.js';

function sinNearZero(high: number, low: number): Pair {
  const z = high * high;
  return { high, low: low * (1 - 0.5 * z) + high * z * sinTail(z) };
}

function cosNearZero(high: number, low: number): Pair {
  const z = high * high;
  const top = top21(high);
  const leading = orderedSum(1, -0.5 * top * top);
  return { high: leading.high, low: leading.low - 0.5 * (high - top + low) * (high + top) + z * z * cosTail(z) };
}

/** sin(quarters × π/2 + high + low). */
function sinOfAngle(quarters: number, high: number, low: number): number {
  const sign = 1 - (quarters & 2);
  if ((quarters & 1) === 0) {
    const sine = sinNearZero(high, low);
    return sign * (sine.high + sine.low);
  }
  const cosine = cosNearZero(high, low);
  return sign * (cosine.high + cosine.low);
}

export function sin(x: number): number {
  if (!Number.isFinite(x)) return NaN;
  const { quarters, high, low } = reduceAngle(Math.abs(x));
  return timesSignOf(sinOfAngle(quarters, high, low), x);
}

export function cos(x: number): number {
  if (!Number.isFinite(x)) return NaN;
  const { quarters, high, low } = reduceAngle(Math.abs(x));
  return sinOfAngle((quarters + 1) & 3, high, low);
}

export function tan(x: number): number {
  if (!Number.isFinite(x)) return NaN;
  if (Math.abs(x) < LINEAR_BELOW) return x;
  const { quarters, high, low } = reduceAngle(Math.abs(x));
  const sine = sinNearZero(high, low);
  const cosine = cosNearZero(high, low);
  // A quarter turn makes sin / cos into -cos / sin.
  const turned = (quarters & 1) !== 0;
  const ratio = quotient(
    turned ? -cosine.high : sine.high,
    turned ? -cosine.low : sine.low,
    turned ? sine.high : cosine.high,
    turned ? sine.low : cosine.low,
  );
  return timesSignOf(ratio.high + ratio.low, x);
}
