import { describe } from '../base/describe.js';
import { GpuActorsError, invalidArgument } from '../base/errors.js';
import { requireCount } from '../schema/columns.js';
import type { Extent } from './backend.js';

export const MAX_LANES = 2 ** 32 - 1;
const MAX_GROUP_SIZE = 1024;

export const volumeOf = (extent: Extent): number => extent[0] * extent[1] * extent[2];

/** Checks a user's size in one to three dimensions, and gives it in three. */
export function extentOf(size: unknown, what: string): Extent {
  if (!Array.isArray(size)) return [requireCount(size, what, MAX_LANES), 1, 1];
  if (size.length < 1 || size.length > 3) {
    throw invalidArgument(`${what} is ${describe(size)}. Pass a number, [x, y] or [x, y, z].`);
  }
  const part = (axis: number): number =>
    axis < size.length ? requireCount(size[axis], `${what} along ${'xyz'[axis]}`, MAX_LANES) : 1;
  const extent = [part(0), part(1), part(2)] as const;
  if (volumeOf(extent) <= MAX_LANES) return extent;
  throw new GpuActorsError(
    'LIMIT_EXCEEDED',
    `${what} is ${size.join(' × ')}, and the limit is ${MAX_LANES} in all. Split the work into several runs.`,
  );
}

export function requireGroupSize(size: Extent): Extent {
  const lanes = volumeOf(size);
  if (lanes === 0) throw invalidArgument('The groupSize is 0. Give a group at least one lane.');
  if (lanes <= MAX_GROUP_SIZE) return size;
  throw new GpuActorsError(
    'LIMIT_EXCEEDED',
    `The groupSize is ${lanes}, and the limit is ${MAX_GROUP_SIZE} lanes. Use more groups, and smaller ones.`,
  );
}
