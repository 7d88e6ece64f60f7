import { assume, clockNs, host, select, unroll, type Group } from '../../compiler/intrinsics.js';
import type { Captures } from '../../compiler/source/closure.js';
import { pointerTo, Routine } from '../../device/routine.js';
import { f64, i32, u32, u64, u8 } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import { NO_ROOM } from '../call-record.js';
import { NO_SLOT, slotOf } from '../code/key-table.js';
import { callAt, storesShapeOf, type Stores } from '../code/single-call.js';
import type { Plan } from '../plan.js';
import { WORK_BETWEEN_LOOKS } from './bulk-kernels.js';
import {
  ABANDON_WORD,
  BARE_REQUEST_WORDS,
  BURST_SHIFT,
  CLAIMED,
  HEADER_WORD,
  PARK_WORD,
  PARKED_WORD,
  RING_LANES,
  TIME_WORD,
  type RingLayout,
} from './ring-layout.js';

interface Launch {
  stores: Stores;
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

const tagOf = (word: bigint): number => Number(word >> 32n);
const dataOf = (word: bigint): number => Number(BigInt.asIntN(32, word));
const tagged = (tag: number, data: number): bigint => (BigInt(tag >>> 0) << 32n) | BigInt(data >>> 0);

/** The persistent kernel: one group that takes bursts of calls from the ring until it has reason to park. */
export function ringRoutine(plan: Plan, layout: RingLayout, captures: Captures): Routine {
  const { methods, types } = plan;
  const { burst, entries, recordBytes } = layout;
  const requestWords = methods.map((method) => method?.requestWords ?? BARE_REQUEST_WORDS);
  const typeIds = methods.map((method) => method?.type.id ?? types.length);
  const longest = Math.max(...requestWords);
  const eagerWords = Math.min(longest, MAX_EAGER_WORDS);

  function body(group: Group, launch: Launch): void {
    const { ring, stores } = launch;
    const inbox = burst * recordBytes <= SHARED_INBOX_BYTES ? group.shared(u8, burst * recordBytes) : launch.inbox;
    /** The first words of the next entry, and then the park word. */
    const polled = group.shared<bigint>(u64, eagerWords + 1);
    const [verdict, times] = [group.shared(i32, 1), group.shared(u32, 2)];
    const [methodIds, slots, claims] = [group.shared(u32, burst), group.shared(i32, burst), group.shared(i32, burst)];
    const actors = group.shared<bigint>(u64, burst);
    let head = launch.first;

    const sequenceOf = (call: number): number => (head + call) >>> 0;
    const requestOf = (call: number): number => layout.requests + (sequenceOf(call) % entries) * layout.requestStride;
    const recordOf = (call: number) => callAt(inbox, call * recordBytes);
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
        else if (tagOf(polled[HEADER_WORD]) === head) verdict[0] = dataOf(polled[HEADER_WORD]) >>> BURST_SHIFT;
        else verdict[0] = (now - times[1]) >>> 0 >= launch.idleNs ? PARK : 0;
      });
      return verdict[0];
    }

    function fetch(call: number): void {
      // All the loads are issued before any is looked at, so together they cost one trip across the bus.
      const seen = Array.from({ length: eagerWords }, (_, word) =>
        call === 0 ? polled[word] : host.load(ring, requestOf(call) + word),
      );
      const id = receive(call, HEADER_WORD, seen[HEADER_WORD]) & ((1 << BURST_SHIFT) - 1);
      methodIds[call] = id;
      unroll(eagerWords, (word) => {
        if (word !== HEADER_WORD && word < requestWords[id])
          recordOf(call).words[word] = receive(call, word, seen[word]);
      });
    }

    function locate(call: number): void {
      const typeId = typeIds[methodIds[call]];
      let [slot, claim] = [NO_SLOT, 0];
      select(typeId, types.length + 1, (id) => {
        if (id < types.length)
          slot = slotOf(types[id], stores[id], recordOf(call).keyFor(types[id]), () => void (claim = CLAIMED));
      });
      slots[call] = slot;
      claims[call] = claim;
      actors[call] = tagged(typeId, slot);
    }

    /** Gives the loop iterations that the turn took. A call that is not `wanted` gets a failure that no one reads. */
    function answer(call: number, lane: number, wanted: boolean): number {
      const record = recordOf(call);
      const reply = layout.replies + (sequenceOf(call) % entries) * layout.replyStride;
      const slot = slots[call];
      let failure = methodIds[call] === 0 ? 0 : NO_ROOM;
      let steps = 0;
      select(methodIds[call], methods.length, (id) => {
        const method = methods[id];
        if (!method || slot < 0 || !wanted) return;
        const first = method.replyOffset / 4;
        // The last word may be part padding.
        if (method.replyWords > 0) record.words[first + method.replyWords - 1] = 0;
        const now = launch.epoch + record.words[TIME_WORD];
        const outcome = record.run(method, stores, slot, now, { memory: launch.undo, offset: lane * layout.undoBytes });
        failure = outcome.failure;
        steps = outcome.steps;
        if (failure !== 0) return;
        for (let word = 0; word < method.replyWords; word++) {
          host.store(ring, reply + 1 + word, tagged(sequenceOf(call), record.words[first + word]));
        }
      });
      host.store(ring, reply, tagged(sequenceOf(call), failure | claims[call]));
      return steps;
    }

    function serve(count: number): void {
      const eachCall = (phase: (call: number) => void): void =>
        group.each((lane) => {
          if (lane < count) phase(lane);
        });
      eachCall((call) => {
        fetch(call);
        locate(call);
      });
      if (longest > eagerWords) {
        group.each((lane) => {
          for (let call = 0; call < count; call++) {
            for (let word = eagerWords + lane; word < requestWords[methodIds[call]]; word += RING_LANES) {
              recordOf(call).words[word] = receive(call, word, 0n);
            }
          }
        });
      }
      // The first call to each actor runs all the calls to it, in order.
      eachCall((lane) => {
        const actor = actors[lane];
        for (let call = 0; call < lane; call++) if (actors[call] === actor) return;
        for (let call = lane, work = 0, wanted = true; call < count; call++) {
          if (actors[call] !== actor) continue;
          if (work >= WORK_BETWEEN_LOOKS) {
            wanted = sequenceOf(call) >= tagOf(host.load(ring, ABANDON_WORD));
            work = 0;
          }
          work = (work + answer(call, lane, wanted)) >>> 0;
        }
      });
    }

    firstLane(() => (times[0] = times[1] = clockNs()));
    for (let count = poll(); count !== PARK; count = poll()) {
      if (count === 0) continue;
      serve(assume(count, 1, burst));
      head = sequenceOf(count);
      firstLane(() => (times[1] = clockNs()));
    }
    firstLane(() => host.store(ring, PARKED_WORD, tagged(launch.launch, head)));
  }

  const bytes = pointerTo(u8);
  const numbers = { first: u32, launch: u32, epoch: f64, idleNs: u32, lifetimeNs: u32 };
  const parameters = { stores: storesShapeOf(plan), ring: pointerTo(u64), inbox: bytes, undo: bytes, ...numbers };
  return new Routine({ parameters, groupSize: RING_LANES, body }, captures);
}
