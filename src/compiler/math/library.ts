// The device's `Math`, written in the kernel language so that every back end gives the same bits. It needs only IEEE 754
// addition, multiplication, division and square root, each rounded on its own: nothing here may be fused or reordered.
//
// `remainder` is the `%` operator, exactly, and `hypot` takes two arguments. All are within 2 ulp of Node's, except that
// `pow` does not follow Node 20's errors of hundreds of ulp for a base near 1 and an exponent past ±2³¹.

export { exp, expm1 } from './exponential.js';
export { acosh, asinh, atanh, cosh, sinh, tanh } from './hyperbolic.js';
export { hypot } from './hypot.js';
export { acos, asin, atan, atan2 } from './inverse-trigonometric.js';
export { log, log10, log1p, log2 } from './logarithm.js';
export { cbrt, pow } from './power.js';
export { remainder } from './remainder.js';
export { cos, sin, tan } from './trigonometric.js';
