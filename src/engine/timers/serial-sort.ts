// Device code with which one lane puts some timers' records in the order of firing.

import { assume, recordAt } from '../../compiler/intrinsics.js';
import { WORDS } from '../../device/routine.js';
import type { View } from '../../schema/value-types.js';
import { MAX_RECORDS } from '../code/outbox-buffer.js';
import { copyRecord } from '../code/row-source.js';
import { isAfter, orderWordOf, timeIn, type TimerOrder } from './order.js';

/** The most that it sorts. */
export const MAX_SORTED = 4096;
/** The gaps of a Shell sort. */
const GAPS = [1750, 701, 301, 132, 57, 23, 10, 4, 1];

/** Records in the first half of a message buffer, which are due from `fromMs` to `toMs`. */
interface Unsorted {
  readonly memory: View<number>;
  readonly capacity: number;
  readonly count: number;
  readonly fromMs: number;
  readonly toMs: number;
}

/**
 * Sorts up to as many records as `starts` has room for into the buffer's second half. It deals them into as many buckets as there are records, by
 * time, type and the top of the key. A Shell sort then finishes, with no gap wider than the fullest bucket needs.
 */
export function sortOnOneLane(order: TimerOrder, stride: number, starts: Uint16Array, unsorted: Unsorted): void {
  const [{ memory, fromMs }, most] = [unsorted, starts.length];
  const [count, half] = [assume(unsorted.count, 1, most), assume(unsorted.capacity, 1, MAX_RECORDS)];
  const recordAtPlace = (place: number): View<number> => recordAt(memory, place * stride, WORDS);
  const move = (to: number, from: number): void =>
    copyRecord(order.recordBytes, memory, to * stride, memory, from * stride);
  const bucketsPerMs = count / (unsorted.toMs + 1 - fromMs);

  function bucketOf(place: number): number {
    const words = recordAtPlace(place);
    const withinMs = (orderWordOf(order, words, 0) + orderWordOf(order, words, 1) / order.keySpan) / order.types.length;
    return Math.min(count - 1, ((timeIn(order, words) - fromMs + withinMs) * bucketsPerMs) >>> 0);
  }

  function isLater(a: View<number>, b: View<number>): boolean {
    const [ofA, ofB] = [timeIn(order, a), timeIn(order, b)];
    return ofA === ofB ? isAfter(order, a, b, order.bits.length) : ofA > ofB;
  }

  let fullest = 0;
  for (let bucket = 0; bucket < count; bucket++) starts[bucket] = 0;
  for (let place = 0; place < count; place++) starts[bucketOf(place)]++;
  for (let [bucket, start] = [0, 0]; bucket < count; bucket++) {
    const size = starts[bucket];
    [starts[bucket], start, fullest] = [start, (start + size) & 0xffff, size > fullest ? size : fullest];
  }
  for (let place = 0; place < count; place++) move(half + starts[bucketOf(place)]++, place);

  const spare = 2 * half;
  for (let pass = 0; pass < GAPS.length; pass++) {
    const gap = GAPS[pass];
    for (let next = gap; (gap === 1 ? 1 : 4 * gap) < fullest && next < count; next++) {
      let hole = assume(next, 0, MAX_SORTED);
      if (!isLater(recordAtPlace(half + assume(hole - gap, 0, MAX_SORTED)), recordAtPlace(half + hole))) continue;
      move(spare, half + hole);
      do {
        move(half + hole, half + assume(hole - gap, 0, MAX_SORTED));
        hole = assume(hole - gap, 0, MAX_SORTED);
      } while (hole >= gap && isLater(recordAtPlace(half + assume(hole - gap, 0, MAX_SORTED)), recordAtPlace(spare)));
      move(half + hole, spare);
    }
  }
}
