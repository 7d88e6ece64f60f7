// The kernels with which many lanes gather the timers that are due, and put them in order.

import { assume, integerRemainder, recordAt, relaxed } from '../../compiler/intrinsics.js';
import { BYTES, Routine, WORDS } from '../../device/routine.js';
import { bool, f64, u32, u64, type Values } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import type { Analysis } from '../analysis.js';
import { itemRoutine } from '../code/item-kernel.js';
import { TABLE } from '../code/key-table.js';
import { copyRecord } from '../code/row-source.js';
import { keyAt } from '../code/slot.js';
import { raise, scanSlot, timeOf, walkShare, type OnDue } from '../code/timer-index.js';
import { isAfter, orderWordOf, timeIn, writeTimer, type TimerOrder } from './order.js';

/** The words through which gathering reports to the host. */
export const FOUND = { words: 2, count: 0, latestMs: 1 };

/** Which of a collection's two bounds apply. */
export const BOUND = { after: 1, upTo: 2 };

const COLLECTION = {
  /** Room for `capacity` records, of `recordBytes` each. */
  records: BYTES,
  capacity: u32,
  /** Only one in this many timers is written, for a sample. */
  every: u32,
  /** See `FOUND`. Its time counts from `fromMs`. */
  found: WORDS,
  fromMs: f64,
  /** Two records, of which `hasBounds` says whether only actors after the first count, and up to the second. */
  bounds: BYTES,
  hasBounds: u32,
  due: u64,
};
type Collection = Values<typeof COLLECTION>;

function collectorOf(
  analysis: Analysis,
  order: TimerOrder,
  position: number,
  slots: View<number>,
  job: Collection,
): OnDue {
  const [type, { recordBytes }] = [order.types[position], order];
  const actorParts = order.bits.length - 1;
  const boundAt = (i: number): View<number> => recordAt(job.bounds, i * recordBytes, WORDS);
  return (slot, timer, earliness) => {
    const write = (memory: View<number>, offset: number): void =>
      writeTimer(analysis, order.messages[position][timer], { memory, offset }, keyAt(type, slots, slot), earliness);
    if (job.hasBounds) {
      const record = new Uint32Array(recordBytes / 4);
      write(record, 0);
      if (job.hasBounds & BOUND.after && !isAfter(order, record, boundAt(0), actorParts)) return;
      if (job.hasBounds & BOUND.upTo && isAfter(order, record, boundAt(1), actorParts)) return;
    }
    raise(job.found, FOUND.latestMs, assume(timeOf(earliness) - job.fromMs, 0, 2 ** 32 - 1));
    let place = relaxed.add(job.found, FOUND.count, 1);
    if (job.every > 1) {
      if (integerRemainder(place, job.every) !== 0) return;
      place = (place / job.every) >>> 0;
    }
    if (place < job.capacity) write(job.records, place * recordBytes);
  };
}

/** Stands in for `lowerIndexRoutine`, and gathers the timers that it passes. `position` is the type's among `order.types`. */
export const tableCollectRoutine = (analysis: Analysis, order: TimerOrder, position: number): Routine =>
  itemRoutine({ ...COLLECTION, table: TABLE }, (node, job) => {
    const onDue = collectorOf(analysis, order, position, job.table.slots, job);
    walkShare(order.types[position], job.table, node, job.due, onDue);
  });

/** The same for a page of actors from host memory, with a lane for each. */
export const pageCollectRoutine = (analysis: Analysis, order: TimerOrder, position: number): Routine =>
  itemRoutine({ ...COLLECTION, slots: BYTES }, (slot, job) => {
    scanSlot(order.types[position], job.slots, slot, job.due, collectorOf(analysis, order, position, job.slots, job));
  });

/** Records in the order of some sort items, whose low halves number them. With no `items` yet, they are as gathered. */
const LISTED = { records: BYTES, items: WORDS, hasItems: bool };

const offsetOf = ({ recordBytes }: TimerOrder, number: number): number => assume(number, 0, 2 ** 30) * recordBytes;

/** Stands for the time among the words of the order. */
export const TIME_PART = 2 ** 16;

/** The kernel that makes a sort item from each record's number and one word of the order. */
export const sortItemRoutine = (order: TimerOrder): Routine =>
  itemRoutine({ ...LISTED, part: u32, fromMs: f64, target: WORDS }, (row, job) => {
    const number = job.hasItems ? job.items[2 * row] : row;
    const words = recordAt<View<number>>(job.records, offsetOf(order, number), WORDS);
    job.target[2 * row] = number;
    job.target[2 * row + 1] =
      job.part === TIME_PART ? (timeIn(order, words) - job.fromMs) >>> 0 : orderWordOf(order, words, job.part);
  });

/** The kernel that copies the records in their order, each to a place of `stride` bytes. */
export const arrangeRoutine = (order: TimerOrder, stride: number): Routine =>
  itemRoutine({ ...LISTED, target: BYTES }, (row, { records, items, hasItems, target }) =>
    copyRecord(order.recordBytes, target, row * stride, records, offsetOf(order, hasItems ? items[2 * row] : row)),
  );
