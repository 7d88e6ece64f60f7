import { assume, clockNs, host, objectOf, recordAt, select, unroll, type Group } from '../../compiler/intrinsics.js';
import { pointerTo, Routine } from '../../device/routine.js';
import { f64, i32, u32, u64, u8 } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import { NO_SLOT, slotOf } from '../code/key-table.js';
import { WORDS } from '../code/letter.js';
import { LEDGER_FIELDS, openMailbox, STATUS, type Pace } from '../code/mailbox.js';
import { callAt, callParameters, type CallTargets } from '../code/single-call.js';
import { isObstacle, OBSTACLE } from '../obstacle.js';
import type { Wiring } from '../wiring.js';
import {
  ABANDON_WORD,
  BARE_REQUEST_WORDS,
  HEADER_WORD,
  ID_MASK,
  IN_ORDER,
  LEFT_SHIFT,
  OBSTACLE_WORD,
  PARK_WORD,
  PARKED_WORD,
  RING_LANES,
  TIME_WORD,
  UNFINISHED,
  type RingLayout,
} from './ring-layout.js';
import { WORK_BETWEEN_LOOKS } from './settings.js';

interface Launch extends CallTargets {
  ring: View<bigint>;
  /** Room for a burst's call records, where they are too large for shared memory. */
  inbox: View<number>;
  undo: View<number>;
  /** The sequence number of the first entry to take. */
  first: number;
  launch: number;
  /** What the times in requests count from. */
  epoch: number;
  idleNs: number;
  lifetimeNs: number;
}

const SHARED_INBOX_BYTES = 32 << 10;
/** This many words of a request are read at once, before it is known how many it has. */
const MAX_EAGER_WORDS = 16;
const PARK = -1;
/** The failure of a call that no one wanted any more, and so that no one reads. */
const UNWANTED = 1;

const tagOf = (word: bigint): number => Number(word >> 32n);
const dataOf = (word: bigint): number => Number(BigInt.asIntN(32, word));
const tagged = (tag: number, data: number): bigint => (BigInt(tag >>> 0) << 32n) | BigInt(data >>> 0);

/** The persistent kernel: one group that takes bursts of calls from the ring until it has reason to park. */
export function ringRoutine(wiring: Wiring, layout: RingLayout, pace: Pace): Routine {
  const { methods, types } = wiring.plan;
  const { burst, entries, recordBytes } = layout;
  // The finishing entry comes after the methods, and is bare as a skipped one is.
  const requestWords = [...methods, undefined].map((method) => method?.requestWords ?? BARE_REQUEST_WORDS);
  const typeIds = [...methods, undefined].map((method) => method?.type.id ?? types.length);
  const longest = Math.max(...requestWords);
  const eagerWords = Math.min(longest, MAX_EAGER_WORDS);

  function body(group: Group, launch: Launch): void {
    const { ring, stores } = launch;
    const inbox = burst * recordBytes <= SHARED_INBOX_BYTES ? group.shared(u8, burst * recordBytes) : launch.inbox;
    /** The first words of the next entry, and then the park word. */
    const polled = group.shared<bigint>(u64, eagerWords + 1);
    const [verdict, times, outcome] = [group.shared(i32, 1), group.shared(u32, 2), group.shared(u32, 2)];
    const [methodIds, slots] = [group.shared(u32, burst), group.shared(i32, burst)];
    /** Calls with the same one are run by the same lane. */
    const queues = group.shared<bigint>(u64, burst);
    let head = launch.first;

    const sequenceOf = (call: number): number => (head + call) >>> 0;
    const requestOf = (call: number): number => layout.requests + (sequenceOf(call) % entries) * layout.requestStride;
    const recordOf = (call: number) => callAt(inbox, call * recordBytes);
    const nowOf = (call: number): number => launch.epoch + recordOf(call).words[TIME_WORD];
    const firstLane = (phase: () => void): void =>
      group.each((lane) => {
        if (lane === 0) phase();
      });

    /** The host wrote all of a burst before its first header, so this waits only for a write that is on its way. */
    function receive(call: number, word: number, seen: bigint): number {
      while (tagOf(seen) !== sequenceOf(call)) seen = host.load(ring, requestOf(call) + word);
      return dataOf(seen);
    }

    /** Gives the size of the next burst, 0 if there is none yet, or `PARK`. */
    function poll(): number {
      group.each((lane) => {
        if (lane <= eagerWords) polled[lane] = host.load(ring, lane < eagerWords ? requestOf(0) + lane : PARK_WORD);
      });
      firstLane(() => {
        const now = clockNs();
        if (tagOf(polled[eagerWords]) === launch.launch || (now - times[0]) >>> 0 >= launch.lifetimeNs)
          verdict[0] = PARK;
        else if (tagOf(polled[HEADER_WORD]) === head)
          verdict[0] = (dataOf(polled[HEADER_WORD]) & ~IN_ORDER) >>> LEFT_SHIFT;
        else verdict[0] = (now - times[1]) >>> 0 >= launch.idleNs ? PARK : 0;
      });
      return verdict[0];
    }

    function fetch(call: number): void {
      // All the loads are issued before any is looked at, so together they cost one trip across the bus.
      const seen = Array.from({ length: eagerWords }, (_, word) =>
        call === 0 ? polled[word] : host.load(ring, requestOf(call) + word),
      );
      const id = receive(call, HEADER_WORD, seen[HEADER_WORD]) & ID_MASK;
      methodIds[call] = id;
      unroll(eagerWords, (word) => {
        if (word !== HEADER_WORD && word < requestWords[id])
          recordOf(call).words[word] = receive(call, word, seen[word]);
      });
    }

    function fetchRest(lane: number, count: number): void {
      for (let call = 0; call < count; call++) {
        for (let word = eagerWords + lane; word < requestWords[methodIds[call]]; word += RING_LANES) {
          recordOf(call).words[word] = receive(call, word, 0n);
        }
      }
    }

    function locate(call: number, inOrder: boolean): void {
      const typeId = typeIds[methodIds[call]];
      let slot = 0;
      select(typeId, types.length + 1, (id) => {
        if (id < types.length) slot = slotOf(types[id], stores[id], recordOf(call).keyFor(types[id]));
      });
      slots[call] = slot;
      queues[call] = inOrder ? 0n : tagged(typeId, slot);
    }

    function finish(call: number): number {
      const { ledger, drain, close } = openMailbox(wiring, launch.mailbox, nowOf(call));
      drain(stores, { memory: launch.undo, offset: 0 }, pace);
      const words = ledger.events * (wiring.events.stride / 4);
      const finished = ledger.status === STATUS.done && words <= layout.eventWords;
      if (finished) {
        const events = recordAt<View<number>>(launch.mailbox.events, 0, WORDS);
        for (let word = 0; word < words; word++)
          host.store(ring, layout.events + word, tagged(sequenceOf(call), events[word]));
        if (layout.spent !== 0) {
          host.store(ring, layout.spent, tagged(sequenceOf(call), ledger.rounds));
          host.store(ring, layout.spent + 1, tagged(sequenceOf(call), ledger.sends));
        }
        Object.assign(
          ledger,
          objectOf(LEDGER_FIELDS, () => 0),
        );
      }
      close();
      return finished ? words | 0 : UNFINISHED;
    }

    /** Runs an entry and replies, unless it meets an obstacle. */
    function answer(call: number, lane: number, wanted: boolean): { obstacle: number; steps: number } {
      const record = recordOf(call);
      const reply = layout.replies + (sequenceOf(call) % entries) * layout.replyStride;
      let [status, obstacle, steps] = [0, 0, 0];
      select(methodIds[call], methods.length + Number(wiring.hasOutput), (id) => {
        if (id === layout.finishId) return void (status = finish(call));
        const method = methods[id];
        if (!method || !wanted) return void (status = UNWANTED);
        const first = method.replyOffset / 4;
        // The last word may be part padding.
        if (method.replyWords > 0) record.words[first + method.replyWords - 1] = 0;
        const undoArea = { memory: launch.undo, offset: lane * layout.undoBytes };
        ({ failure: status, steps } = record.run(
          wiring,
          method,
          launch,
          assume(slots[call], 0, 2 ** 31 - 1),
          nowOf(call),
          undoArea,
        ));
        if (isObstacle(status)) obstacle = status;
        if (status !== 0) return;
        for (let word = 0; word < method.replyWords; word++)
          host.store(ring, reply + 1 + word, tagged(sequenceOf(call), record.words[first + word]));
      });
      if (obstacle === 0) host.store(ring, reply, tagged(sequenceOf(call), status));
      return { obstacle, steps };
    }

    /** The first call in each queue runs all of it. No call runs after one that has no slot. */
    function runQueue(lane: number, count: number): void {
      const queue = queues[lane];
      for (let call = 0; call < lane; call++) if (queues[call] === queue || slots[call] === NO_SLOT) return;
      let [call, obstacle, work, wanted] = [lane, 0, 0, true];
      for (; call < count; call++) {
        if (slots[call] === NO_SLOT) {
          obstacle = OBSTACLE.noSlot;
        } else if (queues[call] === queue) {
          if (work >= WORK_BETWEEN_LOOKS)
            [wanted, work] = [sequenceOf(call) >= tagOf(host.load(ring, ABANDON_WORD)), 0];
          const answered = answer(call, lane, wanted);
          obstacle = answered.obstacle;
          work = (work + answered.steps) >>> 0;
        }
        if (obstacle !== 0) break;
      }
      // Lane 0 passes every call, and is the only one that can meet a full mailbox.
      if (lane === 0) [outcome[0], outcome[1]] = [call, obstacle];
    }

    function serve(count: number): void {
      const eachCall = (phase: (call: number) => void): void =>
        group.each((lane) => {
          if (lane < count) phase(lane);
        });
      const isInOrder = (): boolean => wiring.hasOutput && (dataOf(polled[HEADER_WORD]) & IN_ORDER) !== 0;
      eachCall((call) => {
        fetch(call);
        if (longest <= eagerWords) locate(call, isInOrder());
      });
      if (longest > eagerWords) {
        group.each((lane) => fetchRest(lane, count));
        eachCall((call) => locate(call, isInOrder()));
      }
      eachCall((lane) => runQueue(lane, count));
    }

    let obstacle = 0;
    firstLane(() => (times[0] = times[1] = clockNs()));
    while (obstacle === 0) {
      const count = poll();
      if (count === PARK) break;
      if (count === 0) continue;
      serve(assume(count, 1, burst));
      [head, obstacle] = [sequenceOf(outcome[0]), outcome[1]];
      firstLane(() => (times[1] = clockNs()));
    }
    firstLane(() => {
      host.store(ring, OBSTACLE_WORD, tagged(launch.launch, obstacle));
      host.store(ring, PARKED_WORD, tagged(launch.launch, head));
    });
  }

  const bytes = pointerTo(u8);
  const numbers = { first: u32, launch: u32, epoch: f64, idleNs: u32, lifetimeNs: u32 };
  const parameters = { ...callParameters(wiring), ring: pointerTo(u64), inbox: bytes, undo: bytes, ...numbers };
  return new Routine({ parameters, groupSize: RING_LANES, body }, wiring.captures);
}
