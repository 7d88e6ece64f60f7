// A durable type's turns mark what they change: their slot, the pages of a large state, and the slot's block in a list
// that follows the table's slots. So finding the changes costs nothing for the actors that have none.

import { assume, recordAt, relaxed } from '../../compiler/intrinsics.js';
import type { View } from '../../schema/value-types.js';
import type { Table } from '../code/key-table.js';
import { WORDS } from '../code/outbox.js';
import type { Slot } from '../code/slot.js';
import type { TypePlan } from '../plan.js';
import { PAGE_WORDS } from './record.js';
import type { Tracking } from './slot-layout.js';

/** The bits of a slot's `changed`. */
export const [CHANGED, REMOVED, PAGES_LEFT] = [1, 2, 4];

/** The list's length has a cache line to itself. */
const LENGTH_WORDS = 32;

/** Where a word of the packed state is in its slot. */
export const slotWordOf = ({ gapStart, gapWords }: Tracking, word: number): number =>
  word < gapStart ? word : word + gapWords;

export const listOffsetOf = (type: TypePlan, capacity: number): number => (capacity + 1) * type.slotBytes;

const blocksOf = (type: TypePlan, capacity: number): number => (capacity >>> type.tracking!.blockShift) + 1;

/** How much a table takes with its list: the list's length, whether each block is in it, and its blocks. */
export const trackedBytesOf = (type: TypePlan, capacity: number): number =>
  listOffsetOf(type, capacity) + 4 * (LENGTH_WORDS + 2 * blocksOf(type, capacity));

export function changeListOf(type: TypePlan, { slots, capacity }: Table) {
  const wordsAt = (word: number): View<number> => recordAt(slots, listOffsetOf(type, capacity) + 4 * word, WORDS);
  return {
    length: wordsAt(0),
    listed: wordsAt(LENGTH_WORDS),
    blocks: wordsAt(LENGTH_WORDS + blocksOf(type, capacity)),
  };
}

/** For a turn that commits. `held` is the draft of its slot. */
export function noteChange(type: TypePlan, table: Table, slot: number, held: Slot, bits: number): void {
  if (!held.changed) {
    const { length, listed, blocks } = changeListOf(type, table);
    const block = slot >>> type.tracking!.blockShift;
    if (!relaxed.load(listed, block) && !relaxed.or(listed, block, 1)) blocks[relaxed.add(length, 0, 1)] = block;
  }
  held.changed |= bits;
}

/** For a write at a byte of a slot. A turn that then fails leaves the mark, which costs a page and does no harm. */
export function notePage(type: TypePlan, held: Slot, offset: number): void {
  const { gapStart, gapWords } = type.tracking!;
  const word = assume(offset, 0, type.slotBytes) >>> 2;
  held.pages[Math.floor((word < gapStart ? word : word - gapWords) / PAGE_WORDS)] = 1;
}
