import {
  assume,
  attemptOr,
  callUser,
  callUserInto,
  clear,
  clearDraft,
  commit,
  draftOf,
  readOnly,
  recordAt,
} from '../../compiler/intrinsics.js';
import { uniform } from '../../schema/random.js';
import type { View } from '../../schema/value-types.js';
import { CHANGED, noteChange, notePage, REMOVED } from '../changes/tracking.js';
import type { Method, TypePlan } from '../plan.js';
import type { Analysis } from '../analysis.js';
import { noteRemoval, type Store } from './key-table.js';
import type { Outbox } from './outbox.js';
import { ACTIVE, slotAt, type Key, type Slot } from './slot.js';
import { turnObject } from './turn-object.js';
import { openUndoLog, type UndoArea } from './undo-log.js';

/** What a turn has from its batch. An outbox is left out where no handler uses it. */
export interface TurnEnvironment {
  now: number;
  sends?: Outbox;
  events?: Outbox;
}

/** `failure` is 0, a failure's number or a stall. `steps` counts loop iterations. */
export interface Outcome {
  failure: number;
  steps: number;
}

/** What to do after a turn. Each is compiled into the path that calls it, which is cheaper than testing the outcome. */
export interface TurnHooks {
  onCommit(): void;
  onFailure(failure: number): void;
}

export interface Activation {
  /** The slot as the turns so far have left it. */
  readonly held: Slot;
  /** With no `replies`, what the handler returns is ignored. */
  turn(
    method: Method,
    args: object,
    env: TurnEnvironment,
    replies: View<unknown> | undefined,
    row: number,
    then?: TurnHooks,
  ): Outcome;
  close(): void;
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

/** Packed arguments, as an ordinary object. */
export const argumentsAt = (method: Method, memory: View<number>, offset: number): object => ({
  ...draftOf(recordAt<View<object>>(memory, offset, method.args)[0], ARGUMENTS),
});

const STORED = { problem: 'The stored state cannot be changed.', remedy: 'Change `state` instead.' };

/** The version is a constant, so that code for other versions, whose fields `old` lacks, is not compiled. */
function callUpgrade(
  { handler, upgrades }: Method,
  turn: object,
  args: { fromVersion: number; old: View<number> },
): void {
  const old = readOnly(recordAt<View<object>>(args.old, 0, upgrades!.state), STORED)[0];
  callUser(handler, { ...turn, old }, upgrades!.version ?? args.fromVersion);
}

/** Leaves out the outboxes that a method has no use for. */
export const usedBy = (
  analysis: Analysis,
  { id }: Method,
  { now, sends, events }: TurnEnvironment,
): TurnEnvironment => ({
  now,
  sends: analysis.sends[id] ? sends : undefined,
  events: analysis.emits[id] ? events : undefined,
});

const nothing = (): void => {};
const UNUSED = { post: nothing, commit: nothing };

/**
 * Brings an actor's scalars into registers for a run of turns, until `close` stores them. Each turn works on a draft of
 * those, and on the arrays in place under an undo log, so one that fails leaves no trace. With a `checkpoint`, which is an
 * earlier copy of `held`, it starts from that instead, to run turns again.
 */
export function activate(
  analysis: Pick<Analysis, 'plan' | 'draws'>,
  type: TypePlan,
  store: Store,
  slot: number,
  givenKey: Key,
  undoArea: UndoArea,
  checkpoint?: Slot,
): Activation {
  const key = type.hashed ? givenKey : assume(slot, 0, type.denseCount! - 1);
  const stored = slotAt(type, store.slots, slot);
  const held = draftOf(checkpoint ?? stored);

  function turn(
    method: Method,
    args: object,
    { now, sends, events }: TurnEnvironment,
    replies: View<unknown> | undefined,
    row: number,
    then?: TurnHooks,
  ): Outcome {
    const { readonly } = method.message;
    const undo = openUndoLog(type, store.slots, slot * type.slotBytes, undoArea, readonly);
    const notingPages = (offset: number): void => {
      undo.beforeWrite!(offset);
      notePage(type, held, offset - slot * type.slotBytes);
    };
    const beforeWrite = type.tracking?.pages && type.undo && !readonly ? notingPages : undo.beforeWrite;
    const state = draftOf(held.state, { beforeWrite });
    const [sent, emitted] = [sends?.open(row) ?? UNUSED, events?.open(row) ?? UNUSED];
    let drawn = 0n;
    let removed = false;
    const random = (): number => {
      const draws = BigInt.asUintN(64, store.draws[slot] + drawn);
      drawn = BigInt.asUintN(64, drawn + 1n);
      return uniform(type.seed, key, draws);
    };

    function runAndCommit(): void {
      const parts = {
        key,
        state,
        now,
        random,
        remove: () => void (removed = true),
        postMessage: sent.post,
        postEvent: emitted.post,
      };
      // A readonly message creates no actor, so the `init` that it sees must have no effect.
      const forInit = readonly ? { ...parts, remove: nothing, postMessage: nothing, postEvent: nothing } : parts;
      if (method.init && !held.life) callUser(method.init, turnObject(analysis.plan, type, store, forInit));
      const given = turnObject(
        analysis.plan,
        type,
        store,
        readonly ? { ...parts, state: draftOf(state, READONLY), remove: undefined } : parts,
      );
      if (replies) callUserInto(replies, row, method.handler, given, args);
      else if (method.upgrades) callUpgrade(method, given, args as never);
      else callUser(method.handler, given, args);

      // Nothing fails from here on.
      sent.commit();
      emitted.commit();
      if (type.tracking && !readonly) noteChange(type, store, slot, held, removed ? CHANGED | REMOVED : CHANGED);
      if (readonly) {
        undo.rollBack();
      } else if (removed) {
        clearDraft(held.state);
        held.life = 0;
        noteRemoval(store);
        if (analysis.draws[type.id]) store.draws[slot] = 0n;
      } else {
        commit(held.state, state);
        held.life = ACTIVE;
        if (drawn !== 0n) store.draws[slot] = BigInt.asUintN(64, store.draws[slot] + drawn);
      }
      then?.onCommit();
    }

    return attemptOr(method.budget, runAndCommit, (failure) => {
      undo.rollBack();
      if (replies) clear(replies, row);
      then?.onFailure(failure);
    });
  }

  return { held, turn, close: () => commit(stored, held) };
}
