// Device code that brings what some turns will first read of their collections into a CPU's cache. Each handler is run up
// to its first use of one, which notes where it would look and gives up, so only that much of it is compiled. Short
// loops then load those places, and there the cache misses overlap.

import type { EntryKey } from '../../compiler/backing.js';
import {
  giveUp,
  givingUpAtErrors,
  recordAt,
  withCollections,
  withHeap,
  type Budget,
} from '../../compiler/intrinsics.js';
import { WORDS } from '../../device/routine.js';
import type { Header } from '../../schema/collections.js';
import type { View } from '../../schema/value-types.js';
import type { TypePlan } from '../plan.js';
import { likelyPosition, searchFor } from './key-index.js';
import { CONTROL, isCold, UNIT_BYTES, type CollectionPlan } from './layout.js';
import { greatestBlockOf, openAll, planNamed } from './turn-collections.js';
import { openHeap } from './turn-heap.js';

/** A handler that loops for longer than this first is not worth running twice. */
export const LOOK_AHEAD_BUDGET: Budget = { steps: 8, owner: 'A look ahead' };
/** A smaller heap stays in the cache. */
const MIN_HEAP_UNITS = (4 << 20) / UNIT_BYTES;

/**
 * Is told where a turn will look, in words from the start of the heap: at `first`, and then at an entry from `second` on.
 * For a key, `first` is a cell of the index, and the last three tell which entry. For a list, they are 0.
 */
export type NotePlaces = (first: number, second: number, tag: number, edge: number, stride: number) => void;

export const isWorthLookingAhead = (memory: View<number>): boolean =>
  recordAt<View<number>>(memory, 0, WORDS)[CONTROL.limit] >= MIN_HEAP_UNITS;

/** Room for the places of some rows. The caller has to store what `loadFirst` and `loadSecond` give, or those are optimised away. */
export function placeLists(rows: number) {
  const [firsts, seconds, tags, edges, strides] = [0, 1, 2, 3, 4].map(() => new Uint32Array(rows));
  const wordsAt = (memory: View<number>, word: number): View<number> => recordAt(memory, 4 * word, WORDS);
  return {
    noting:
      (row: number): NotePlaces =>
      (...places) =>
        void ([firsts[row], seconds[row], tags[row], edges[row], strides[row]] = places),
    loadFirst: (memory: View<number>, row: number): number => wordsAt(memory, firsts[row])[0],
    loadSecond(memory: View<number>, row: number): number {
      const position = likelyPosition(wordsAt(memory, firsts[row]), tags[row], edges[row]);
      return wordsAt(memory, seconds[row])[Math.imul(position, strides[row]) >>> 2];
    },
  };
}

/** Calls `use` with a `state` whose collections only note places. */
export function lookAhead(
  type: TypePlan,
  memory: View<number>,
  draft: object,
  note: NotePlaces,
  use: (state: object) => void,
): void {
  if (isCold(greatestBlockOf(type, draft))) return;
  const heap = openHeap(memory, memory as never, false);
  const backings = openAll(type, heap, draft as Record<string, Header>);
  const stop = (): never => giveUp(1);
  const wordOf = (offset: number): number => Math.floor(offset / 4) >>> 0;

  function notingOnly(plan: CollectionPlan, { header, length, offsetOf }: (typeof backings)[string]) {
    const atPositions = (first: number, second: number): never => (
      note(wordOf(offsetOf(first)), wordOf(offsetOf(second)), 0, 0, 0),
      stop()
    );
    const atPosition = (position: number): never => atPositions(position, position);
    const atEnds = (): never => atPositions(0, length());
    function atKey(key: EntryKey): never {
      const [{ homeOffset, tag }, start] = [
        searchFor(plan, memory, header, heap.salt(), key),
        header.block * UNIT_BYTES,
      ];
      note(wordOf(start + homeOffset), wordOf(start), tag, header.edge, plan.stride);
      return stop();
    }
    return {
      ...{
        memory,
        length,
        offsetOf: atPosition,
        beforeWrite: atPosition,
        grow: atEnds,
        drop: atEnds,
        resizeRange: atEnds,
      },
      ...{ find: atKey, remove: atKey, seek: stop, add: stop, clear: stop, another: stop },
    };
  }

  const state = withCollections(draft, type.actor.state, (name) => notingOnly(planNamed(type, name), backings[name]));
  withHeap({ memory, reallocate: stop }, () => givingUpAtErrors(1, () => use(state)));
}
