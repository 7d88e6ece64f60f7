// A bulk call on a GPU: find each row's slot, sort the rows by slot, and let one lane run each actor's rows in order.

import { assume, relaxed, type Group } from '../../compiler/intrinsics.js';
import type { Captures } from '../../compiler/source/closure.js';
import { pointerTo, Routine } from '../../device/routine.js';
import { u32, u64 } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import { activate } from '../code/activation.js';
import { bulkParameters, runRow, type BulkRows } from '../code/bulk-rows.js';
import { NO_SLOT, slotOf, STORE, type Key, type Store } from '../code/key-table.js';
import { undoBytesOf, type Method, type TypePlan } from '../plan.js';

export const GROUP_SIZE = 256;

/** `refused` is set by a row with no slot, and `stop` by the host when no one wants the rest of the call. */
export const CONTROL = { words: 2, refused: 0, stop: 1 };

/** How much work a lane does for one actor before it looks again at whether the rest is wanted. */
export const WORK_BETWEEN_LOOKS = 1 << 12;

/** A row's slot in the high half and its number in the low half. */
type Tickets = View<bigint>;
const slotIn = (ticket: bigint): number => Number(ticket >> 32n);
const rowIn = (ticket: bigint): number => Number(ticket & 0x3fff_ffffn);

const chunkParameters = { tickets: pointerTo(u64), rows: u32, control: pointerTo(u32) };
interface Chunk {
  tickets: Tickets;
  rows: number;
  control: View<number>;
}

const laneIn = (group: Group, lane: number): number => assume(group.index * GROUP_SIZE + lane, 0, 2 ** 30);

export function ticketRoutine(type: TypePlan): Routine {
  function body(
    group: Group,
    { store, keys, first, tickets, rows, control }: Chunk & { store: Store; keys: View<Key>; first: number },
  ): void {
    group.each((lane) => {
      const i = laneIn(group, lane);
      if (i >= rows || (type.hashed && relaxed.load(control, CONTROL.refused))) return;
      const slot = slotOf(type, store, keys[first + i]);
      if (slot === NO_SLOT) relaxed.store(control, CONTROL.refused, 1);
      else tickets[i] = (BigInt(slot) << 32n) | BigInt(first + i);
    });
  }
  const parameters = { store: STORE, keys: pointerTo(type.actor.key), first: u32, ...chunkParameters };
  return new Routine({ parameters, groupSize: GROUP_SIZE, body });
}

/** There are fewer lanes than rows only where their undo logs would take too much memory. */
export function applyRoutine(method: Method, captures: Captures): Routine {
  const undoBytes = undoBytesOf(method.type);

  function serve(chunk: BulkRows & Chunk & { lanes: number }, lane: number): void {
    const { tickets, control } = chunk;
    const [rows, lanes] = [assume(chunk.rows, 0, 2 ** 30), assume(chunk.lanes, 0, 2 ** 30)];
    const stopped = (): boolean => relaxed.load(control, CONTROL.stop) !== 0;
    if (lane >= lanes) return;
    for (let start = lane; start < rows; start += lanes) {
      const slot = slotIn(tickets[start]);
      if (start > 0 && slotIn(tickets[start - 1]) === slot) continue;
      if (stopped()) return;
      const key = chunk.keys[rowIn(tickets[start])];
      const actor = activate(method, chunk.store, slot, key, chunk.now, {
        memory: chunk.undo,
        offset: lane * undoBytes,
      });
      for (let i = start, work = 0; i < rows && slotIn(tickets[i]) === slot; i++) {
        work = (work + runRow(method, chunk, actor, rowIn(tickets[i]))) >>> 0;
        if (work < WORK_BETWEEN_LOOKS) continue;
        if (stopped()) break;
        work = 0;
      }
      actor.close();
    }
  }

  const body = (group: Group, chunk: BulkRows & Chunk & { lanes: number }): void =>
    group.each((lane) => serve(chunk, laneIn(group, lane)));
  return new Routine(
    { parameters: { ...bulkParameters(method), ...chunkParameters, lanes: u32 }, groupSize: GROUP_SIZE, body },
    captures,
  );
}
