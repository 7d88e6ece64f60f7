// The methods of arrays, written in the kernel language. Each takes the array first.

import type { View } from '../../../schema/value-types.js';

type Visitor<R> = (element: unknown, index: number, array: View<unknown>) => R;

/** An index as `fill` and `indexOf` take it: from the end if negative, and clamped to the array. */
export function clampIndex(index: number, length: number): number {
  const whole = Math.trunc(index) || 0;
  return whole < 0 ? Math.max(length + whole, 0) : Math.min(whole, length);
}

function findIndex(array: View<unknown>, test: Visitor<unknown>): number {
  for (let i = 0; i < array.length; i++) if (test(array[i], i, array)) return i;
  return -1;
}

function indexOf(array: View<unknown>, wanted: unknown, from = 0): number {
  for (let i = clampIndex(from, array.length); i < array.length; i++) if (array[i] === wanted) return i;
  return -1;
}

export const ARRAY_METHODS = {
  findIndex,
  indexOf,
  at(array: View<unknown>, index: number): unknown {
    const whole = Math.trunc(index) || 0;
    return array[whole < 0 ? array.length + whole : whole];
  },
  fill(array: View<unknown>, value: unknown, start = 0, end = array.length): View<unknown> {
    const last = clampIndex(end, array.length);
    for (let i = clampIndex(start, array.length); i < last; i++) array[i] = value;
    return array;
  },
  includes(array: View<unknown>, wanted: unknown, from = 0): boolean {
    for (let i = clampIndex(from, array.length); i < array.length; i++) {
      const element = array[i];
      if (element === wanted || (Number.isNaN(element) && Number.isNaN(wanted))) return true;
    }
    return false;
  },
  find(array: View<unknown>, test: Visitor<unknown>): unknown {
    for (let i = 0; i < array.length; i++) {
      const element = array[i];
      if (test(element, i, array)) return element;
    }
    return undefined;
  },
  reverse(array: View<unknown>): View<unknown> {
    for (let i = 0, j = array.length - 1; i < j; i++, j--) [array[i], array[j]] = [array[j], array[i]];
    return array;
  },
  forEach(array: View<unknown>, visit: Visitor<void>): void {
    for (let i = 0; i < array.length; i++) visit(array[i], i, array);
  },
  some: (array: View<unknown>, test: Visitor<unknown>): boolean => findIndex(array, test) >= 0,
  every: (array: View<unknown>, test: Visitor<unknown>): boolean =>
    findIndex(array, (element, index) => !test(element, index, array)) < 0,
  reduce(
    array: View<unknown>,
    step: (total: unknown, ...rest: Parameters<Visitor<unknown>>) => unknown,
    ...initial: unknown[]
  ): unknown {
    let total = initial.length > 0 ? initial[0] : array[0];
    for (let i = initial.length > 0 ? 0 : 1; i < array.length; i++) total = step(total, array[i], i, array);
    return total;
  },
};

export const TYPED_ARRAY_METHODS = {
  /** With no `subarray`, a source that overlaps the target is the target itself, so it can copy forwards. */
  set(array: View<unknown>, source: View<unknown>, offset = 0): void {
    const start = Math.trunc(offset) || 0;
    // An offset outside the array fails even with nothing to copy.
    if (source.length === 0 && start !== array.length) void array[start];
    for (let i = 0; i < source.length; i++) array[start + i] = source[i];
  },
};

/** The names of all methods, with the two that `array-methods.ts` writes out for each element. */
export const ARRAY_METHOD_NAMES = [...Object.keys({ ...ARRAY_METHODS, ...TYPED_ARRAY_METHODS }), 'map', 'slice'];
