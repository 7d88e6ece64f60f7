import { draftOf, recordAt } from '../../compiler/intrinsics.js';
import { pointerTo } from '../../device/routine.js';
import { structShape, type StructShape } from '../../schema/shape.js';
import { i32 } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import { ARGS_OFFSET, KEY_OFFSET } from '../call-record.js';
import type { Method, Plan, TypePlan } from '../plan.js';
import { activate, ARGUMENTS } from './activation.js';
import { STORE, type Key, type Store } from './key-table.js';
import type { UndoArea } from './undo-log.js';

/** By the id of their type. */
export type Stores = Record<number, Store>;

export const storesShapeOf = ({ types }: Plan): StructShape =>
  structShape(Object.fromEntries(types.map(({ id }) => [id, STORE])), 'stores');

const WORDS = pointerTo(i32);

/** The call record at a byte of some memory. */
export function callAt(memory: View<number>, offset: number) {
  const keyFor = (type: TypePlan): Key => recordAt<View<Key>>(memory, offset + KEY_OFFSET, type.key)[0];
  return {
    words: recordAt<View<number>>(memory, offset, WORDS),
    keyFor,
    /** Runs its turn, and leaves the reply in the record. */
    run(method: Method, stores: Stores, slot: number, now: number, undoArea: UndoArea) {
      const { type, message, reply } = method;
      const actor = activate(method, stores[type.id], slot, keyFor(type), now, undoArea);
      const args = draftOf(recordAt<object>(memory, offset + ARGS_OFFSET, message.args), ARGUMENTS);
      const outcome = actor.turn(
        { ...args },
        reply && recordAt<View<unknown>>(memory, offset + method.replyOffset, reply),
        0,
      );
      actor.close();
      return outcome;
    },
  };
}
