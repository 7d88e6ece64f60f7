import { fromWords, highWord, lowWord } from './bits.js';
import { exponentOf, timesPowerOfTwo, timesSignOf } from './float.js';

const QUOTIENT_BITS = 26;
const QUOTIENT_LIMIT = 2 ** QUOTIENT_BITS;

/** a mod b, for b ≤ a ≤ 2²⁶ b. The quotient's products with the two halves of b are exact, as are both differences. */
function shortRemainder(a: number, b: number): number {
  const times = Math.floor(a / b);
  const top = fromWords(highWord(b), lowWord(b) & (-1 << QUOTIENT_BITS));
  const rest = a - times * top - times * (b - top);
  // The division may have rounded up to an integer.
  return rest < 0 ? rest + b : rest;
}

/** Long division. Each step lowers the exponent by 25 or more, so there are at most 84. */
function longRemainder(a: number, b: number): number {
  const divisorExponent = exponentOf(b);
  let rest = a;
  while (rest >= b) {
    const shift = Math.max(0, exponentOf(rest) - divisorExponent - (QUOTIENT_BITS - 1));
    const half = shift >> 1;
    rest = shortRemainder(rest, timesPowerOfTwo(timesPowerOfTwo(b, half), shift - half));
  }
  return rest;
}

/** JavaScript's `x % y`, exactly. */
export function remainder(x: number, y: number): number {
  const a = Math.abs(x);
  const b = Math.abs(y);
  if (a < b) return x;
  if (a < b * QUOTIENT_LIMIT) return timesSignOf(shortRemainder(a, b), x);
  if (!(a < Infinity && b > 0)) return NaN;
  if (a <= Number.MAX_SAFE_INTEGER && Math.floor(b) === b) return timesSignOf(a - Math.floor(a / b) * b, x);
  return timesSignOf(longRemainder(a, b), x);
}
