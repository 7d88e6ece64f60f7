// A stable sort in place, written in the kernel language. It only compares and swaps, so it needs no second array.

import type { View } from '../../../schema/value-types.js';

export type Compare = (a: unknown, b: unknown) => number;
type Swap = (i: number, j: number) => void;

/** Runs of this many elements are sorted by insertion, and then merged. It is a power of two. */
export const RUN = 16;

/** As in JavaScript, `undefined` goes last and is never passed to the function. */
function precedes(array: View<unknown>, compare: Compare, i: number, j: number): boolean {
  const a = array[i];
  const b = array[j];
  return a !== undefined && (b === undefined || compare(a, b) < 0);
}

export function sortRuns(array: View<unknown>, compare: Compare, swap: Swap): void {
  const { length } = array;
  let next = 1;
  while (next < length) {
    let i = next++;
    while ((i & (RUN - 1)) !== 0 && precedes(array, compare, i, i - 1)) swap(i, --i);
  }
}

/**
 * Merges sorted runs, by Kim and Kutzner's symmetric merge: a rotation leaves two smaller merges, each of half the
 * range. `pending` is their stack, with three indices for each.
 */
export function mergeRuns(array: View<unknown>, compare: Compare, swap: Swap, pending: View<number>): void {
  const { length } = array;
  let top = 0;
  const defer = (first: number, middle: number, end: number): void => {
    if (first >= middle || middle >= end) return;
    pending[top++] = first;
    pending[top++] = middle;
    pending[top++] = end;
  };
  let width = RUN;
  let next = 0;
  while (width < length) {
    defer(next, next + width, Math.min(next + 2 * width, length));
    while (top > 0) {
      const end = pending[--top];
      const middle = pending[--top];
      const first = pending[--top];
      const half = (first + end) >>> 1;
      const sum = half + middle;
      let low = Math.max(first, sum - end);
      let high = Math.min(half, middle);
      while (low < high) {
        const probe = (low + high) >>> 1;
        if (precedes(array, compare, sum - 1 - probe, probe)) high = probe;
        else low = probe + 1;
      }
      if (low < middle && middle < sum - low) rotate(swap, low, middle, sum - low);
      defer(first, low, half);
      defer(half, sum - low, end);
    }
    next += 2 * width;
    if (next < length) continue;
    next = 0;
    width *= 2;
  }
}

/** Exchanges two neighbouring ranges, by reversing each and then both. */
function rotate(swap: Swap, first: number, middle: number, end: number): void {
  let pass = 0;
  while (pass < 3) {
    let i = pass === 1 ? middle : first;
    let j = (pass++ === 0 ? middle : end) - 1;
    while (i < j) swap(i++, j--);
  }
}

export function swapElements(array: View<unknown>, i: number, j: number): void {
  const first = array[i];
  array[i] = array[j];
  array[j] = first;
}

/** Whether a function gives one order for each two neighbours of a sorted array, whichever comes first. */
export function isConsistent(array: View<unknown>, compare: Compare, isSame: (a: unknown, b: unknown) => boolean) {
  let i = 0;
  while (++i < array.length) {
    const a = array[i - 1];
    const b = array[i];
    if (b === undefined || isSame(a, b)) continue;
    const order = compare(a, b);
    const reversed = compare(b, a);
    if (!(order < 0 ? reversed > 0 : order === 0 && reversed === 0)) return false;
  }
  return true;
}

/** `Object.is`, for anything but objects. */
export const isSameValue = (a: number, b: number): boolean =>
  a === b ? a !== 0 || 1 / a === 1 / b : a !== a && b !== b;

/** Negative if one comes before another in a typed array's own order, where -0 precedes 0 and NaN is last. */
export const compareNumbers = (a: number, b: number): number =>
  a < b || (a === a && b !== b) || (a === 0 && b === 0 && 1 / a < 1 / b) ? -1 : 0;

export const compareTexts = (a: string, b: string): number => (a < b ? -1 : 0);
