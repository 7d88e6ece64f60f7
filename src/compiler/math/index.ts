// The device's `Math`, written in the kernel language so that every back end gives the same bits. It needs only IEEE 754
// addition, multiplication, division and square root, each rounded on its own: nothing here may be fused or reordered.

import { exp, expm1 } from './exponential.js';
import { acosh, asinh, atanh, cosh, sinh, tanh } from './hyperbolic.js';
import { hypot } from './hypot.js';
import { acos, asin, atan, atan2 } from './inverse-trigonometric.js';
import { log, log10, log1p, log2 } from './logarithm.js';
import { cbrt, pow } from './power.js';
import { remainder } from './remainder.js';
import { cos, sin, tan } from './trigonometric.js';

export { hypotOf } from './hypot.js';

/**
 * `remainder` is the `%` operator, exactly, and `hypot` takes two arguments. All are within 2 ulp of Node's, except that
 * `pow` does not follow Node 20's errors of hundreds of ulp for a base near 1 and an exponent past ±2³¹.
 */
export const MATH_LIBRARY = {
  acos,
  acosh,
  asin,
  asinh,
  atan,
  atan2,
  atanh,
  cbrt,
  cos,
  cosh,
  exp,
  expm1,
  hypot,
  log,
  log10,
  log1p,
  log2,
  pow,
  remainder,
  sin,
  sinh,
  tan,
  tanh,
};
