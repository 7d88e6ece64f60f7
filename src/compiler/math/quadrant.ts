// Writes an angle as a number of quarter turns plus a rest between -π/4 and π/4.

import { HALF_PI_HIGH, HALF_PI_LOW, HALF_PI_MIDDLE, TWO_OVER_PI_DIGITS } from './coefficients.js';
import { exponentOf, nearestInteger, powerOfTwo, top21 } from './float.js';
import { orderedSum, sum, type Pair } from './pair.js';

const TWO_OVER_PI = 2 / Math.PI;
const HALF_PI_REST = HALF_PI_MIDDLE + HALF_PI_LOW;
/** Below this, the count of quarter turns has exact products with the first two parts of π/2. */
const SHORT_ANGLE_LIMIT = 2 ** 26;
/** The three parts give π/2 to 106 bits. A rest smaller than this, for each quarter turn, has too few of them left. */
const CANCELLATION_LIMIT = 2 ** -46;

const DIGIT_BITS = 24;
const BASE = 2 ** DIGIT_BITS;
const INVERSE_BASE = 1 / BASE;
/** These leave an error of 2⁻¹⁴², and no double comes within 2⁻⁶² of a multiple of π/2. */
const COLUMNS = 8;

/** Only the two low bits of `quarters` have meaning. */
interface Angle extends Pair {
  quarters: number;
}

/**
 * Multiplies by 2/π in base 2²⁴, where a column's sum is exact in a double. It starts at the column of units, since
 * those above it hold whole turns. Works for any finite angle from ½ up.
 */
function reduceByLongMultiplication(angle: number): Angle {
  const place = Math.floor(exponentOf(angle) / DIGIT_BITS) | 0;
  const from0 = angle * powerOfTwo(-DIGIT_BITS * place);
  const digit0 = Math.floor(from0);
  const from1 = (from0 - digit0) * BASE;
  const digit1 = Math.floor(from1);
  const from2 = (from1 - digit1) * BASE;
  const digit2 = Math.floor(from2);
  const digit3 = (from2 - digit2) * BASE;

  let quarters = 0;
  let high = 0;
  let low = 0;
  let weight = 1;
  for (let column = 0; column < COLUMNS; column++) {
    const first = place + column + 1;
    const products =
      digit3 * TWO_OVER_PI_DIGITS[first] +
      digit2 * TWO_OVER_PI_DIGITS[first + 1] +
      digit1 * TWO_OVER_PI_DIGITS[first + 2] +
      digit0 * TWO_OVER_PI_DIGITS[first + 3];
    const total = sum(high, products * weight);
    const whole = nearestInteger(total.high);
    quarters = (quarters + whole.bits) & 3;
    high = total.high - whole.value;
    low += total.low;
    weight *= INVERSE_BASE;
  }

  const top = top21(high);
  const rest = orderedSum(top * HALF_PI_HIGH, (high - top + low) * HALF_PI_HIGH + high * HALF_PI_REST);
  return { quarters, high: rest.high, low: rest.low };
}

/** Splits a finite angle that is not negative into quarter turns and a rest. */
export function reduceAngle(angle: number): Angle {
  const count = nearestInteger(angle * TWO_OVER_PI);
  // Exact, because every term is a multiple of 2⁻⁵³ and the result is below 1.
  const near = angle - count.value * HALF_PI_HIGH - count.value * HALF_PI_MIDDLE;
  const { high, low } = orderedSum(near, count.value * -HALF_PI_LOW);
  if (angle < SHORT_ANGLE_LIMIT && Math.abs(high) >= count.value * CANCELLATION_LIMIT) {
    return { quarters: count.bits, high, low };
  }
  return reduceByLongMultiplication(angle);
}
