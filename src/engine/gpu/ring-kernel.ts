import {
  assume,
  clearDraft,
  clockNs,
  host,
  loadWithoutBarrier,
  recordAt,
  relaxed,
  select,
  unroll,
  type Group,
} from '../../compiler/intrinsics.js';
import { BYTES, LONG_WORDS, Routine, WORDS } from '../../device/routine.js';
import { f64, i32, u32, u8, type Values } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import type { Analysis } from '../analysis.js';
import { openRounds, serialParameters, STATUS, type SerialTargets, type LaneLimits } from '../code/delivery.js';
import { NO_SLOT, slotOf } from '../code/key-table.js';
import type { Outcome } from '../code/outcome.js';
import { callAt } from '../code/single-call.js';
import { callableMethodsOf } from '../plan.js';
import { isStall, STALL } from '../stall.js';
import { actorQueues, END, QUEUE_LANES, type Location } from './actor-queues.js';
import { CONTROL, HEADER, LONE_RECORDS, REQUEST, UNFINISHED, type RingLayout } from './ring-layout.js';
import { WORK_PER_POLL } from './settings.js';

const LAUNCH = {
  ring: LONG_WORDS,
  /** Room for the call records, where they are too large for shared memory. */
  inbox: BYTES,
  undo: BYTES,
  /** The sequence number of the first entry to take. */
  first: u32,
  launch: u32,
  /** The time that requests' times are relative to. */
  epoch: f64,
  idleNs: u32,
  lifetimeNs: u32,
};

/** The most call records that go in shared memory. With the queues, that fits the 32 KiB of every OpenCL GPU. */
const SHARED_INBOX_BYTES = 18 << 10;
const PARK = -1;
/** The failure of a call that was skipped because its batch was abandoned. No one reads it. */
const UNWANTED = 1;

const tagOf = (word: bigint): number => Number(word >> 32n);
const dataOf = (word: bigint): number => Number(BigInt.asIntN(32, word));
const tagged = (tag: number, data: number): bigint => (BigInt(tag >>> 0) << 32n) | BigInt(data >>> 0);

/**
 * The persistent kernel: one group that takes calls from the ring until it has reason to park.
 *
 * Its loop has one phase, which runs the calls that were found last and polls for the next. Polling copies an entry
 * straight into a call record, so a lone call needs nothing more. Anything else (no entry yet, a burst, a stall)
 * raises a flag, and is dealt with in further phases.
 */
export function ringRoutine(analysis: Analysis, layout: RingLayout, laneLimits: LaneLimits): Routine {
  const [{ types }, methods] = [analysis.plan, callableMethodsOf(analysis.plan)];
  const { burst, entries, polledWords, recordBytes, inboxBytes } = layout;
  // The finishing entry comes after the methods. Like a skipped call, it has no key or arguments.
  const requestWords = [...methods, undefined].map((method) => method?.requestWords ?? REQUEST.bareWords);
  const typeIds = [...methods, undefined].map((method) => method?.type.id ?? types.length);
  const mayBeInOrder = analysis.hasOutput || analysis.usesHeap.includes(true) || analysis.logs.includes(true);
  const anyHashed = types.some(({ hashed }) => hashed);
  /** Whether the last word of a reply has bytes that the turn does not write. */
  const hasPaddedReply = methods.map((method) => (method?.replyBytes ?? 0) % 4 !== 0);
  const hasLongRequests = Math.max(...requestWords) > polledWords;

  /** Only calls that no one waits for are interrupted here, so those are answered, and do not run again. */
  const needsHost = (failure: number): boolean =>
    isStall(failure) && !(analysis.isInterruptible && failure === STALL.interrupted);
  const requestOf = (sequence: number): number => layout.requests + (sequence % entries) * layout.requestStride;
  const loneIndexOf = (sequence: number): number => burst + (sequence % LONE_RECORDS);
  const replyOf = (sequence: number): number => layout.replies + (sequence % entries) * layout.replyStride;

  function body(group: Group, launch: SerialTargets & Values<typeof LAUNCH>): void {
    const { ring, stores } = launch;
    const inbox = inboxBytes <= SHARED_INBOX_BYTES ? group.shared(u8, inboxBytes) : launch.inbox;
    const queues = actorQueues(group, LONE_RECORDS);
    /** The tag of the last polled header that was not a lone call's, and the tag of the park word. */
    const [headerTag, parkTag] = [group.shared(u32, 1), group.shared(u32, 1)];
    /** Set when the loop has to leave its fast path. Odd and even entries have one each, so reads and writes do not meet. */
    const needsAttention = group.shared(u32, LONE_RECORDS);
    /** The stall that the kernel parks for, and the entry that met it. */
    const [stall, stalledAt] = [group.shared(u32, 1), group.shared(u32, 1)];
    const [verdict, startedNs, busyNs] = [group.shared(i32, 1), group.shared(u32, 1), group.shared(u32, 1)];

    const recordAtIndex = (index: number) => callAt(inbox, index * recordBytes);
    const idOf = (index: number): number => assume(recordAtIndex(index).words[REQUEST.header], 0, layout.finishId);
    const nowOf = (index: number): number => launch.epoch + recordAtIndex(index).words[REQUEST.time];
    const firstLane = (phase: () => void): void =>
      group.each((lane) => {
        if (lane === 0) phase();
      });

    /** Polls for an entry. The first lanes load neighbouring words, which makes one read across the bus. */
    function poll(lane: number, sequence: number, parity: number): void {
      if (lane < polledWords) {
        const seen = host.load(ring, requestOf(sequence) + lane);
        recordAtIndex(burst + parity).words[lane] = dataOf(seen);
        if (tagOf(seen) === sequence) return;
        relaxed.store(needsAttention, parity, 1);
        if (lane === REQUEST.header) headerTag[0] = tagOf(seen);
      } else if (lane === QUEUE_LANES - 1) {
        parkTag[0] = tagOf(host.load(ring, CONTROL.park));
      }
    }

    /** Decides what follows a poll that found no lone call: the header of a burst, 0 to poll again, or `PARK`. */
    function decide(sequence: number, wasBusy: boolean): number {
      firstLane(() => {
        const now = clockNs();
        needsAttention[sequence % LONE_RECORDS] = 0;
        if (wasBusy) busyNs[0] = now;
        if (parkTag[0] === launch.launch || (now - startedNs[0]) >>> 0 >= launch.lifetimeNs) verdict[0] = PARK;
        else if (headerTag[0] === (sequence | HEADER.burstTag) >>> 0)
          verdict[0] = recordAtIndex(loneIndexOf(sequence)).words[REQUEST.header];
        else verdict[0] = (now - busyNs[0]) >>> 0 >= launch.idleNs ? PARK : 0;
      });
      return verdict[0];
    }

    /** Reads a word of a burst. The host wrote it before the first header, so any wait is for a write in transit. */
    function receive(sequence: number, word: number, seen: bigint): number {
      while ((tagOf(seen) & ~HEADER.burstTag) !== sequence) seen = host.load(ring, requestOf(sequence) + word);
      return dataOf(seen);
    }

    function fetch(index: number, sequence: number): void {
      // All the loads are issued before any is looked at, so that they cross the bus together.
      const seen = Array.from({ length: polledWords }, (_, word) => host.load(ring, requestOf(sequence) + word));
      const { words } = recordAtIndex(index);
      const id = (words[REQUEST.header] = receive(sequence, REQUEST.header, seen[REQUEST.header]) & HEADER.idMask);
      const count = requestWords[id];
      unroll(polledWords, (word) => {
        if (word !== REQUEST.header && word < count) words[word] = receive(sequence, word, seen[word]);
      });
    }

    function fetchRest(index: number, sequence: number, lane: number): void {
      for (let word = polledWords + lane; word < requestWords[idOf(index)]; word += QUEUE_LANES)
        recordAtIndex(index).words[word] = receive(sequence, word, 0n);
    }

    function locate(index: number): Location {
      const typeId = typeIds[idOf(index)];
      let slot = 0;
      select(typeId, types.length + 1, (id) => {
        if (id < types.length) slot = slotOf(types[id], stores[id], recordAtIndex(index).keyFor(types[id]));
      });
      return { typeId, slot };
    }

    /** Fetches a burst and queues its calls. Gives how many can run. */
    function prepare(first: number, header: number): number {
      const count = assume((header & ~HEADER.inOrder) >>> HEADER.leftShift, 1, burst);
      group.each((call) => {
        if (call < count) fetch(call, (first + call) >>> 0);
      });
      if (hasLongRequests) {
        group.each((lane) => {
          for (let call = 0; call < count; call++) fetchRest(call, (first + call) >>> 0, lane);
        });
      }
      const isInOrder = mayBeInOrder && (header & HEADER.inOrder) !== 0;
      const queued = queues.fill(count, (call) => locate(call), isInOrder);
      if (queued < count) firstLane(() => parkForStall((first + queued) >>> 0, STALL.noSlot, (first + queued) >>> 0));
      return queued;
    }

    /** Makes the kernel park at an entry. `polling` is the entry whose flag is read next. */
    function parkForStall(sequence: number, why: number, polling: number): void {
      [stalledAt[0], stall[0]] = [sequence, why];
      relaxed.store(needsAttention, polling % LONE_RECORDS, 1);
    }

    /** Runs a batch's rounds and writes out its events. Gives the reply to the finishing entry. */
    function finish(index: number, sequence: number): number {
      const { state, drain, close } = openRounds(analysis, launch, nowOf(index));
      drain({ memory: launch.undo, offset: 0 }, laneLimits);
      const words = state.events * (analysis.events.stride / 4);
      const finished = state.status === STATUS.done && words <= layout.eventWords;
      if (finished) {
        const events = recordAt<View<number>>(launch.roundBuffers.events, 0, WORDS);
        for (let word = 0; word < words; word++) host.store(ring, layout.events + word, tagged(sequence, events[word]));
        if (layout.usage !== 0) {
          host.store(ring, layout.usage, tagged(sequence, state.rounds));
          host.store(ring, layout.usage + 1, tagged(sequence, state.sends));
        }
        clearDraft(state);
      }
      close();
      return finished ? words | 0 : UNFINISHED;
    }

    /** Runs an entry and replies, unless it stalls. Only a hashed type's `slot` is used. */
    function answer(index: number, sequence: number, slot: number, lane: number, wanted: boolean): Outcome {
      const record = recordAtIndex(index);
      const replyArea = (): View<bigint> => recordAt(ring as never, 8 * replyOf(sequence), LONG_WORDS);
      const reply = (word: number, data: number): void => host.store(replyArea(), word, tagged(sequence, data));
      let outcome = { failure: 0, steps: 0 };
      select(idOf(index), methods.length + Number(analysis.hasOutput), (id) => {
        if (id === layout.finishId) return reply(0, finish(index, sequence));
        const method = methods[id];
        if (!method || !wanted) return reply(0, UNWANTED);
        const { type, replyWords } = method;
        const first = method.replyOffset / 4;
        if (hasPaddedReply[id]) record.words[first + replyWords - 1] = 0;
        const undoArea = { memory: launch.undo, offset: lane * layout.undoBytes };
        const own = assume(type.hashed ? slot : (record.keyFor(type) as number), 0, 2 ** 31 - 1);
        outcome = record.run(analysis, method, launch, own, nowOf(index), undoArea, {
          onCommit() {
            if (replyWords > 0) reply(1, record.words[first]);
            for (let word = 1; word < replyWords; word++) reply(1 + word, record.words[first + word]);
            reply(0, 0);
          },
          onFailure(failure) {
            if (!needsHost(failure)) reply(0, failure);
          },
        });
      });
      return outcome;
    }

    /** Runs a queue: a lone call's, or one of a burst's. One loop serves both, so each handler is compiled once. */
    function run(lane: number, firstIndex: number, first: number, polling: number): void {
      let [work, wanted] = [0, true];
      for (let at = queues.heads[firstIndex + lane]; at !== END; at = queues.links[at]) {
        const index = assume(at, 0, burst + LONE_RECORDS - 1);
        const sequence = (first + index - firstIndex) >>> 0;
        if (work >= WORK_PER_POLL) [wanted, work] = [sequence >= tagOf(host.load(ring, CONTROL.abandon)), 0];
        const slot = !anyHashed ? 0 : index < burst ? queues.slotOf(index) : locate(index).slot;
        const { failure, steps } =
          slot === NO_SLOT ? { failure: STALL.noSlot, steps: 0 } : answer(index, sequence, slot, lane, wanted);
        // Only one lane can stall, since the calls that can fill an outbox or a heap are all in one queue.
        if (needsHost(failure)) return parkForStall(sequence, failure, polling);
        work = (work + steps) >>> 0;
      }
    }

    firstLane(() => {
      startedNs[0] = busyNs[0] = clockNs();
      stall[0] = headerTag[0] = 0;
      unroll(LONE_RECORDS, (parity) => {
        const index = loneIndexOf(parity);
        [needsAttention[parity], queues.heads[index], queues.links[index]] = [0, index, END];
      });
    });
    // The calls to run next: the first one's sequence number and record, and how many there are.
    let [first, firstIndex, count] = [launch.first, 0, 0];
    for (;;) {
      const next = (first + count) >>> 0;
      const parity = next % LONE_RECORDS;
      group.each((lane) => {
        if (lane < count) run(lane, firstIndex, first, next);
        poll(lane, next, parity);
      });
      first = next;
      if (loadWithoutBarrier(needsAttention, parity) === 0) {
        [firstIndex, count] = [burst + parity, 1];
        continue;
      }
      if (stall[0] !== 0) break;
      const header = decide(next, count > 0);
      if (header === PARK) break;
      [firstIndex, count] = [0, header === 0 ? 0 : prepare(next, header)];
    }
    firstLane(() => {
      host.store(ring, CONTROL.stall, tagged(launch.launch, stall[0]));
      host.store(ring, CONTROL.parked, tagged(launch.launch, stall[0] === 0 ? first : stalledAt[0]));
    });
  }

  const parameters = { ...serialParameters(analysis), ...LAUNCH };
  return new Routine({ parameters, groupSize: QUEUE_LANES, body }, analysis.captures);
}
