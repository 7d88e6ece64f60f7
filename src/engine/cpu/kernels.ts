// The CPU engine's two kernels. Each stops early when it has done its allowance of work or meets a full key table, and
// says where. So the host can grow the table, let timers run or give up, and no kernel needs to be interrupted.

import { assume, recordAt, select, type Group } from '../../compiler/intrinsics.js';
import type { Captures } from '../../compiler/source/closure.js';
import { pointerTo, Routine } from '../../device/routine.js';
import { bool, f64, u32, u8 } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import { FAILURE_WORD, METHOD_WORD, SKIPPED } from '../call-record.js';
import { activate } from '../code/activation.js';
import { bulkParameters, runRow, type BulkRows } from '../code/bulk-rows.js';
import { bitsOf, findOrClaim, hashOf, NO_SLOT, scale, slotOf } from '../code/key-table.js';
import { callAt, storesShapeOf, type Stores } from '../code/single-call.js';
import { undoBytesOf, type Method, type Plan } from '../plan.js';

/** Each lane's progress, on a cache line of its own: where it goes on from, and whether a full table stopped it. */
export const PROGRESS = { words: 16, next: 0, blocked: 1, touched: 2, allowance: 3, end: 4 };

const BYTES = pointerTo(u8);

interface Calls {
  stores: Stores;
  records: View<number>;
  progress: View<number>;
  undo: View<number>;
  now: View<number>;
}

/** Runs call records in order, from `next` to `end`. All that changes between batches is in memory, not in arguments. */
export function callsRoutine(plan: Plan, captures: Captures): Routine {
  const { methods } = plan;
  const recordBytes = methods.map((method) => method?.recordBytes ?? 0);

  function serve({ stores, records, progress, undo, now }: Calls): void {
    const [end, allowance] = [progress[PROGRESS.end], progress[PROGRESS.allowance]];
    let offset = progress[PROGRESS.next];
    let blocked = false;
    for (let work = 0; offset < end && work < allowance; work++) {
      const call = callAt(records, offset);
      const id = call.words[METHOD_WORD];
      select(id < SKIPPED ? id : 0, methods.length, (known) => {
        const method = methods[known];
        if (!method) return;
        const slot = slotOf(method.type, stores[method.type.id], call.keyFor(method.type));
        blocked = slot === NO_SLOT;
        if (blocked) return;
        const { failure, steps } = call.run(method, stores, slot, now[0], { memory: undo, offset: 0 });
        call.words[FAILURE_WORD] = failure;
        work += steps;
      });
      if (blocked) break;
      offset = (offset + recordBytes[id & ~SKIPPED]) >>> 0;
    }
    progress[PROGRESS.next] = offset;
    progress[PROGRESS.blocked] = Number(blocked);
  }

  const parameters = {
    stores: storesShapeOf(plan),
    records: BYTES,
    progress: pointerTo(u32),
    undo: BYTES,
    now: pointerTo(f64),
  };
  return new Routine(
    { parameters, groupSize: 1, body: (group: Group, calls: Calls) => group.each(() => serve(calls)) },
    captures,
  );
}

/** How many of its rows a lane picks out, and touches the slots of, before it runs them. */
const TILE = 256;
/** Dense keys are dealt out in blocks of about this size, so that threads seldom share a cache line. */
const BLOCK_BYTES = 1024;

interface Partition extends BulkRows {
  rows: number;
  progress: View<number>;
  allowance: number;
  /** Only enter the keys in the table. */
  claimOnly: boolean;
}

/** Each group reads every key, and runs the rows whose keys it owns, in order. So no sort and no lock is needed. */
export function bulkRoutine(method: Method, captures: Captures): Routine {
  const { type } = method;
  const blockShift = Math.max(0, Math.ceil(Math.log2(BLOCK_BYTES / type.slotBytes)));
  const undoBytes = undoBytesOf(type);

  function serve(partition: Partition, lane: number, lanes: number): void {
    const { store, keys, progress, allowance } = partition;
    const end = assume(partition.rows, 0, 2 ** 30);
    const [rows, homes] = [new Uint32Array(TILE), new Uint32Array(TILE)];
    const undoArea = { memory: partition.undo, offset: lane * undoBytes };
    const mine = lane * PROGRESS.words;
    let next = assume(progress[mine + PROGRESS.next], 0, 2 ** 30);
    let [work, touched, blocked] = [0, 0, false];

    tiles: while (next < end) {
      let count = 0;
      for (; next < end && count < TILE; next++) {
        const key = keys[next];
        const hash = type.hashed
          ? hashOf(bitsOf(key), store.salt)
          : Math.imul((key as number) >>> blockShift, 0x9e3779b1) >>> 0;
        rows[count] = next;
        homes[count] = type.hashed ? scale(hash, store.capacity) : (key as number);
        // The host has checked dense keys, but the caller can still change the column.
        count += Number(scale(hash, lanes) === lane && (type.hashed || (key as number) < type.actor.key.count!));
      }
      // With nothing else between these loads, their cache misses overlap. It is the nearest thing to a prefetch.
      for (let i = 0; i < count; i++) {
        const bytes = recordAt<View<number>>(store.slots, homes[i] * type.slotBytes, BYTES);
        touched ^= bytes[0] ^ bytes[type.slotBytes - 1];
      }
      for (let i = 0; i < count; i++) {
        const row = assume(rows[i], 0, 2 ** 30);
        const key = keys[row];
        const slot = type.hashed ? findOrClaim(type, store, key, homes[i]) : homes[i];
        blocked = slot === NO_SLOT;
        if (slot < 0 || work >= allowance) {
          next = row;
          break tiles;
        }
        if (type.hashed && partition.claimOnly) continue;
        const actor = activate(method, store, slot, key, partition.now, undoArea);
        work += runRow(method, partition, actor, row);
        actor.close();
      }
    }
    progress[mine + PROGRESS.next] = next;
    progress[mine + PROGRESS.blocked] = Number(blocked);
    progress[mine + PROGRESS.touched] = touched >>> 0;
  }

  const parameters = {
    ...bulkParameters(method),
    rows: u32,
    progress: pointerTo(u32),
    allowance: u32,
    claimOnly: bool,
  };
  const body = (group: Group, partition: Partition): void =>
    group.each(() => serve(partition, assume(group.index, 0, 1023), group.count));
  return new Routine({ parameters, groupSize: 1, body }, captures);
}

/** About a millisecond of work, which the calling thread may do, and about a tenth of a second, which a worker may. */
export const ALLOWANCE = { here: 1 << 18, worker: 1 << 25 };
