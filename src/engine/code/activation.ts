// Device code that runs one actor's turns, each of which commits whole or leaves no trace.

import type { Failure } from '../../compiler/front/failure.js';
import {
  assume,
  attempt,
  attemptOr,
  callUser,
  callUserInto,
  clear,
  clearDraft,
  commit,
  compileTime,
  copyToDraft,
  draftOf,
  fail,
  flatBacking,
  giveUp,
  host,
  readOnly,
  recordAt,
  unroll,
  withCollections,
} from '../../compiler/intrinsics.js';
import type { Header } from '../../schema/collections.js';
import { EXPIRY } from '../../schema/contract.js';
import { uniform } from '../../schema/random.js';
import type { View } from '../../schema/value-types.js';
import { CHANGED, noteChange, notePage, REMOVED } from '../changes/tracking.js';
import { UNIT_BYTES } from '../heap/layout.js';
import { LOOK_AHEAD_BUDGET, lookAhead, type NotePlaces } from '../heap/look-ahead.js';
import { openCollections } from '../heap/turn-collections.js';
import { handingOver, type OpenTurn } from '../js/hand-over.js';
import type { Method, Plan, TypePlan } from '../plan.js';
import { isStall, STALL } from '../stall.js';
import { STEPS_PER_POLL, STOP } from '../stop-word.js';
import { answeringFailure, type Answering } from './answers.js';
import { COUNTER, noteRemoval, type Store } from './key-table.js';
import type { Outbox } from './outbox.js';
import type { Outcome } from './outcome.js';
import type { Reporting } from './reporter.js';
import { ACTIVE, slotAt, type Key, type Slot } from './slot.js';
import { earlinessOf } from './timer-index.js';
import { turnObject } from './turn-object.js';
import { openTimers, timersObject } from './turn-timers.js';
import { openUndoLog, type UndoArea } from './undo-log.js';

/** What a turn gets from its batch. An outbox is left out if the handler does not use it. */
export interface TurnEnvironment {
  now: number;
  sends?: Outbox;
  events?: Outbox;
  /** Present in every kernel that has an interruptible method. */
  stopWord?: View<number>;
  /** Left out where no one would hear of the turn, as when it is run again later. */
  reporting?: Reporting;
  /** Whether the turn is for a sent message rather than for a call. */
  isSent?: boolean;
  /** Present if the turn's message asks for an answer. */
  answering?: Answering;
  /** Compiled wherever the handler sets a timer. */
  onSetTimer?: (name: string) => void;
  /** If present, the turn is not run, and only notes where it would first look in its collections. */
  lookAhead?: NotePlaces;
  /** If present, it takes the place of `init` and the handler. */
  instead?: (turn: OpenTurn) => void;
}

/** Code to run after a turn. Each hook is compiled into its own path, which is cheaper than testing the outcome. */
export interface TurnHooks {
  onCommit(): void;
  onFailure(failure: number): void;
}

export type Activation = ReturnType<typeof activate>;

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

/** Reads packed arguments as an ordinary object. */
export const argumentsAt = (method: Method, memory: View<number>, offset: number): object => ({
  ...draftOf(recordAt<View<object>>(memory, offset, method.args)[0], ARGUMENTS),
});

const STORED = { problem: 'The stored state cannot be changed.', remedy: 'Change `state` instead.' };
const ALL_STORED = { frozen: STORED };

/** Calls `upgrade` with the version as a constant, so that code for other versions' fields is not compiled. */
function callUpgrade(
  { handler, upgrades }: Method,
  turn: object,
  args: { fromVersion: number; old: View<number>; oldEntries: View<number> },
): void {
  const { inSlot, state, hasCollections } = upgrades!;
  const stored = readOnly(recordAt<View<Record<string, Header>>>(args.old, 0, inSlot), STORED)[0];
  const backingOf = (name: string) =>
    flatBacking(state.fields[name], args.oldEntries, stored[name].block * UNIT_BYTES, stored[name].length);
  const old = hasCollections ? withCollections(draftOf(stored, ALL_STORED), state, backingOf) : stored;
  callUser(handler, { ...turn, old }, upgrades!.version ?? args.fromVersion);
}

/** The turn of a `load`. It clears the timers, and the turn's commit then sets any expiry anew. */
function overwrite(
  { argNames, type }: Method,
  { state, load }: ReturnType<typeof openCollections>,
  timers: Slot['timers'],
  args: Record<string, unknown>,
): void {
  unroll(
    argNames.length,
    (i) => load(argNames[i], args[argNames[i]]) || copyToDraft(state, argNames[i], args[argNames[i]]),
  );
  unroll(type.timers.length, (i) => void (timers[type.timers[i]] = 0n));
}

/** Leaves out the outboxes that a method does not use. */
export const usedBy = (
  { sends, emits }: { sends: readonly boolean[]; emits: readonly boolean[] },
  { id }: Method,
  env: TurnEnvironment,
): TurnEnvironment => ({
  ...env,
  sends: sends[id] ? env.sends : undefined,
  events: emits[id] ? env.events : undefined,
});

/** Gives what an interruptible turn does at each loop iteration: now and then it stalls if the stop word says so. */
function pollingForStop({ stopWord, isSent }: TurnEnvironment): () => void {
  let steps = 0;
  return () => {
    steps = (steps + 1) & (STEPS_PER_POLL - 1);
    if (steps === 0 && host.load(stopWord!, 0) >= (isSent ? STOP.everything : STOP.calls)) giveUp(STALL.interrupted);
  };
}

const nothing = (): void => {};
const UNUSED = { post: nothing, restart: nothing, commit: nothing };

const overLimit = ({ limits }: Plan, { label }: Method): Failure => ({
  code: 'LIMIT_EXCEEDED',
  message:
    `${label} was dropped, since timers were set for a time already reached ${limits.rounds} times in a row. ` +
    'Set it for a time after `now`, or raise limits.rounds.',
});

/**
 * Brings an actor's scalars into registers for a run of turns, until `close` stores them. Each turn works on a draft of
 * those, and on the arrays in place under an undo log, so one that fails leaves no trace. With a `checkpoint`, which is an
 * earlier copy of `held`, it starts from that instead, to run turns again.
 */
export function activate(
  analysis: { plan: Plan; draws: readonly boolean[]; usesHeap: readonly boolean[] },
  type: TypePlan,
  store: Store,
  slot: number,
  givenKey: Key,
  undoArea: UndoArea,
  checkpoint?: Slot,
) {
  const key = type.hashed ? givenKey : assume(slot, 0, type.denseCount! - 1);
  const stored = slotAt(type, store.slots, slot);
  /** The slot as the turns so far have left it. */
  const held = draftOf(checkpoint ?? stored);

  function lookAheadFor(method: Method, args: object, { now, lookAhead: note }: TurnEnvironment): Outcome {
    // State in memory would have to be rolled back.
    if (!store.heap || type.undo || method.isLoad || method.upgrades) return { failure: 0, steps: 0 };
    const timers = timersObject(type, openTimers(type, held, now).draft, nothing);
    const parts = { key, timers, now, random: () => 0, remove: nothing, postMessage: nothing, postEvent: nothing };
    const callHandler = (state: object): void =>
      callUser(method.handler, turnObject(analysis.plan, type, store, { ...parts, state }), args);
    return attempt(LOOK_AHEAD_BUDGET, () => lookAhead(type, store.heap!, draftOf(held.state), note!, callHandler));
  }

  /** Runs one turn. With no `replies`, what the handler returns is ignored. */
  function turn(
    method: Method,
    args: object,
    env: TurnEnvironment,
    replies: View<unknown> | undefined,
    row: number,
    then?: TurnHooks,
  ): Outcome {
    if (env.lookAhead) return lookAheadFor(method, args, env);
    const { sends, events, answering } = env;
    const atMs = method.isTimer ? (args as { atMs: number }).atMs : 0;
    // An earlier turn of its batch may have changed the timer.
    if (method.isTimer && held.timers[method.name] !== earlinessOf(atMs)) return { failure: 0, steps: 0 };
    const now = method.isTimer && atMs > env.now ? atMs : env.now;
    const { readonly } = method.message;
    const undo = openUndoLog(type, store.slots, slot * type.slotBytes, undoArea, readonly);
    const notingPages = (offset: number): void => {
      undo.beforeWrite!(offset);
      notePage(type, held, offset - slot * type.slotBytes);
    };
    const beforeWrite = type.tracking?.pages && type.undo && !readonly ? notingPages : undo.beforeWrite;
    const draft = draftOf(held.state, { beforeWrite });
    const opened = { slot, committed: held.state, draft, usesHeap: analysis.usesHeap[method.id] };
    const collections = openCollections(type, store.heap, opened, undoArea, readonly);
    const { state, backings, including } = collections;
    const [sent, emitted] = [sends?.open(row) ?? UNUSED, events?.open(row) ?? UNUSED];
    const timers = openTimers(type, held, now, env.onSetTimer);
    let drawn = 0n;
    let removed = false;
    const random = (): number => {
      const draws = BigInt.asUintN(64, store.draws[slot] + drawn);
      drawn = BigInt.asUintN(64, drawn + 1n);
      return uniform(type.seed, key, draws);
    };

    function runAndCommit(): void {
      const remove = (): void => void (removed = true);
      const parts = {
        ...{ key, state, now, random, remove, postMessage: sent.post, postEvent: emitted.post },
        timers: timersObject(type, timers.draft, timers.set),
      };
      if (method.isTimer) {
        // An expiry adds nothing to a chain, and its actor would otherwise stay for ever.
        if (method.name !== EXPIRY && store.counters[COUNTER.dropsTimers])
          fail(compileTime(overLimit, analysis.plan, method));
        timers.draft[method.name] = 0n;
      }
      // A readonly message creates no actor, so the `init` that it sees must have no effect.
      const forInit = readonly ? { ...parts, remove: nothing, postMessage: nothing, postEvent: nothing } : parts;
      if (method.init && !env.instead && !held.life)
        callUser(method.init, turnObject(analysis.plan, type, store, forInit));
      const forHandler = readonly
        ? { ...parts, state: draftOf(state, READONLY), timers: timersObject(type, timers.draft), remove: undefined }
        : parts;
      const given = turnObject(analysis.plan, type, store, forHandler);
      if (env.instead) env.instead({ ...parts, timers, backings, including });
      else if (replies) callUserInto(replies, row, method.handler, given, args);
      else if (answering?.replies) callUserInto(answering.replies, 0, method.handler, given, args);
      else if (method.isLoad) overwrite(method, collections, timers.draft, args as never);
      else if (method.upgrades) callUpgrade(method, given, args as never);
      else callUser(method.handler, given, args);

      answering?.postReply(sent.post);

      // Nothing fails from here on.
      sent.commit();
      emitted.commit();
      if (type.tracking && !readonly) noteChange(type, store, slot, held, removed ? CHANGED | REMOVED : CHANGED);
      if (readonly) {
        undo.rollBack();
        collections.rollBack();
      } else if (removed) {
        collections.release();
        clearDraft(held.state);
        if (type.timers.length > 0) clearDraft(held.timers);
        held.life = 0;
        noteRemoval(store);
        if (analysis.draws[type.id]) store.draws[slot] = 0n;
      } else {
        commit(held.state, draft);
        collections.commit();
        timers.commit(store, slot);
        held.life = ACTIVE;
        if (drawn !== 0n) store.draws[slot] = BigInt.asUintN(64, store.draws[slot] + drawn);
      }
      collections.close();
      then?.onCommit();
    }

    function rollBack(failure: number): void {
      undo.rollBack();
      collections.rollBack();
      if (!isStall(failure)) collections.close();
      if (replies) clear(replies, row);
      if (method.isTimer && !isStall(failure)) {
        held.timers[method.name] = 0n;
        if (type.tracking) noteChange(type, store, slot, held, CHANGED);
      }
      then?.onFailure(failure);
    }

    const reports = env.reporting?.(method, row);
    // An answer has only the failure's code.
    const reporter = answering?.postError ? { line: reports?.line } : reports;

    function run(): Outcome {
      const body = (): void => collections.run(runAndCommit);
      if (!method.isInterruptible || !env.stopWord) return attemptOr(method.budget, body, rollBack, reporter);
      const outcome = attempt(method.budget, body, pollingForStop(env), reporter);
      if (outcome.failure !== 0) rollBack(outcome.failure);
      return outcome;
    }

    const outcome = answering?.postError ? answeringFailure(run, sent, answering) : run();
    if (reports?.takeBack && isStall(outcome.failure)) reports.takeBack();
    return outcome;
  }

  const close = (): void => commit(stored, held);
  return { held, turn: analysis.plan.runsInV8 ? handingOver(analysis, { store, slot, held }, turn) : turn, close };
}
