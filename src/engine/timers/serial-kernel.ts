// The kernel that fires timers on one lane, a batch at a time, each with all the rounds that it causes. A batch is one
// millisecond, or a stretch of them that no one could tell from one at a time. It leaves a large batch to the host.
// Where batches cannot add timers, one walk of the index lists those of many batches.

import { assume, commit, draftOf, recordAt, unroll, type Group } from '../../compiler/intrinsics.js';
import { BYTES, Routine, WORDS } from '../../device/routine.js';
import { bool, f64, struct, u32, type Value, type Values } from '../../schema/types.js';
import type { Analysis } from '../analysis.js';
import { openRounds, serialParameters, STATUS, type LaneLimits, type SerialTargets } from '../code/delivery.js';
import { COUNTER, type Store } from '../code/key-table.js';
import { MAX_RECORDS } from '../code/outbox-buffer.js';
import { keyAt } from '../code/slot.js';
import { earlinessIn, earlinessOf, timeOf, visitOfSlots, walkFromRoot, type OnDue } from '../code/timer-index.js';
import type { Method, TypePlan } from '../plan.js';
import { timeIn, writeTimer, type TimerOrder } from './order.js';
import { MAX_SORTED, sortOnOneLane } from './serial-sort.js';
import { nodeLists, touchDue } from './touch-due.js';

/** What the kernel tells the host. It is kept between launches, for `chain`. */
export const PROGRESS = struct({
  /** The time of that batch, or the time reached if it has ended. */
  nowMs: f64,
  /** The first and last millisecond of the last batch that it began. */
  fromMs: f64,
  toMs: f64,
  /** See `LEFT`. */
  left: u32,
  /** How many times in a row timers have been set for a time already reached. */
  chain: u32,
  /** How far past the next timer it lists others. It grows while those are few. */
  aheadMs: f64,
  /** The batches that it began, and the rounds and sends of all but the last. */
  batches: u32,
  rounds: u32,
  sends: u32,
  /** What `touchDue` gave, which means nothing. */
  touched: u32,
});
export type Progress = Value<typeof PROGRESS>;

/** What the kernel has left for many lanes to do. */
export const LEFT = {
  nothing: 0,
  /** To fire a batch. */
  timers: 1,
  /** To update the timer index, in which many bounds are too early. */
  index: 2,
};

/** About how many turns a walk of the index is worth. */
const WORK_PER_WALK = 16;
/** A table of up to this size stays in a core's cache. */
const CACHED_BYTES = 1 << 20;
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

/**
 * How far ahead timers can be listed before they fire, which is not at all if a batch could set one meanwhile. The list
 * is in one half of the message buffer, so a batch must need only the other: it must end with its second round, on this lane.
 */
function mostAheadMsOf({ plan, messages, hasAnswers, sends, setsTimers }: Analysis): number {
  const isInTheWay = ({ id, isTimer }: Method): boolean => setsTimers[id] || (sends[id] && !isTimer);
  if (plan.received || hasAnswers || messages.recordTypes.some(({ method }) => isInTheWay(method))) return 0;
  return Math.min(MAX_STRETCH_MS, ...plan.types.map(({ actor }) => (actor.ttlMs ?? Infinity) - 1));
}

export function serialTimersRoutine(analysis: Analysis, order: TimerOrder, laneLimits: LaneLimits): Routine {
  const { types } = order;
  const [{ limits }, { stride }] = [analysis.plan, analysis.messages];
  const quiet = types.map((type) => isQuiet(analysis, type));
  const hasQuiet = quiet.includes(true);
  const few = Math.min(laneLimits.smallRound, MAX_SORTED);
  // A timer's turn puts off its actor's expiry, which must not then fall within the same stretch.
  const expiries = types.map(({ actor }) => (actor.timers?.length ? (actor.ttlMs ?? Infinity) : Infinity));
  const longestMs = Math.min(MAX_STRETCH_MS, Math.min(...expiries) - 1);
  const mostAheadMs = quiet.includes(false) ? mostAheadMsOf(analysis) : 0;

  function serve(launch: Launch): void {
    const { stores, roundBuffers: buffers, untilMs } = launch;
    const { env, state, usage, drain, close } = openRounds(analysis, launch, launch.nowMs);
    const stored = recordAt<Progress>(launch.progress, 0, PROGRESS);
    const progress = draftOf(stored);
    const eachType = (use: (store: Store, position: number) => void): void =>
      unroll(types.length, (position) => use(stores[types[position].id], position));
    const room = Math.min(few, buffers.messageCapacity);
    const [lists, buckets] = [nodeLists(few), new Uint16Array(few)];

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

    /** Writes the timers that are due by a time, as far as there is room, and gives their number. */
    function collect(fromMs: number, toMs: number): number {
      const [earliest, due] = [earlinessOf(fromMs), earlinessOf(toMs)];
      let count = 0;
      eachType((store, position) => {
        const type = types[position];
        const onDue: OnDue = (slot, timer, earliness) => {
          const place = { memory: buffers.messages, offset: count * stride };
          const message = order.messages[position][timer];
          if (count < room) writeTimer(analysis, message, place, keyAt(type, store.slots, slot), earliness);
          count = (count + 1) >>> 0;
        };
        if (toMs > fromMs && toMs > progress.toMs && store.capacity * type.slotBytes > CACHED_BYTES)
          progress.touched = (progress.touched ^ touchDue(type, store, due, lists)) >>> 0;
        // Once there are too many, the rest of the walk leaves the bounds as early as any can be.
        const visit = visitOfSlots(type, store, due, onDue);
        walkFromRoot(type, store, due, (node) => (count > room ? earliest : visit(node)));
      });
      return count;
    }

    /**
     * Moves time on to a batch, and has its timers dropped if it is past the limit. The chain grows each time that firing
     * reaches the earliest timer that was set overdue since it last grew. So many timers that catch up side by side count once.
     */
    function beginBatch(atMs: number, toMs: number): void {
      const isLater = atMs > progress.nowMs;
      const isLink = !isLater && earliestMs(COUNTER.overdueTimer, false) <= atMs;
      if (isLater) [progress.nowMs, progress.chain] = [atMs, 0];
      if (isLink && progress.chain <= limits.rounds) progress.chain = (progress.chain + 1) >>> 0;
      if (isLater || isLink) forgetOverdue();
      const isDropped = isLink && progress.chain > limits.rounds;
      eachType((store) => void (store.counters[COUNTER.dropsTimers] = Number(isDropped)));
      progress.batches = (progress.batches + 1) >>> 0;
      [progress.fromMs, progress.toMs] = [atMs, toMs];
    }

    /** The last millisecond that can fire as one batch with `atMs`. */
    function stretchEndOf(atMs: number): number {
      if (!hasQuiet || earliestMs(COUNTER.overdueTimer, false) < Infinity) return atMs;
      const loudMs = Math.min(earliestMs(COUNTER.nextTimer, true), launch.coldLoudMs);
      return Math.max(atMs, Math.min(untilMs, loudMs - 1, atMs + longestMs));
    }

    /** The last millisecond to list along with `atMs`, which is a batch of its own. */
    const listEndOf = (atMs: number): number =>
      Math.max(atMs, Math.min(untilMs, launch.coldMs - 1, atMs + progress.aheadMs));

    /** Runs `count` records in their order: as one batch up to `toMs`, or as one for each millisecond. Gives whether all have run. */
    function runBatches(count: number, atMs: number, toMs: number, isListed: boolean): boolean {
      const side = Number(count > 1);
      const timeAt = (place: number): number => {
        const offset = assume(side * buffers.messageCapacity + place, 0, 2 * MAX_RECORDS) * stride;
        return timeIn(order, recordAt(buffers.messages, offset, WORDS));
      };
      let end = 0;
      do {
        const [first, fromMs] = [end, isListed ? timeAt(end) : atMs];
        if (isListed) while (end < count && timeAt(end) === fromMs) end++;
        else end = count;
        beginBatch(fromMs, isListed ? fromMs : toMs);
        progress.rounds = (progress.rounds + state.rounds) >>> 0;
        progress.sends = (progress.sends + state.sends) >>> 0;
        Object.assign(state, { side, cursor: first, count: end, rounds: 0, sends: 0 });
        env.now = progress.nowMs;
        drain({ memory: launch.undo, offset: 0 }, laneLimits);
        if (state.status !== STATUS.done) return false;
        if (progress.toMs > progress.nowMs) [progress.nowMs, progress.chain] = [progress.toMs, 0];
      } while (isListed && end < count && usage.work < laneLimits.allowance);
      return end === count;
    }

    function fire(): number {
      for (let [fired, misses] = [0, 0]; usage.work < laneLimits.allowance; usage.work += WORK_PER_WALK) {
        const atMs = Math.min(earliestMs(COUNTER.nextTimer, false), launch.coldMs);
        if (atMs > untilMs) break;
        const stretchEndMs = stretchEndOf(atMs);
        const mayList = mostAheadMs > 0 && stretchEndMs === atMs;
        const toMs = mayList ? listEndOf(atMs) : stretchEndMs;
        const isListed = mayList && toMs > atMs;
        const count = launch.coldMs <= toMs ? room + 1 : collect(atMs, toMs);
        if (mayList && count > room) progress.aheadMs = 0;
        else if (mayList && 4 * count <= room && toMs === atMs + progress.aheadMs)
          progress.aheadMs = Math.min(2 * progress.aheadMs + 1, mostAheadMs);
        if (count === 0 || (isListed && count > room)) {
          if (++misses > fired + few) return LEFT.index;
          continue;
        }
        if (count > room) return (beginBatch(atMs, toMs), LEFT.timers);
        const { messages: memory, messageCapacity: capacity } = buffers;
        if (count > 1) sortOnOneLane(order, stride, buckets, { memory, capacity, count, fromMs: atMs, toMs });
        if (!runBatches(count, atMs, toMs, isListed)) break;
        fired += count;
      }
      return LEFT.nothing;
    }

    Object.assign(progress, { nowMs: launch.nowMs, toMs: launch.nowMs, batches: 0, rounds: 0, sends: 0 });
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
  return new Routine({ parameters, groupSize: 1, runsAlone: true, body }, analysis.captures);
}
