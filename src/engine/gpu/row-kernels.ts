// Large jobs of rows on a GPU: give each row a ticket with its slot, sort the tickets, and let one lane run each actor's
// rows in order.

import { assume, relaxed, type Group } from '../../compiler/intrinsics.js';
import { Routine, WORDS } from '../../device/routine.js';
import { u32 } from '../../schema/types.js';
import type { Analysis } from '../analysis.js';
import { NO_SLOT, slotOf, storesShapeOf } from '../code/key-table.js';
import { REPORT } from '../code/report.js';
import type { RowSource } from '../code/row-source.js';
import { gatheredRowsOf, longRunsRoutine } from './long-runs.js';
import { isStopped } from './stop.js';
import { actorAt, MAX_ROWS, rowWordAt, ticketParameters, turnParameters, withRun, type Ticketed } from './tickets.js';

export const GROUP_SIZE = 256;

const laneIn = (group: Group, lane: number): number => assume(group.index * GROUP_SIZE + lane, 0, MAX_ROWS);

export function rowRoutines(analysis: Analysis, source: RowSource, longRun: number) {
  const gathers = gatheredRowsOf(source) > 0;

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

  /** Lists a run for the long-run kernel, after finding its end by binary search. */
  function listLongRun(chunk: Ticketed, start: number, rows: number): void {
    let [inside, end] = [assume(start + longRun, 0, MAX_ROWS), rows];
    while (inside + 1 < end) {
      const middle = assume((inside + end) >>> 1, 0, MAX_ROWS);
      if (actorAt(chunk, middle) === actorAt(chunk, start)) inside = middle;
      else end = middle;
    }
    const entry = 2 * relaxed.add(chunk.report, REPORT.longRuns, 1);
    [chunk.longRuns[entry], chunk.longRuns[entry + 1]] = [start, end];
  }

  function runTurns(group: Group, chunk: Ticketed): void {
    const [rows, lanes] = [assume(chunk.rows, 0, MAX_ROWS), assume(chunk.lanes, 1, MAX_ROWS)];
    group.each((own) => {
      const lane = laneIn(group, own);
      if (lane >= lanes) return;
      for (let start = lane; start < rows; start += lanes) {
        const actor = actorAt(chunk, start);
        if (start > 0 && actorAt(chunk, start - 1) === actor) continue;
        if (gathers && start + longRun < rows && actorAt(chunk, start + longRun) === actor) {
          listLongRun(chunk, start, rows);
          continue;
        }
        if (isStopped(chunk)) return;
        withRun(analysis, source, chunk, { start, lane, firstFailure: 0, isBounded: gathers }, (run) => {
          let position = start;
          do {
            if (!run(position, rowWordAt(chunk, position), (row) => source.messageAt(chunk.columns, row))) break;
            position = assume(position + 1, 0, MAX_ROWS);
          } while (position < rows && actorAt(chunk, position) === actor);
        });
      }
    });
  }

  const routineOf = (body: typeof runTurns, parameters: object): Routine =>
    new Routine({ parameters, groupSize: GROUP_SIZE, body }, analysis.captures);
  const lookUp = { stores: storesShapeOf(source.types), columns: source.columns, rows: u32, report: WORDS };
  return {
    tickets: routineOf(issueTickets, { ...lookUp, ...ticketParameters(source) }),
    turns: routineOf(runTurns, turnParameters(source)),
    /** Left out if the arguments are too large to gather. */
    longRuns: gathers ? longRunsRoutine(analysis, source) : undefined,
  };
}
