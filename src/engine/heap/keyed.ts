// Device code for a map or a set. Its entries are in the order in which they were added, and an index finds them. A
// deleted entry keeps its position until its turn commits, so that loops and references are not disturbed.

import { NOWHERE, type EntryKey, type KeyedBacking } from '../../compiler/backing.js';
import type { Failure } from '../../compiler/front/failure.js';
import { assume, fail, recordAt } from '../../compiler/intrinsics.js';
import type { Header } from '../../schema/collections.js';
import type { View } from '../../schema/value-types.js';
import { grownCapacity, isSparse, layoutFor, openBlock, shrunkCapacity, wordsIn, type Opened } from './block.js';
import { indexEntries, isDeleted, searchFor } from './key-index.js';
import { blockLayoutOf, UNIT_BYTES, type CollectionPlan } from './layout.js';
import type { TurnHeap } from './turn-heap.js';

type Keyed = KeyedBacking & Opened;

/** The greatest position, with those of all the entries that a turn has cleared. */
const MAX_POSITION = 2 ** 31 - 2;

const TOO_MANY_CHANGES: Failure = {
  code: 'LIMIT_EXCEEDED',
  message: 'One turn added and deleted too many entries of a map or a set. Spread that over several turns.',
};

export function openKeyed(plan: CollectionPlan, heap: TurnHeap, committed: Header): Keyed {
  const [{ memory }, { stride, align, maxCapacity }] = [heap, plan];
  const block = openBlock(plan, heap, committed);
  const { header } = block;
  const piecesPerEntry = stride / align;
  /** The position of the block's first entry. After `clear` it is past all earlier ones, as a loop under way needs. */
  let first = 0;
  let hasShrunk = false;

  const count = (value: number): number => assume(value, 0, maxCapacity);
  const piecesOf = (start: number): View<number> => recordAt(memory, start * UNIT_BYTES, plan.pieces);
  const deletedWords = (): View<number> => wordsIn(memory, header.block, layoutFor(plan, header).deleted);
  const search = (key: EntryKey) => searchFor(plan, memory, header, heap.salt(), key);
  const offsetOf = (position: number): number => header.block * UNIT_BYTES + count(position - first) * stride;

  function grow(): void {
    if (header.capacity === maxCapacity) fail(TOO_MANY_CHANGES);
    const [edge, capacity] = [count(header.edge), grownCapacity(plan, count(header.capacity), 0)];
    const target = heap.allocate(blockLayoutOf(plan, capacity).units);
    const [to, from, deleted] = [piecesOf(target), piecesOf(header.block), deletedWords()];
    for (let i = 0; i < edge * piecesPerEntry; i++) to[i] = from[i];
    block.replace(target, capacity, edge, header.length);
    for (let word = 0; word < (edge + 31) >>> 5; word++) deletedWords()[word] = deleted[word];
    indexEntries(plan, memory, header, heap.salt());
  }

  /** Closes the gaps, in a smaller block if that is due and there is room for one. */
  function tidy(): void {
    const smaller = count(shrunkCapacity(plan, header));
    const target = isSparse(plan, header) && smaller > 0 ? heap.tryToAllocate(blockLayoutOf(plan, smaller).units) : 0;
    const [to, from] = [piecesOf(target || header.block), piecesOf(header.block)];
    for (let position = 0, kept = 0, end = count(header.edge); position < end; position++) {
      if (isDeleted(plan, memory, header, position)) continue;
      for (let i = 0; i < piecesPerEntry; i++) to[kept * piecesPerEntry + i] = from[position * piecesPerEntry + i];
      kept = count(kept + 1);
    }
    if (target !== 0 || (isSparse(plan, header) && smaller === 0)) {
      block.replace(target, smaller, header.length, header.length);
    } else {
      const [{ deleted, index, indexWords }, words] = [layoutFor(plan, header), wordsIn(memory, header.block, 0)];
      for (let word = deleted; word < index + indexWords; word++) words[word] = 0;
      header.edge = header.length;
    }
    indexEntries(plan, memory, header, heap.salt());
  }

  const take = (other: Header): void => block.replace(other.block, other.capacity, other.edge, other.length);

  function clear(): void {
    if (first + header.edge > MAX_POSITION - maxCapacity) fail(TOO_MANY_CHANGES);
    first = assume(first + header.edge, 0, MAX_POSITION - maxCapacity);
    block.replace(0, 0, 0, 0);
  }

  return {
    ...{ memory, header, offsetOf, clear },
    length: () => count(header.length),
    find(key) {
      const { position } = search(key).find();
      return position === NOWHERE ? NOWHERE : first + position;
    },
    seek(from) {
      for (let position = count(Math.max(from - first, 0)); position < header.edge;) {
        const isPresent = ~(header.length < header.edge ? deletedWords()[position >>> 5] : 0) >>> position;
        if (isPresent & 1) return first + position;
        position = assume(isPresent === 0 ? (position | 31) + 1 : position + 1, 0, maxCapacity + 32);
      }
      return NOWHERE;
    },
    beforeWrite(position, offset, bytes, alignment) {
      const start = count(position - first) * stride + assume(offset, 0, stride);
      block.log(start, bytes, alignment);
      block.mark(start, bytes);
    },
    add(key) {
      if (header.edge === header.capacity) grow();
      const [position, own] = [count(header.edge), search(key)];
      const cell = own.freeCell();
      block.log(own.offsetOf(cell), 4, 4);
      own.fill(cell, position);
      // What lies past the edge needs no undoing.
      block.mark(position * stride, stride);
      recordAt<{ key: EntryKey }>(memory, offsetOf(first + position), plan.entry).key = key;
      header.edge++;
      header.length++;
      return first + position;
    },
    remove(key) {
      const own = search(key);
      const { cell, position } = own.find();
      if (position === NOWHERE) return false;
      const bitsOffset = 4 * (layoutFor(plan, header).deleted + (position >>> 5));
      block.log(own.offsetOf(cell), 4, 4);
      own.vacate(cell);
      block.log(bitsOffset, 4, 4);
      block.mark(bitsOffset, 4);
      deletedWords()[position >>> 5] = (deletedWords()[position >>> 5] | (1 << position)) >>> 0;
      header.length--;
      return (hasShrunk = true);
    },
    another() {
      const keyed = openKeyed(plan, heap, committed);
      keyed.clear();
      return keyed;
    },
    adopt: (other) => take(other.header),
    load(other) {
      take(other);
      indexEntries(plan, memory, header, heap.salt());
    },
    commit() {
      // A turn ends by closing the gaps once they are over a quarter of the block, or an eighth if it is filling up.
      const [gaps, quarter] = [header.edge - header.length, header.capacity >>> 2];
      const isUntidy = hasShrunk && (gaps > quarter || gaps > Math.max(quarter >>> 1, header.capacity - header.edge));
      if (isUntidy) tidy();
      block.commit(isUntidy);
    },
  };
}
