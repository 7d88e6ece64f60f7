// Change tracking. A durable type's turns mark their slot and the pages of a large state, and add the slot's block to a
// list that follows the table's slots. So finding the changes costs nothing for the actors that have none.

import { assume, recordAt, relaxed } from '../../compiler/intrinsics.js';
import { WORDS } from '../../device/routine.js';
import type { View } from '../../schema/value-types.js';
import type { Table } from '../code/key-table.js';
import type { Slot } from '../code/slot.js';
import type { TypePlan } from '../plan.js';
import { PAGE_WORDS } from './record.js';
import type { Tracking } from './slot-layout.js';

/** The bits of a slot's `changed`. */
export const [CHANGED, REMOVED, PAGES_LEFT] = [1, 2, 4];

/** The list's length has a cache line to itself. */
const LENGTH_WORDS = 32;

/** The position in a slot of a word of the packed state. */
export const slotWordOf = ({ gapStart, gapWords }: Tracking, word: number): number =>
  word < gapStart ? word : word + gapWords;

export const listOffsetOf = (type: TypePlan, capacity: number): number => (capacity + 1) * type.slotBytes;

export const blocksOf = (type: TypePlan, capacity: number): number => (capacity >>> type.tracking!.blockShift) + 1;

/** The size of a table with its change list: the list's length, a flag for each block, and the listed blocks. */
export const trackedBytesOf = (type: TypePlan, capacity: number): number =>
  listOffsetOf(type, capacity) + 4 * (LENGTH_WORDS + 2 * blocksOf(type, capacity));

export const listedBlocksOffsetOf = (type: TypePlan, capacity: number): number =>
  listOffsetOf(type, capacity) + 4 * (LENGTH_WORDS + blocksOf(type, capacity));

export function changeListOf(type: TypePlan, { slots, capacity }: Table) {
  const wordsAt = (word: number): View<number> => recordAt(slots, listOffsetOf(type, capacity) + 4 * word, WORDS);
  return {
    length: wordsAt(0),
    listed: wordsAt(LENGTH_WORDS),
    blocks: recordAt<View<number>>(slots, listedBlocksOffsetOf(type, capacity), WORDS),
  };
}

/** Marks a slot as changed by a turn that commits. `held` is the draft of the slot. */
export function noteChange(type: TypePlan, table: Table, slot: number, held: Slot, bits: number): void {
  if (!held.changed) {
    const { length, listed, blocks } = changeListOf(type, table);
    const block = slot >>> type.tracking!.blockShift;
    if (!relaxed.load(listed, block) && !relaxed.or(listed, block, 1)) blocks[relaxed.add(length, 0, 1)] = block;
  }
  held.changed |= bits;
}

/** Marks the page at a byte of a slot as changed. If the turn then fails, the page is only stored needlessly. */
export function notePage(type: TypePlan, held: Slot, offset: number): void {
  const { gapStart, gapWords } = type.tracking!;
  const word = assume(offset, 0, type.slotBytes) >>> 2;
  held.pages[Math.floor((word < gapStart ? word : word - gapWords) / PAGE_WORDS)] = 1;
}
