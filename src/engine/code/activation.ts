import {
  assume,
  attempt,
  callUser,
  callUserInto,
  clear,
  commit,
  draftOf,
  recordAt,
} from '../../compiler/intrinsics.js';
import { uniform } from '../../schema/random.js';
import type { View } from '../../schema/value-types.js';
import type { Method } from '../plan.js';
import type { Key, Store } from './key-table.js';
import { openUndoLog, type UndoArea } from './undo-log.js';

export interface Slot {
  life: number;
  state: object;
}

const READONLY = {
  frozen: {
    problem: 'This changes state in a message that is declared readonly.',
    remedy: 'Work on a local copy, or take `readonly` off the message.',
  },
};

export const ARGUMENTS = {
  frozenArrays: {
    problem: "An array in a message's arguments cannot be changed.",
    remedy: 'Copy it first, as in new Float32Array(values).',
  },
};

/**
 * Brings an actor's scalars into registers for a run of turns of one method, until `close` stores them. Each turn works
 * on a draft of those, and on the arrays in place under an undo log, so one that fails leaves no trace.
 */
export function activate(method: Method, store: Store, slot: number, givenKey: Key, now: number, undoArea: UndoArea) {
  const { type, message } = method;
  const key = type.hashed ? givenKey : assume(slot, 0, type.actor.key.count! - 1);
  const offset = slot * type.slotBytes;
  const stored = recordAt<Slot>(store.slots, offset, type.slot);
  const held = draftOf(stored);

  return {
    turn(args: object, replies: View<unknown> | undefined, row: number): { failure: number; steps: number } {
      const undo = openUndoLog(type, store.slots, offset, undoArea, message.readonly);
      const state = draftOf(held.state, { beforeWrite: undo.beforeWrite });
      let drawn = 0n;
      const random = (): number => {
        const draws = BigInt.asUintN(64, store.draws[slot] + drawn);
        drawn = BigInt.asUintN(64, drawn + 1n);
        return uniform(type.seed, key, draws);
      };

      const outcome = attempt(method.budget, () => {
        if (method.init && !held.life) callUser(method.init, { key, state, now, random });
        const turn = { key, state: message.readonly ? draftOf(state, READONLY) : state, now, random };
        if (replies) callUserInto(replies, row, method.handler, turn, args);
        else callUser(method.handler, turn, args);
      });

      if (message.readonly || outcome.failure !== 0) {
        undo.rollBack();
      } else {
        commit(held.state, state);
        held.life = 2;
        if (drawn !== 0n) store.draws[slot] = BigInt.asUintN(64, store.draws[slot] + drawn);
      }
      if (replies && outcome.failure !== 0) clear(replies, row);
      return outcome;
    },
    close: (): void => commit(stored, held),
  };
}
