// The kernel that fires timers on one lane, a millisecond at a time, each with all the rounds that it causes. It leaves
// to the host a millisecond that has many timers, and a long stretch whose order no one could tell.

import { assume, commit, draftOf, recordAt, unroll, type Group } from '../../compiler/intrinsics.js';
import { BYTES, Routine, WORDS } from '../../device/routine.js';
import { bool, f64, struct, u32, type Value, type Values } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import type { Analysis } from '../analysis.js';
import { openRounds, serialParameters, STATUS, type LaneLimits, type SerialTargets } from '../code/delivery.js';
import { COUNTER, type Store } from '../code/key-table.js';
import { copyRecord } from '../code/row-source.js';
import { keyAt } from '../code/slot.js';
import { earlinessIn, earlinessOf, timeOf, visitOfSlots, walkFromRoot, type OnDue } from '../code/timer-index.js';
import type { TypePlan } from '../plan.js';
import { isAfter, writeTimer, type TimerOrder } from './order.js';

/** What the kernel tells the host. It is kept between launches, for `chain`. */
export const PROGRESS = struct({
  /** The time reached. */
  nowMs: f64,
  /** With `LEFT.timers`, the first and last millisecond of those. */
  fromMs: f64,
  toMs: f64,
  /** See `LEFT`. */
  left: u32,
  /** How many times in a row timers have been set for a time already reached. */
  chain: u32,
  /** The batches that it began, and the rounds and sends of all but the last. */
  batches: u32,
  rounds: u32,
  sends: u32,
});
export type Progress = Value<typeof PROGRESS>;

/** What the kernel has left for many lanes to do. */
export const LEFT = {
  nothing: 0,
  /** To fire a batch, or a stretch of milliseconds. */
  timers: 1,
  /** To update the timer index, in which many bounds are too early. */
  index: 2,
};

/** The most timers that one lane sorts, however large a round it runs. */
const MAX_SORTED = 2048;
/** The gaps of its Shell sort. */
const GAPS = [701, 301, 132, 57, 23, 10, 4, 1];
/** About how many turns a walk of the index is worth. */
const WORK_PER_WALK = 16;
/** A stretch is sorted by a time of 32 bits. */
const MAX_STRETCH_MS = 2 ** 32 - 1;

const LAUNCH = {
  progress: BYTES,
  undo: BYTES,
  nowMs: f64,
  untilMs: f64,
  /** Set unless it goes on with timers that the last launch left overdue. */
  isFresh: bool,
  /** The next times among the actors in host memory: of all types, and of those that are not quiet. */
  coldMs: f64,
  coldLoudMs: f64,
};
type Launch = SerialTargets & Values<typeof LAUNCH>;

/** Whether a type's timers neither send nor set timers. Those of many milliseconds can then fire as one batch. */
export const isQuiet = ({ plan, sends, setsTimers }: Analysis, type: TypePlan): boolean =>
  !plan.methods.some((method, id) => method?.type === type && method.isTimer && (sends[id] || setsTimers[id]));

export function serialTimersRoutine(analysis: Analysis, order: TimerOrder, laneLimits: LaneLimits): Routine {
  const { types } = order;
  const [{ limits }, { stride }] = [analysis.plan, analysis.messages];
  const quiet = types.map((type) => isQuiet(analysis, type));
  const hasQuiet = quiet.includes(true);
  const few = Math.min(laneLimits.smallRound, MAX_SORTED);
  // A timer's turn puts off its actor's expiry, which must not then fall within the same stretch.
  const expiries = types.map(({ actor }) => (actor.timers?.length ? (actor.ttlMs ?? Infinity) : Infinity));
  const longestMs = Math.min(MAX_STRETCH_MS, Math.min(...expiries) - 1);

  function serve(launch: Launch): void {
    const { stores, roundBuffers: buffers, untilMs } = launch;
    const { env, state, usage, drain, close } = openRounds(analysis, launch, launch.nowMs);
    const stored = recordAt<Progress>(launch.progress, 0, PROGRESS);
    const progress = draftOf(stored);
    const eachType = (use: (store: Store, position: number) => void): void =>
      unroll(types.length, (position) => use(stores[types[position].id], position));
    const recordOf = (place: number): View<number> => recordAt(buffers.messages, place * stride, WORDS);
    const room = Math.min(few, buffers.messageCapacity);

    /** The earliest time that a counter has, over all types or over those that are not quiet. */
    function earliestMs(counter: number, isLoudOnly: boolean): number {
      let most = 0n;
      eachType((store, position) => {
        const earliness = isLoudOnly && quiet[position] ? 0n : earlinessIn(store, counter)[0];
        if (earliness > most) most = earliness;
      });
      return timeOf(most);
    }

    function forgetOverdue(): void {
      eachType((store) => void (earlinessIn(store, COUNTER.overdueTimer)[0] = 0n));
    }

    /** Writes the timers of one millisecond as a round, as far as there is room, and gives their number. */
    function collect(atMs: number): number {
      const due = earlinessOf(atMs);
      let count = 0;
      eachType((store, position) => {
        const type = types[position];
        const onDue: OnDue = (slot, timer, earliness) => {
          const place = { memory: buffers.messages, offset: count * stride };
          const message = order.messages[position][timer];
          if (count < room) writeTimer(analysis, message, place, keyAt(type, store.slots, slot), earliness);
          count = (count + 1) >>> 0;
        };
        // Once there are too many, the rest of the walk only has to leave the bounds due.
        const visit = visitOfSlots(type, store, due, onDue);
        walkFromRoot(type, store, due, (node) => (count > room ? due : visit(node)));
      });
      return count;
    }

    function sort(count: number): void {
      const spare = 2 * buffers.messageCapacity;
      const move = (to: number, from: number): void =>
        copyRecord(order.recordBytes, buffers.messages, to * stride, buffers.messages, from * stride);
      for (let pass = 0; pass < GAPS.length; pass++) {
        const gap = GAPS[pass];
        for (let next = gap; next < count; next++) {
          let hole = assume(next, 0, MAX_SORTED);
          move(spare, hole);
          for (; hole >= gap && isAfter(order, recordOf(hole - gap), recordOf(spare), order.bits.length);) {
            move(hole, hole - gap);
            hole = assume(hole - gap, 0, MAX_SORTED);
          }
          move(hole, spare);
        }
      }
    }

    /**
     * Moves time on to a batch, and gives whether the batch is past the limit. The chain grows each time that firing
     * reaches the earliest timer that was set overdue since it last grew. So many timers that catch up side by side count once.
     */
    function beginBatch(atMs: number): boolean {
      const isLater = atMs > progress.nowMs;
      const isLink = !isLater && earliestMs(COUNTER.overdueTimer, false) <= atMs;
      if (isLater) [progress.nowMs, progress.chain] = [atMs, 0];
      if (isLink && progress.chain <= limits.rounds) progress.chain = (progress.chain + 1) >>> 0;
      if (isLater || isLink) forgetOverdue();
      const isDropped = isLink && progress.chain > limits.rounds;
      eachType((store) => void (store.counters[COUNTER.dropsTimers] = Number(isDropped)));
      progress.batches = (progress.batches + 1) >>> 0;
      return isDropped;
    }

    /** The last millisecond that can fire as one batch with `atMs`. */
    function stretchEndOf(atMs: number): number {
      if (!hasQuiet || earliestMs(COUNTER.overdueTimer, false) < Infinity) return atMs;
      const loudMs = Math.min(earliestMs(COUNTER.nextTimer, true), launch.coldLoudMs);
      return Math.max(atMs, Math.min(untilMs, loudMs - 1, atMs + longestMs));
    }

    function fire(): number {
      for (let [fired, misses] = [0, 0]; usage.work < laneLimits.allowance; usage.work += WORK_PER_WALK) {
        const atMs = Math.min(earliestMs(COUNTER.nextTimer, false), launch.coldMs);
        if (atMs > untilMs) break;
        const count = collect(atMs);
        const isForMany = count > room || atMs === launch.coldMs;
        if (count === 0 && !isForMany) {
          if (++misses > fired + few) return LEFT.index;
          continue;
        }
        const isDropped = beginBatch(atMs);
        const toMs = isDropped || (fired < few && !isForMany) ? atMs : stretchEndOf(atMs);
        if (isForMany || toMs > atMs) {
          [progress.fromMs, progress.toMs] = [atMs, toMs];
          return LEFT.timers;
        }
        if (count > 1) sort(count);
        progress.rounds = (progress.rounds + state.rounds) >>> 0;
        progress.sends = (progress.sends + state.sends) >>> 0;
        Object.assign(state, { side: 0, cursor: 0, count, rounds: 0, sends: 0 });
        env.now = progress.nowMs;
        drain({ memory: launch.undo, offset: 0 }, laneLimits);
        if (state.status !== STATUS.done) break;
        fired += count;
      }
      return LEFT.nothing;
    }

    Object.assign(progress, { nowMs: launch.nowMs, batches: 0, rounds: 0, sends: 0 });
    if (launch.isFresh) {
      progress.chain = 0;
      forgetOverdue();
    }
    progress.left = fire();
    commit(stored, progress);
    close();
  }

  const parameters = { ...serialParameters(analysis), ...LAUNCH };
  const body = (group: Group, launch: Launch): void => group.each(() => serve(launch));
  return new Routine({ parameters, groupSize: 1, body }, analysis.captures);
}
