// Rows on a GPU: give each a ticket with its slot, sort the tickets, and let one lane run each actor's rows in order.

import { assume, relaxed, type Group } from '../../compiler/intrinsics.js';
import { pointerTo, Routine } from '../../device/routine.js';
import { structShape } from '../../schema/shape.js';
import { i32, u32, u64, u8 } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import { activate, type Activation } from '../code/activation.js';
import { NO_SLOT, slotOf, storesShapeOf } from '../code/key-table.js';
import type { Message, RowSource } from '../code/row-source.js';
import { openLane, REPORT, rowParameters, type Rows } from '../code/rows.js';
import { undoBytesOf, type TypePlan } from '../plan.js';
import type { Wiring } from '../wiring.js';
import { WORK_BETWEEN_LOOKS } from './settings.js';

export const GROUP_SIZE = 256;
const WARP = 32;
const GATHERED_BYTES = 8 << 10;
const MAX_GATHERED_ROWS = 256;
/** Added to the failures of `longRuns`, which numbers its own. */
export const LONG_RUN_FAILURES = 1 << 28;

/** A ticket has an actor's number in its high half and a row in its low half. The types' slots are numbered end to end. */
const actorIn = (ticket: bigint): number => Number(ticket >> 32n);
const rowIn = (ticket: bigint): number => Number(ticket & 0x3fff_ffffn);
/** Marks a row that is over, for when a full tray makes the chunk run again. */
const OVER = 0x4000_0000n;

interface Ticketed extends Rows {
  tickets: View<bigint>;
  /** By a type's id, the number of its first slot. */
  firstActors: Record<number, number>;
  /** There are fewer lanes than rows only where their undo logs would take too much memory. */
  lanes: number;
  /** Where each long run starts among the tickets. */
  longRuns: View<number>;
}

export interface RowRoutines {
  readonly tickets: Routine;
  readonly turns: Routine;
  /** Left out if the arguments are too large to gather. */
  readonly longRuns: Routine | undefined;
}

const laneIn = (group: Group, lane: number): number => assume(group.index * GROUP_SIZE + lane, 0, 2 ** 30);

export function rowRoutines(wiring: Wiring, source: RowSource, longRun: number): RowRoutines {
  const undoBytes = undoBytesOf(source.types);
  const mayRepeat = source.sends || source.emits;
  const gatheredRows = Math.min(MAX_GATHERED_ROWS, Math.floor(GATHERED_BYTES / source.gatheredBytes));
  const gathers = gatheredRows >= 8;
  const isStopped = ({ report }: Ticketed): boolean => relaxed.load(report, REPORT.stop) !== 0;

  function issueTickets(group: Group, { stores, columns, rows, report, tickets, firstActors }: Ticketed): void {
    group.each((lane) => {
      const row = laneIn(group, lane);
      if (row >= rows) return;
      const message = source.messageAt(columns, row);
      message.withType((type) => {
        if (type.hashed && relaxed.load(report, REPORT.noSlot)) return;
        const slot = slotOf(type, stores[type.id], message.keyFor(type));
        if (slot === NO_SLOT) relaxed.store(report, REPORT.noSlot, type.id + 1);
        else tickets[row] = (BigInt((firstActors[type.id] + slot) >>> 0) << 32n) | BigInt(row);
      });
    });
  }

  /** Opens the actor of a ticket. `serve` gets a function that runs one of its tickets, and gives whether to go on. */
  function withActor(
    chunk: Ticketed,
    ticket: bigint,
    lane: number,
    firstFailure: number,
    serve: (run: (position: number, ticket: bigint, message: Pick<Message, 'run'>) => boolean) => void,
  ): void {
    const output = openLane(wiring, source, chunk, lane, 1);
    const runner = (type: TypePlan, actor: Activation): Parameters<typeof serve>[0] => {
      let work = 0;
      return (position, own, message) => {
        if (mayRepeat && own & OVER) return true;
        const { failure, steps } = message.run(type, actor, output.around);
        if (!output.record(rowIn(own), { failure: failure && failure + firstFailure, steps })) return false;
        if (mayRepeat) chunk.tickets[position] = own | OVER;
        work = (work + 1 + steps) >>> 0;
        if (work < WORK_BETWEEN_LOOKS) return true;
        work = 0;
        return !isStopped(chunk);
      };
    };
    const first = source.messageAt(chunk.columns, rowIn(ticket));
    first.withType((type) => {
      const slot = (actorIn(ticket) - chunk.firstActors[type.id]) >>> 0;
      const actor = activate(wiring, type, chunk.stores[type.id], slot, first.keyFor(type), {
        memory: chunk.undo,
        offset: lane * undoBytes,
      });
      serve(runner(type, actor));
      actor.close();
    });
  }

  function runTurns(group: Group, chunk: Ticketed): void {
    const { tickets } = chunk;
    const [rows, lanes] = [assume(chunk.rows, 0, 2 ** 30), assume(chunk.lanes, 0, 2 ** 30)];
    group.each((own) => {
      const lane = laneIn(group, own);
      if (lane >= lanes) return;
      for (let start = lane; start < rows; start += lanes) {
        const actor = actorIn(tickets[start]);
        if (start > 0 && actorIn(tickets[start - 1]) === actor) continue;
        if (gathers && start + longRun < rows && actorIn(tickets[start + longRun]) === actor) {
          chunk.longRuns[relaxed.add(chunk.report, REPORT.longRuns, 1)] = start;
          continue;
        }
        if (isStopped(chunk)) return;
        withActor(chunk, tickets[start], lane, 0, (run) => {
          for (let i = start; i < rows; i++) {
            const ticket = tickets[i];
            if (actorIn(ticket) !== actor || !run(i, ticket, source.messageAt(chunk.columns, rowIn(ticket)))) break;
          }
        });
      }
    });
  }

  /** One lane would wait for each row's ticket and then for its arguments. Here a warp fetches many, and one lane runs them. */
  function runLongRuns(group: Group, chunk: Ticketed): void {
    const { tickets, columns } = chunk;
    const rows = assume(chunk.rows, 0, 2 ** 30);
    const gathered = group.shared(u8, gatheredRows * source.gatheredBytes + 8);
    const [near, goesOn] = [group.shared<bigint>(u64, gatheredRows), group.shared(i32, 1)];
    const count = assume(chunk.report[REPORT.longRuns], 0, 2 ** 30);
    for (let entry = group.index; entry < count; entry += assume(group.count, 1, 2 ** 30)) {
      const start = assume(chunk.longRuns[entry], 0, 2 ** 30);
      const actor = actorIn(tickets[start]);
      for (let first = start; first < rows; first += gatheredRows) {
        const held = Math.min(gatheredRows, rows - first);
        group.each((lane) => {
          for (let i = lane; i < held; i += WARP) {
            const ticket = (near[i] = tickets[first + i]);
            if (actorIn(ticket) === actor) source.gather(columns, rowIn(ticket), gathered, i * source.gatheredBytes);
          }
        });
        group.each((lane) => {
          if (lane !== 0) return;
          let i = 0;
          if (actorIn(near[0]) === actor && !isStopped(chunk)) {
            withActor(chunk, near[0], group.index, LONG_RUN_FAILURES, (run) => {
              for (; i < held && actorIn(near[i]) === actor; i++) {
                if (
                  !run(
                    first + i,
                    near[i],
                    source.gatheredAt(columns, rowIn(near[i]), gathered, i * source.gatheredBytes),
                  )
                )
                  break;
              }
            });
          }
          goesOn[0] = Number(i === held);
        });
        if (!goesOn[0]) break;
      }
    }
  }

  const ticketing = {
    tickets: pointerTo(u64),
    firstActors: structShape(Object.fromEntries(source.types.map(({ id }) => [id, u32])), 'firstActors'),
  };
  const lookUp = {
    stores: storesShapeOf(source.types),
    columns: source.columns,
    rows: u32,
    report: pointerTo(u32),
    ...ticketing,
  };
  const parameters = { ...rowParameters(source), ...ticketing, lanes: u32, longRuns: pointerTo(u32) };
  return {
    tickets: new Routine({ parameters: lookUp, groupSize: GROUP_SIZE, body: issueTickets }, wiring.captures),
    turns: new Routine({ parameters, groupSize: GROUP_SIZE, body: runTurns }, wiring.captures),
    longRuns: gathers ? new Routine({ parameters, groupSize: WARP, body: runLongRuns }, wiring.captures) : undefined,
  };
}
