// Device code for a list, which is a ring of elements in its block.

import type { ListBacking } from '../../compiler/backing.js';
import { assume, recordAt } from '../../compiler/intrinsics.js';
import type { Header } from '../../schema/collections.js';
import type { View } from '../../schema/value-types.js';
import { grownCapacity, isSparse, openBlock, shrunkCapacity, type Opened } from './block.js';
import { blockLayoutOf, UNIT_BYTES, type CollectionPlan } from './layout.js';
import type { TurnHeap } from './turn-heap.js';

type List = ListBacking & Opened;

export function openList(plan: CollectionPlan, heap: TurnHeap, committed: Header): List {
  const [{ memory }, { stride, align, maxCapacity }] = [heap, plan];
  const block = openBlock(plan, heap, committed);
  const { header } = block;
  const piecesPerElement = stride / align;
  let hasShrunk = false;

  const count = (value: number): number => assume(value, 0, maxCapacity);
  const piecesAt = (offset: number): View<number> => recordAt(memory, offset, plan.pieces);

  /** Where the element at an index is in the ring. */
  function placeOf(index: number): number {
    const place = count(header.edge) + count(index);
    return count(place - (count(header.capacity) & -Number(place >= header.capacity)));
  }
  const offsetOf = (index: number): number => header.block * UNIT_BYTES + placeOf(index) * stride;

  function beforeWrite(index: number, offset: number, bytes: number, alignment: number): void {
    const start = placeOf(index) * stride + assume(offset, 0, stride);
    block.log(start, bytes, alignment);
    block.mark(start, bytes);
  }

  function moveTo(target: number, capacity: number): void {
    const [to, from] = [piecesAt(target * UNIT_BYTES), piecesAt(header.block * UNIT_BYTES)];
    const [pieces, ring] = [count(header.length) * piecesPerElement, count(header.capacity) * piecesPerElement];
    for (let i = 0, next = count(header.edge) * piecesPerElement; i < pieces; i++) {
      to[i] = from[next];
      next = next + 1 === ring ? 0 : assume(next + 1, 0, maxCapacity * piecesPerElement);
    }
    block.replace(target, capacity, 0, header.length);
  }

  function grow(added: number, atFront: boolean): void {
    const length = count(count(header.length) + added);
    if (length > header.capacity) {
      const capacity = grownCapacity(plan, count(header.capacity), length);
      moveTo(heap.allocate(blockLayoutOf(plan, capacity).units), capacity);
    }
    if (atFront) header.edge = placeOf(header.capacity - added);
    header.length = length;
  }

  function drop(dropped: number, atFront: boolean): void {
    if (atFront) header.edge = placeOf(dropped);
    header.length -= dropped;
    hasShrunk = true;
  }

  function resizeRange(start: number, from: number, to: number, onStep: () => void): void {
    if (from === to) return;
    const after = header.length - start - from;
    const atFront = start < after;
    if (to > from) grow(count(to - from), atFront);
    const source = count(atFront ? Math.max(to - from, 0) : start + from);
    const target = count(atFront ? Math.max(from - to, 0) : start + to);
    for (let done = 0, moved = count(atFront ? start : after); done < moved; done++) {
      const i = source < target ? moved - 1 - done : done;
      onStep();
      beforeWrite(target + i, 0, stride, align);
      const [into, pieces] = [piecesAt(offsetOf(target + i)), piecesAt(offsetOf(source + i))];
      for (let piece = 0; piece < piecesPerElement; piece++) into[piece] = pieces[piece];
    }
    if (to < from) drop(count(from - to), atFront);
  }

  const load = (other: Header): void => block.replace(other.block, other.capacity, other.edge, other.length);

  return {
    ...{ memory, header, offsetOf, beforeWrite, grow, drop, resizeRange, load },
    length: () => count(header.length),
    another() {
      const list = openList(plan, heap, committed);
      list.load({ block: 0, capacity: 0, edge: 0, length: 0 });
      return list;
    },
    adopt: (other) => load(other.header),
    commit() {
      if (hasShrunk && isSparse(plan, header)) {
        const capacity = count(shrunkCapacity(plan, header));
        const target = capacity === 0 ? 0 : heap.tryToAllocate(blockLayoutOf(plan, capacity).units);
        if (capacity === 0 || target !== 0) moveTo(target, capacity);
      }
      block.commit(false);
    },
  };
}
