// The methods of arrays, written in the kernel language. Each takes the array first. Those with a callback
// read the length once, as JavaScript does, so an array that the callback shortens fails at a missing index.

import type { View } from '../../../schema/value-types.js';

type Visitor<R> = (element: unknown, index: number, array: View<unknown>) => R;

/** An index as `fill` and `indexOf` take it: from the end if negative, and clamped to the array. */
export function clampIndex(index: number, length: number): number {
  const whole = Math.trunc(index) || 0;
  return whole < 0 ? Math.max(length + whole, 0) : Math.min(whole, length);
}

/** A count as `splice` takes it. */
export const clampCount = (count: number, most: number): number => Math.min(Math.max(Math.trunc(count) || 0, 0), most);

/** An index as `at` takes it. */
export function indexFor(index: number, length: number): number {
  const whole = Math.trunc(index) || 0;
  return whole < 0 ? length + whole : whole;
}

function findIndex(array: View<unknown>, test: Visitor<unknown>): number {
  const { length } = array;
  for (let i = 0; i < length; i++) if (test(array[i], i, array)) return i;
  return -1;
}

function indexOf(array: View<unknown>, wanted: unknown, from = 0): number {
  for (let i = clampIndex(from, array.length); i < array.length; i++) if (array[i] === wanted) return i;
  return -1;
}

/** Copies elements within an array, from whichever end keeps an overlap right. */
function move(array: View<unknown>, to: number, from: number, count: number): void {
  for (let done = 0; done < count; done++) {
    const i = from < to ? count - 1 - done : done;
    array[to + i] = array[from + i];
  }
}

export const ARRAY_METHODS = {
  findIndex,
  indexOf,
  at: (array: View<unknown>, index: number): unknown => array[indexFor(index, array.length)],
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
    const { length } = array;
    for (let i = 0; i < length; i++) {
      const element = array[i];
      if (test(element, i, array)) return element;
    }
    return undefined;
  },
  findLast(array: View<unknown>, test: Visitor<unknown>): unknown {
    for (let i = array.length - 1; i >= 0; i--) {
      const element = array[i];
      if (test(element, i, array)) return element;
    }
    return undefined;
  },
  findLastIndex(array: View<unknown>, test: Visitor<unknown>): number {
    for (let i = array.length - 1; i >= 0; i--) if (test(array[i], i, array)) return i;
    return -1;
  },
  /** A start that is given as `undefined` is 0, unlike one that is left out. */
  lastIndexOf(array: View<unknown>, wanted: unknown, ...from: number[]): number {
    const start = from.length > 0 ? Math.trunc(from[0] ?? 0) || 0 : -1;
    const last = start < 0 ? array.length + start : Math.min(start, array.length - 1);
    for (let i = last; i >= 0; i--) if (array[i] === wanted) return i;
    return -1;
  },
  copyWithin(array: View<unknown>, target = 0, start = 0, end = array.length): View<unknown> {
    const to = clampIndex(target, array.length);
    const from = clampIndex(start, array.length);
    move(array, to, from, Math.min(clampIndex(end, array.length) - from, array.length - to));
    return array;
  },
  reverse(array: View<unknown>): View<unknown> {
    for (let i = 0, j = array.length - 1; i < j; i++, j--) [array[i], array[j]] = [array[j], array[i]];
    return array;
  },
  forEach(array: View<unknown>, visit: Visitor<void>): void {
    const { length } = array;
    for (let i = 0; i < length; i++) visit(array[i], i, array);
  },
  some: (array: View<unknown>, test: Visitor<unknown>): boolean => findIndex(array, test) >= 0,
  every: (array: View<unknown>, test: Visitor<unknown>): boolean =>
    findIndex(array, (element, index) => !test(element, index, array)) < 0,
  reduce(
    array: View<unknown>,
    step: (total: unknown, ...rest: Parameters<Visitor<unknown>>) => unknown,
    ...initial: unknown[]
  ): unknown {
    const { length } = array;
    let total = initial.length > 0 ? initial[0] : array[0];
    for (let i = initial.length > 0 ? 0 : 1; i < length; i++) total = step(total, array[i], i, array);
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

type Add = (element: unknown) => void;

/** The methods that make an array. Each takes the function that adds an element to it. */
export const COPYING = {
  map(array: View<unknown>, add: Add, transform: Visitor<unknown>): void {
    const { length } = array;
    for (let i = 0; i < length; i++) add(transform(array[i], i, array));
  },
  filter(array: View<unknown>, add: Add, test: Visitor<unknown>): void {
    const { length } = array;
    for (let i = 0; i < length; i++) {
      const element = array[i];
      if (test(element, i, array)) add(element);
    }
  },
  slice(array: View<unknown>, add: Add, start = 0, end = array.length): void {
    const last = clampIndex(end, array.length);
    for (let i = clampIndex(start, array.length); i < last; i++) add(array[i]);
  },
};

type Resize = (length: number) => void;

/** Puts the items in place of `count` elements, and returns the new length. */
function replace(array: View<unknown>, resize: Resize, start: number, count: number, items: unknown[]): number {
  const { length } = array;
  const resized = length - count + items.length;
  resize(Math.max(length, resized));
  if (count !== items.length) move(array, start + items.length, start + count, length - start - count);
  resize(resized);
  if (items.length > 0) for (let i = 0; i < items.length; i++) array[start + i] = items[i];
  return resized;
}

/** The methods that change the length. Each takes the function that sets it. */
export const RESIZING = {
  replace,
  pop(array: View<unknown>, resize: Resize): unknown {
    if (array.length === 0) return undefined;
    const last = array[array.length - 1];
    resize(array.length - 1);
    return last;
  },
  shift(array: View<unknown>, resize: Resize): unknown {
    if (array.length === 0) return undefined;
    const first = array[0];
    move(array, 0, 1, array.length - 1);
    resize(array.length - 1);
    return first;
  },
  splice(array: View<unknown>, resize: Resize, remove: Add, items: unknown[], from = 0, most = 0): void {
    const start = clampIndex(from, array.length);
    const count = clampCount(most, array.length - start);
    for (let i = 0; i < count; i++) remove(array[start + i]);
    replace(array, resize, start, count, items);
  },
};

/** The names of all the methods that an array of fixed length has. */
export const ARRAY_METHOD_NAMES = [
  ...Object.keys({ ...ARRAY_METHODS, ...TYPED_ARRAY_METHODS, ...COPYING }),
  ...['entries', 'keys', 'sort', 'toSorted', 'values'],
];
