// How full the JavaScript heap is. Only its old generation counts: the process dies when that is full.

import { getHeapSpaceStatistics, getHeapStatistics } from 'node:v8';
import { isMainThread, resourceLimits } from 'node:worker_threads';

const MIB = 2 ** 20;

/** The last value of one of V8's size flags, in bytes. */
function flagBytes(name: string): number | undefined {
  const flags = `${process.env.NODE_OPTIONS ?? ''} ${process.execArgv.join(' ')}`.replaceAll('_', '-');
  const mib = Number([...flags.matchAll(new RegExp(`--${name}=(\\d+)`, 'g'))].at(-1)?.[1]);
  return mib > 0 ? mib * MIB : undefined;
}

/**
 * The size that the old generation may safely grow to. V8's own limit includes the young generation's three semi-spaces,
 * which keep their size when the old generation's is set lower. Room is left for two of them to be promoted: one before the
 * heap is next looked at, and one by the collection that then frees the evicted grains.
 */
export function heapLimitBytes(): number {
  const totalBytes = getHeapStatistics().heap_size_limit;
  const workerBytes = isMainThread ? Infinity : (resourceLimits.maxOldGenerationSizeMb ?? Infinity) * MIB;
  const setBytes = flagBytes('max-old-space-size') ?? workerBytes;
  const maxBytes = Math.min(setBytes, totalBytes - 3 * (flagBytes('max-semi-space-size') ?? 0));
  return Math.max(maxBytes / 2, maxBytes - (2 * (totalBytes - maxBytes)) / 3);
}

function oldBytes(field: 'space_size' | 'space_used_size'): number {
  const old = getHeapSpaceStatistics().filter((space) => !space.space_name.startsWith('new_'));
  return old.reduce((sum, space) => sum + space[field], 0);
}

/** The bytes that the old generation's objects take, garbage included. */
export const heapUsedBytes = (): number => oldBytes('space_used_size');

/** The size of the old generation's pages, which is what V8 limits, or 0 if that is at most `markBytes`. */
export function heapSizePast(markBytes: number): number {
  // The total is far quicker to get than its parts.
  const sizeBytes = getHeapStatistics().total_heap_size > markBytes ? oldBytes('space_size') : 0;
  return sizeBytes > markBytes ? sizeBytes : 0;
}
