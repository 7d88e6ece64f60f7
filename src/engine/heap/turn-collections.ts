// Device code that gives a turn or a query the collections of one actor.

import { compileTime, objectOf, recordAt, unroll, withCollections, withHeap } from '../../compiler/intrinsics.js';
import { LONG_WORDS } from '../../device/routine.js';
import type { Header } from '../../schema/collections.js';
import type { View } from '../../schema/value-types.js';
import type { UndoArea } from '../code/undo-log.js';
import type { TypePlan } from '../plan.js';
import { layoutFor } from './block.js';
import { openKeyed } from './keyed.js';
import type { CollectionPlan } from './layout.js';
import { openList } from './list.js';
import { openHeap, type TurnHeap } from './turn-heap.js';

type Headers = Record<string, Header>;
type Backings = Record<string, ReturnType<typeof openList | typeof openKeyed>>;

export const planNamed = ({ collections, collectionNames }: TypePlan, name: string): CollectionPlan =>
  collections[compileTime(positionIn, collectionNames, name)];

export const openAll = (type: TypePlan, heap: TurnHeap, headers: Headers): Backings =>
  objectOf(type.collectionNames, (name) => {
    const plan = planNamed(type, name);
    return plan.isKeyed ? openKeyed(plan, heap, headers[name]) : openList(plan, heap, headers[name]);
  }) as Backings;

const positionIn = (names: readonly string[], name: string): number => names.indexOf(name);

/** The `state` that a query sees, given a frozen draft of a slot's. */
export function readOnlyState(type: TypePlan, memory: View<number> | undefined, draft: object): object {
  if (!memory) return draft;
  const backings = openAll(type, openHeap(memory, memory as never, false), draft as Headers);
  return withCollections(draft, type.actor.state, (name) => backings[name]);
}

/** It is cold if any of the actor's blocks is. */
export function greatestBlockOf({ collections }: TypePlan, state: object): number {
  let block = 0;
  unroll(collections.length, (i) => void (block = Math.max(block, (state as Headers)[collections[i].name].block)));
  return block;
}

const nothing = (): void => {};

/** One turn's view of an actor. */
interface TurnState {
  readonly slot: number;
  /** The state as the turns before this one have left it, and this turn's draft of that. */
  readonly committed: object;
  readonly draft: object;
  /** Whether the turn needs the actor's blocks on the device. */
  readonly usesHeap: boolean;
}

export function openCollections(
  type: TypePlan,
  memory: View<number> | undefined,
  { slot, committed, draft, usesHeap }: TurnState,
  area: UndoArea,
  alwaysUndoes: boolean,
) {
  if (!memory) return { state: draft, run: (body: () => void) => body(), ...NO_COLLECTIONS };
  const log = recordAt<View<bigint>>(area.memory, area.offset + type.heapLogOffset, LONG_WORDS);
  const heap = openHeap(memory, log, alwaysUndoes, slot);
  const backings = openAll(type, heap, committed as Headers);
  const { collections } = type;
  return {
    backings,
    /** The `state` that the handler sees. */
    state: withCollections(draft, type.actor.state, (name) => backings[name]),
    /** Runs the user's code, whose temporary arrays can then grow on the heap. */
    run(body: () => void): void {
      if (usesHeap) heap.requireOnDevice(greatestBlockOf(type, committed));
      withHeap(heap, body);
    },
    /** Gives a field a block that the host has filled, if it is a collection. */
    load(name: string, header: unknown): boolean {
      if (compileTime(positionIn, type.collectionNames, name) < 0) return false;
      backings[name].load(header as Header);
      return true;
    },
    commit: (): void => unroll(collections.length, (i) => backings[collections[i].name].commit()),
    /** For a turn that removes its actor. */
    release: (): void =>
      unroll(collections.length, (i) =>
        heap.noteResize(layoutFor(collections[i], (committed as Headers)[collections[i].name]).units, 0),
      ),
    including: heap.including,
    rollBack: heap.rollBack,
    /** For any turn that has not stalled. */
    close: heap.close,
  };
}

const NO_COLLECTIONS = {
  backings: {},
  load: (): boolean => false,
  commit: nothing,
  release: nothing,
  including: <T>(run: () => T): T => run(),
  rollBack: nothing,
  close: nothing,
};
