// Device code for the index of a map or a set: open addressing with linear probing, over the positions of its entries.
// It has half as many cells again as there can be entries, so a search always ends.

import { NOWHERE, type EntryKey } from '../../compiler/backing.js';
import { assume, recordAt, unroll } from '../../compiler/intrinsics.js';
import type { Header } from '../../schema/collections.js';
import type { View } from '../../schema/value-types.js';
import { hashOf, scale } from '../code/key-table.js';
import { bitsOf } from '../code/slot.js';
import { layoutFor, wordsIn } from './block.js';
import { UNIT_BYTES, type CollectionPlan } from './layout.js';

/** A cell is 0, `VACATED`, or one more than a position under five bits of the key's hash, which save most comparisons. */
const POSITION_BITS = 26;
const VACATED = 2 ** 31;

export const keyAt = (plan: CollectionPlan, memory: View<number>, { block }: Header, position: number): EntryKey =>
  recordAt<{ key: EntryKey }>(memory, block * UNIT_BYTES + position * plan.stride, plan.entry).key;

export const isDeleted = (plan: CollectionPlan, memory: View<number>, header: Header, position: number): boolean =>
  ((wordsIn(memory, header.block, layoutFor(plan, header).deleted)[position >>> 5] >>> position) & 1) !== 0;

/** How many cells `likelyPosition` reads. */
const LIKELY_CELLS = 4;

/** The position that the first cells give for a tag, or else the edge. It has no branch, and is safe whatever they hold. */
export function likelyPosition(cells: View<number>, tag: number, edge: number): number {
  let position = edge;
  // Another tag leaves high bits, and an empty cell wraps.
  unroll(LIKELY_CELLS, (i) => void (position = Math.min(position, ((cells[i] ^ (tag << POSITION_BITS)) - 1) >>> 0)));
  return position;
}

/** A search for one key. */
export function searchFor(plan: CollectionPlan, memory: View<number>, header: Header, salt: number, key: EntryKey) {
  const { index, indexWords } = layoutFor(plan, header);
  const hash = hashOf(bitsOf(key), salt);
  const tag = hash & 31;
  const cells = (): View<number> => wordsIn(memory, header.block, index);
  const after = (cell: number): number => (cell + 1 === indexWords ? 0 : assume(cell + 1, 0, 2 * plan.maxCapacity));
  const positionIn = (word: number): number => assume((word & (2 ** POSITION_BITS - 1)) - 1, 0, plan.maxCapacity);
  const home = assume(scale(hash, indexWords), 0, 2 * plan.maxCapacity);
  return {
    tag,
    homeOffset: 4 * (index + home),
    /** The key's position or `NOWHERE`, and the cell that has it. */
    find(): { cell: number; position: number } {
      let [cell, position] = [home, NOWHERE];
      while (header.length > 0) {
        const word = cells()[cell];
        if (word === 0) break;
        if (word >>> POSITION_BITS === tag && keyAt(plan, memory, header, positionIn(word)) === key) {
          position = positionIn(word);
          break;
        }
        cell = after(cell);
      }
      return { cell, position };
    },
    /** The cell that the key would get. */
    freeCell(): number {
      let cell = home;
      while (cells()[cell] << 1 !== 0) cell = after(cell);
      return cell;
    },
    offsetOf: (cell: number): number => 4 * (index + cell),
    fill: (cell: number, position: number): void => void (cells()[cell] = (tag << POSITION_BITS) | (position + 1)),
    vacate: (cell: number): void => void (cells()[cell] = VACATED),
  };
}

/** Fills an index that is empty. */
export function indexEntries(plan: CollectionPlan, memory: View<number>, header: Header, salt: number): void {
  for (let position = 0, end = assume(header.edge, 0, plan.maxCapacity); position < end; position++) {
    if (header.length < end && isDeleted(plan, memory, header, position)) continue;
    const search = searchFor(plan, memory, header, salt, keyAt(plan, memory, header, position));
    search.fill(search.freeCell(), position);
  }
}
