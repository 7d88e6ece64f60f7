// Device code that lists, maps and sets share: one turn's draft of a header, and writes to the block that it refers to.

import { assume, commit, draftOf, recordAt, unroll } from '../../compiler/intrinsics.js';
import { WORDS } from '../../device/routine.js';
import type { Header } from '../../schema/collections.js';
import type { View } from '../../schema/value-types.js';
import { blockLayoutOf, isCold, LINE_WORDS, MARKS, UNIT_BYTES, type CollectionPlan } from './layout.js';
import { copyBlock, LOG_UNITS, longsAt, type TurnHeap } from './turn-heap.js';

/** Up to this many words are logged with no loop. */
const MAX_UNROLLED = 4;
const LINE_SHIFT = Math.log2(4 * LINE_WORDS);

export const wordsIn = (memory: View<number>, block: number, word: number): View<number> =>
  recordAt(memory, block * UNIT_BYTES + 4 * word, WORDS);

export const layoutFor = (plan: CollectionPlan, { capacity }: Header) =>
  blockLayoutOf(plan, assume(capacity, 0, plan.maxCapacity));

export function markAllLines(plan: CollectionPlan, memory: View<number>, header: Header): void {
  const { marks: start, lines } = layoutFor(plan, header);
  if (lines === 0) return;
  const [marks, end] = [wordsIn(memory, header.block, start), (lines + 31) >>> 5];
  for (let word = 0; word < end; word++) marks[MARKS.bits + word] = -1 >>> Math.max(0, 32 * (word + 1) - lines);
  [marks[MARKS.first], marks[MARKS.end]] = [0, end];
}

/** The capacity that a block grows to, so that it has room for this many entries. */
export const grownCapacity = (
  { firstCapacity, maxCapacity }: CollectionPlan,
  capacity: number,
  wanted: number,
): number => Math.min(maxCapacity, Math.max(firstCapacity, wanted, capacity + (capacity >>> 1)));

/** Whether a block is so empty that its entries should move to a smaller one. */
export const isSparse = ({ firstCapacity }: CollectionPlan, { capacity, length }: Header): boolean =>
  capacity > 2 * firstCapacity && 5 * length < 2 * capacity;

export const shrunkCapacity = ({ firstCapacity }: CollectionPlan, { length }: Header): number =>
  length === 0 ? 0 : Math.max(firstCapacity, length + (length >>> 2));

/** `committed` is the header as the turns before this one have left it. */
export function openBlock(plan: CollectionPlan, heap: TurnHeap, committed: Header) {
  const { memory } = heap;
  const header = draftOf(committed);
  /** Whether the block is one that this turn has taken. Writes to that need neither a log nor marks. */
  let isNew = false;

  /** Frees room in the log. Once the logs are as large as the block, a copy of the block is cheaper than more of them. */
  function makeLogRoom(): void {
    const { units } = layoutFor(plan, header);
    const copies = heap.logUnits() + LOG_UNITS >= units;
    const block = heap.allocate(copies ? units : LOG_UNITS);
    if (!copies) return heap.moveLogTo(block);
    copyBlock(longsAt(memory, block * UNIT_BYTES), longsAt(memory, header.block * UNIT_BYTES), units);
    [header.block, isNew] = [block, true];
  }

  /** Logs some bytes of the block that are about to be written, which can move it. */
  function log(offset: number, bytes: number, align: number): void {
    const [first, last] = [offset >>> 3, (offset + bytes - 1) >>> 3];
    const most = bytes <= align ? 1 : Math.ceil((bytes + 8 - align) / 8);
    const logWord = (word: number): void => heap.log(header.block * UNIT_BYTES + 8 * word);
    if (most <= MAX_UNROLLED) {
      if (!isNew && !heap.hasLogRoom(most)) makeLogRoom();
      if (!isNew && heap.needsLog()) unroll(most, (i) => logWord(Math.min(first + i, last)));
      return;
    }
    for (let word = first; word <= last && !isNew; word++) {
      if (!heap.hasLogRoom(1)) makeLogRoom();
      if (!isNew) logWord(word);
    }
  }

  /** Marks some bytes of the block as changed. If the turn then fails, they are only stored needlessly. */
  function mark(offset: number, bytes: number): void {
    if (!plan.isTracked || isNew || bytes === 0) return;
    const marks = wordsIn(memory, header.block, layoutFor(plan, header).marks);
    for (let line = offset >>> LINE_SHIFT, last = (offset + bytes - 1) >>> LINE_SHIFT; line <= last; line++) {
      const word = line >>> 5;
      marks[MARKS.bits + word] = (marks[MARKS.bits + word] | (1 << line)) >>> 0;
      if (marks[MARKS.end] === 0 || word < marks[MARKS.first]) marks[MARKS.first] = word;
      if (word >= marks[MARKS.end]) marks[MARKS.end] = word + 1;
    }
  }

  return {
    header,
    log,
    mark,
    /** Takes another block, which no slot refers to, or none. */
    replace(block: number, capacity: number, edge: number, length: number): void {
      Object.assign(header, { block, capacity, edge, length });
      isNew = true;
    },
    /** `isRewritten` is set if any of the block may have changed with no mark. */
    commit(isRewritten: boolean): void {
      if (plan.isTracked && (isNew || isRewritten)) markAllLines(plan, memory, header);
      // Only a load replaces a cold block.
      if (isNew)
        heap.noteResize(isCold(committed.block) ? 0 : layoutFor(plan, committed).units, layoutFor(plan, header).units);
      commit(committed, header);
    },
  };
}

/** What the engine needs of a collection, beside what the compiler does. */
export interface Opened {
  readonly header: Header;
  /** Takes a block that the host has filled with entries. */
  load(header: Header): void;
  /** Keeps the turn's changes. It may tidy the block, but cannot fail. */
  commit(): void;
}
