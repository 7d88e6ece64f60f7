import { shareFunctions } from '../base/copies.js';
import type { View } from '../schema/value-types.js';

const updating =
  (combine: (old: number, value: number) => number) =>
  (array: View<number>, index: number, value: number): number => {
    const old = array[index];
    array[index] = combine(old, value);
    return old;
  };

/**
 * What `Atomics` lacks: updates of an array of `f32` or `f64`, each of which gives the old value. They are indivisible
 * in a kernel, and ordinary functions on the host.
 *
 * @example
 * const total = kernel({ xs: array(f32), sum: array(f64, 1) }, (i, { xs, sum }) => FloatAtomics.add(sum, 0, xs[i]));
 */
export const FloatAtomics = Object.freeze({
  add: updating((old, value) => old + value),
  min: updating(Math.min),
  max: updating(Math.max),
});

// Another copy's compiler would otherwise compile their source, which is not atomic.
shareFunctions({ atomicAdd: FloatAtomics.add, atomicMin: FloatAtomics.min, atomicMax: FloatAtomics.max });
