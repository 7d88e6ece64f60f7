// The layout of a heap, which holds the collections of one type of actor. Each has one block of it. Turns take blocks
// from its top and free none. When it is full, the host copies the blocks that slots still refer to into a new heap.

import { pointerTo } from '../../device/routine.js';
import { MAX_COLLECTION_BYTES, maxOf, splitState } from '../../schema/collections.js';
import { entryOf, layoutOf } from '../../schema/layout.js';
import type { StructShape } from '../../schema/shape.js';
import { u16, u32, u64, u8, type Type } from '../../schema/types.js';

/** Blocks are measured in units, so that a word can say where one is. */
export const UNIT_BYTES = 16;
export const MAX_UNITS = 2 ** 31;

/** Whether a header's `block` is past any heap. It then names a cold block, which is in host memory. */
export const isCold = (block: number): boolean => block >= MAX_UNITS;

/** How many of the turns that wait for cold blocks can tell the host their slots. */
export const MAX_WAITING = 128;

/** The words with which a heap starts, so that no block is at 0. Those that turns write are in cache lines of their own. */
export const CONTROL = {
  words: 64 + MAX_WAITING,
  /** Randomises the hash of keys. */
  salt: 0,
  /** The end of what turns may take. */
  limit: 1,
  /** If it is not 0, a turn that needs this much or more and finds no room fails, where it would have stalled. */
  refusedUnits: 2,
  /** The same for a turn whose actor has this cold block. */
  refusedBlock: 3,
  /** Only a turn whose slot has the same bits under the mask as `prioritySlot` may take blocks. The rest are put off. */
  mask: 4,
  prioritySlot: 5,
  /** The first unit that is free. It may pass the limit. */
  top: 32,
  /** The size of the blocks here that slots refer to. */
  live: 33,
  /** Set once a turn has taken a block and not stalled. */
  hasProgressed: 34,
  /** How many turns have stalled for lack of room, and about how much they need in all. */
  wanting: 35,
  wanted: 36,
  /** How many have stalled on cold blocks. Their slots are listed. */
  waiting: 37,
  /** How much the first that lacked room needs, and its slot. */
  wantedByFirst: 38,
  slotOfFirst: 39,
  /** One more than the slot of a turn that was put off. */
  putOff: 40,
  waitingSlots: 64,
};
export const CONTROL_UNITS = (4 * CONTROL.words) / UNIT_BYTES;

/** What a heap has past its limit, since looking ahead may read a little past a block. */
export const SPARE_UNITS = 1;

/** A durable type marks the changes to a block by the line, and stores those lines. */
export const LINE_WORDS = 16;
/** The words of a block's marks: the range of words of bits that may have one set, and then a bit for each line. */
export const MARKS = { first: 0, end: 1, bits: 2 };

/** A map's index has 26 bits for a position. Deleted entries keep theirs until the turn ends, so it can pass `max`. */
const MAX_KEYED_CAPACITY = 2 ** 25;
const UNSIGNED: Record<number, Type> = { 1: u8, 2: u16, 4: u32, 8: u64 };

/** The plans of a state's collections, in the order declared. `holder` is a slot or a record, with the headers under `state`. */
export function planCollections(state: StructShape, holder: StructShape, isTracked: boolean) {
  return splitState(state).collections.map(([name, shape], id) => {
    const [entry, isKeyed] = [entryOf(shape), shape.kind !== 'list'];
    const { bytes: stride, align } = layoutOf(entry);
    const maxCapacity = isKeyed
      ? Math.min(MAX_KEYED_CAPACITY, Math.floor((1.5 * MAX_COLLECTION_BYTES) / stride))
      : maxOf(shape);
    const first = isKeyed ? Math.min(4, Math.ceil(64 / stride) + 1) : Math.ceil(32 / stride);
    return {
      name,
      id,
      shape,
      isKeyed,
      isTracked,
      entry,
      stride,
      align,
      /** An array of the widest integers that entries can be copied as. */
      pieces: pointerTo(UNSIGNED[align]),
      firstCapacity: Math.min(first, maxCapacity),
      maxCapacity,
      headerOffset: layoutOf(holder).leaves.find(({ path }) => path[0] === 'state' && path[1] === name)!.offset,
    };
  });
}
export type CollectionPlan = Readonly<ReturnType<typeof planCollections>[number]>;

/**
 * Where the parts of a block start, in words. The entries are first. A map or a set then has a bit for each that is
 * deleted, and an index. Only what comes before the index is stored. It runs on the host and on a device.
 */
export function blockLayoutOf({ stride, isKeyed, isTracked }: CollectionPlan, capacity: number) {
  const deleted = (Math.imul(capacity, stride) + 3) >>> 2;
  const index = deleted + (isKeyed ? (capacity + 31) >>> 5 : 0);
  const indexWords = isKeyed ? capacity + (capacity >>> 1) : 0;
  const marks = ((index + indexWords + 1) >>> 1) * 2;
  const lines = (index + LINE_WORDS - 1) >>> 4;
  const markWords = isTracked && capacity > 0 ? MARKS.bits + ((lines + 31) >>> 5) : 0;
  return { deleted, index, indexWords, marks, lines, units: (marks + markWords + 3) >>> 2 };
}
