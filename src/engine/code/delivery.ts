// Device code that runs a batch's rounds of sent messages on one lane. Since they run in order, each new message is
// simply appended to the next round. So a small round costs no sort, launch or barrier.

import { commit, compileTime, draftOf, giveUp, recordAt, type Group } from '../../compiler/intrinsics.js';
import { BYTES, Routine, WORDS } from '../../device/routine.js';
import { f64, struct, u32, type Value, type Values } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import type { RecordFormat, Analysis } from '../analysis.js';
import { DEAD_LETTER_BYTES } from '../dead-letters.js';
import { isStall, STALL } from '../stall.js';
import { activate, type TurnEnvironment } from './activation.js';
import { NO_SLOT, slotOf, storesShapeOf, type Stores } from './key-table.js';
import { tagOf, writeRecord, type Outbox } from './outbox.js';
import { MAX_RECORDS } from './outbox-buffer.js';
import { reportParameters, reportingTo, type ReportTargets } from './reporter.js';
import { messageSource } from './row-source.js';
import type { UndoArea } from './undo-log.js';

/** How far a batch's rounds have got. It is all zeros between batches. */
const ROUND_STATE = struct({
  /** Why the device stopped: a `STATUS` or a stall. */
  status: u32,
  /** How many events are waiting for the host. */
  events: u32,
  failure: u32,
  /** Which half of the message buffer holds this round, the position of its next message, and its size. */
  side: u32,
  cursor: u32,
  count: u32,
  /** How many messages are in the other half, for the next round. */
  posted: u32,
  /** The rounds begun so far, and the messages in them. */
  rounds: u32,
  sends: u32,
  /** How many messages were sent that were too far past the limit to be written. */
  dropped: u32,
});
export type RoundState = Value<typeof ROUND_STATE>;
export const ROUND_STATE_FIELDS = Object.keys(ROUND_STATE.fields) as (keyof RoundState)[];

export const STATUS = {
  done: 0,
  /** The next round is too large for one lane, or would pass a limit. */
  betweenRounds: 1,
  outOfAllowance: 2,
  /** The message at the cursor failed. */
  failed: 3,
};

/**
 * The most messages that a batch writes: those within its limit, and as many more as are kept as dead letters. One that
 * asks for an answer has to get it, so where there are such, all are written.
 */
export const mostMessagesOf = ({ plan, messages, hasAnswers }: Analysis): number =>
  plan.limits.sends + (hasAnswers ? MAX_RECORDS : Math.ceil(DEAD_LETTER_BYTES / messages.stride));

/** The memory that rounds use. `messages` has two halves, then one spare place to which unwanted messages are written. */
const ROUND_BUFFERS = { roundState: BYTES, messages: BYTES, messageCapacity: u32, events: BYTES, eventCapacity: u32 };

/** What every kernel that runs turns in order on one lane takes: those of single calls, and of small rounds. */
export interface SerialTargets extends ReportTargets {
  stores: Stores;
  roundBuffers: Values<typeof ROUND_BUFFERS>;
  stopWord?: View<number>;
}

export const serialParameters = ({ plan, isInterruptible, logs }: Analysis): object => ({
  stores: storesShapeOf(plan.types),
  roundBuffers: struct(ROUND_BUFFERS),
  ...reportParameters(logs.includes(true)),
  ...(isInterruptible && { stopWord: WORDS }),
});

export interface LaneLimits {
  /** The largest round that one lane runs. */
  readonly smallRound: number;
  /** The work, in turns and loop iterations, after which the lane returns to the host. */
  readonly allowance: number;
}

/** The environment of turns that neither send nor emit. `firstRow` is given for rows that run side by side. */
export const plainEnvironment = (
  analysis: Analysis,
  targets: ReportTargets & Pick<SerialTargets, 'stopWord'>,
  now: number,
  firstRow?: number,
): TurnEnvironment => ({ now, stopWord: targets.stopWord, reporting: reportingTo(analysis, targets, firstRow) });

export function openRounds(analysis: Analysis, targets: SerialTargets, now: number) {
  const { stores, roundBuffers: buffers } = targets;
  const { limits } = analysis.plan;
  const stored = recordAt<RoundState>(buffers.roundState, 0, ROUND_STATE);
  const state = draftOf(stored);

  const outbox = (
    format: RecordFormat,
    records: View<number>,
    field: 'posted' | 'events',
    placeFor: (count: number) => number,
  ): Outbox => ({
    open() {
      let [count, dropped] = [state[field], 0];
      return {
        post(recordType, contents) {
          const wanted = field === 'events' || count < compileTime(mostMessagesOf, analysis) - state.sends;
          const place = wanted ? placeFor(count) : 2 * buffers.messageCapacity;
          if (wanted) count = (count + 1) >>> 0;
          else dropped = (dropped + 1) >>> 0;
          const tag = compileTime(tagOf, format.recordTypes, recordType);
          writeRecord(records, place * format.stride, tag, recordType, contents);
        },
        restart: () => void ([count, dropped] = [state[field], 0]),
        commit() {
          state[field] = count;
          if (dropped > 0) state.dropped = (state.dropped + dropped) >>> 0;
        },
      };
    },
  });

  const env: TurnEnvironment = {
    ...plainEnvironment(analysis, targets, now),
    sends: outbox(analysis.messages, buffers.messages, 'posted', (count) => {
      if (count >= buffers.messageCapacity) giveUp(STALL.messagesFull);
      return (state.side ? 0 : buffers.messageCapacity) + count;
    }),
    events: outbox(analysis.events, buffers.events, 'events', (count) => {
      if (count >= buffers.eventCapacity) giveUp(STALL.eventsFull);
      return count;
    }),
  };

  /** The turns and loop iterations so far. */
  const usage = { work: 0 };

  function runRounds(undoArea: UndoArea, laneLimits: LaneLimits): number {
    const source = compileTime(messageSource, analysis);
    for (; ; usage.work++) {
      if (state.cursor === state.count) {
        const { posted } = state;
        if (posted === 0) return STATUS.done;
        // A shard's messages go through the host, which routes those for other shards.
        if (analysis.plan.received) return STATUS.betweenRounds;
        if (posted > laneLimits.smallRound || posted > limits.sends - state.sends || state.rounds >= limits.rounds)
          return STATUS.betweenRounds;
        Object.assign(state, {
          side: state.side ? 0 : 1,
          cursor: 0,
          count: posted,
          posted: 0,
          rounds: state.rounds + 1,
          sends: state.sends + posted,
        });
      }
      if (usage.work >= laneLimits.allowance) return STATUS.outOfAllowance;
      const message = source.messageAt(buffers.messages, (state.side ? buffers.messageCapacity : 0) + state.cursor);
      let failure = STALL.noSlot;
      message.withType((type) => {
        const key = message.keyFor(type);
        const slot = slotOf(type, stores[type.id], key);
        if (slot === NO_SLOT) return;
        const actor = activate(analysis, type, stores[type.id], slot, key, undoArea);
        const outcome = message.run(type, actor, env);
        actor.close();
        failure = outcome.failure;
        usage.work += outcome.steps;
      });
      state.failure = failure;
      if (failure !== 0) return isStall(failure) ? failure : STATUS.failed;
      state.cursor++;
    }
  }

  return {
    env,
    state,
    usage,
    /** Runs rounds until none is left or the host is needed, and puts the reason in the round state. */
    drain(undoArea: UndoArea, laneLimits: LaneLimits): void {
      state.status = analysis.messages.recordTypes.length > 0 ? runRounds(undoArea, laneLimits) : STATUS.done;
    },
    close: (): void => commit(stored, state),
  };
}

/** The kernel that only runs rounds, for when the host resumes them. */
export function drainRoutine(analysis: Analysis, laneLimits: LaneLimits): Routine {
  function body(group: Group, launch: SerialTargets & { undo: View<number>; now: number }): void {
    group.each(() => {
      const { drain, close } = openRounds(analysis, launch, launch.now);
      drain({ memory: launch.undo, offset: 0 }, laneLimits);
      close();
    });
  }
  const parameters = { ...serialParameters(analysis), undo: BYTES, now: f64 };
  return new Routine({ parameters, groupSize: 1, runsAlone: true, body }, analysis.captures);
}
