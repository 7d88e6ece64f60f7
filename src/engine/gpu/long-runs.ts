// The kernel for actors that have many rows in a chunk. One actor's turns are a serial chain, so the rest of its warp
// takes what work it can: it fetches arguments before the turns, and computes replies after them.

import { assume, compileTime, copyInto, recordAt, unroll, type Group } from '../../compiler/intrinsics.js';
import { Routine } from '../../device/routine.js';
import { layoutOf, roundUp } from '../../schema/layout.js';
import { defineShape, structShape, type Shape } from '../../schema/shape.js';
import { u32, u8 } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import type { Analysis } from '../analysis.js';
import { activate } from '../code/activation.js';
import { REPORT } from '../code/report.js';
import type { RowSource } from '../code/row-source.js';
import { openLane } from '../code/rows.js';
import type { Slot } from '../code/slot.js';
import { undoBytesOf, type TypePlan } from '../plan.js';
import { isStopped, watchForStop } from './stop.js';
import { MAX_ROWS, rowIn, rowWordAt, turnParameters, withActorAt, withRun, type Ticketed } from './tickets.js';

const WARP = 32;
const GATHERED_BYTES = 8 << 10;
const [MIN_GATHERED_ROWS, MAX_GATHERED_ROWS] = [8, 256];
/** The largest state that is checkpointed for replay. A larger one would cost more to copy than replay saves. */
const MAX_CHECKPOINT_BYTES = 256;

/** Added to this kernel's failure numbers, to tell them from those of the kernel for short runs. */
export const LONG_RUN_FAILURES = 1 << 28;

/** How many rows' arguments are fetched at a time, or 0 if they are too large for that. */
export function gatheredRowsOf({ gatheredBytes }: RowSource): number {
  const rows = Math.min(MAX_GATHERED_ROWS, Math.floor(GATHERED_BYTES / gatheredBytes));
  return rows < MIN_GATHERED_ROWS ? 0 : rows;
}

/** How many turns each lane replays, which is how many there are between two checkpoints. */
export const rowsPerLaneOf = (source: RowSource): number => Math.ceil(gatheredRowsOf(source) / WARP);

/** The shape of a checkpoint: an array of one slot without its key. */
function checkpointShapeOf({ slot }: TypePlan): Shape {
  const { key: _, ...fields } = slot.fields;
  return defineShape({ kind: 'array', of: structShape(fields, 'checkpoint'), length: 1 });
}

const checkpointBytesOf = ({ types }: RowSource): number =>
  roundUp(Math.max(...types.map((type) => layoutOf(checkpointShapeOf(type)).bytes)), 8);

/**
 * Whether turns can be run twice: their state is all in registers, they have no other effect, and both runs must agree.
 * With `fastMath` the driver may round the two copies differently, and one could fail where the other commits.
 */
export const canReplay = ({ plan, draws }: Analysis, source: RowSource): boolean =>
  !source.sends &&
  !source.emits &&
  !source.logs &&
  !source.isInterruptible &&
  checkpointBytesOf(source) <= MAX_CHECKPOINT_BYTES &&
  source.types.every((type) => undoBytesOf([type]) === 0 && !type.tracking?.pages && !draws[type.id]) &&
  !plan.methods.some((method) => method?.handler.mode.fast && source.types.includes(method.type));

export function longRunsRoutine(analysis: Analysis, source: RowSource): Routine {
  const { gatheredBytes } = source;
  const gatheredRows = gatheredRowsOf(source);
  const rowsPerLane = rowsPerLaneOf(source);
  const [checkpointBytes, replays] = [checkpointBytesOf(source), canReplay(analysis, source)];

  function body(group: Group, chunk: Ticketed): void {
    const { columns, stores } = chunk;
    const gathered = group.shared(u8, gatheredRows * gatheredBytes + 8);
    const rowWords = group.shared(u32, gatheredRows);
    const checkpoints = group.shared(u8, replays ? WARP * checkpointBytes : 8);
    // Two separate words: a driver may load one in every lane of a phase in which only lane 0 tests it.
    const [isWanted, goesOn] = [group.shared(u32, 1), group.shared(u32, 1)];
    const noUndo = { memory: chunk.undo, offset: 0 };

    const checkpointOf = (type: TypePlan, lane: number): View<Slot> =>
      recordAt(checkpoints, lane * checkpointBytes, compileTime(checkpointShapeOf, type));
    const messageAt = (i: number, row: number, dropsReply = false) =>
      source.gatheredAt(columns, row, gathered, i * gatheredBytes, dropsReply);

    /** Copies rows' arguments to shared memory. It has no branches, so that each lane's loads are in flight together. */
    function gather(lane: number, first: number, count: number): void {
      const indexOf = (step: number): number => Math.min(step * WARP + lane, count - 1);
      const words = Array.from({ length: rowsPerLane }, (_, step) => rowWordAt(chunk, first + indexOf(step)));
      unroll(rowsPerLane, (step) => {
        const i = step * WARP + lane;
        if ((step + 1) * WARP > gatheredRows && i >= gatheredRows) return;
        rowWords[i] = words[step];
        source.gather(columns, rowIn(words[step]), gathered, i * gatheredBytes);
      });
    }

    /** Runs the gathered turns with their replies, and gives whether it ran them all. */
    function runWhole(first: number, count: number): boolean {
      let i = 0;
      const run = { start: first, lane: group.index, firstFailure: LONG_RUN_FAILURES, isBounded: true };
      withRun(analysis, source, chunk, run, (runTicket) => {
        for (; i < count; i++) if (!runTicket(first + i, rowWords[i], (row) => messageAt(i, row))) break;
      });
      return i === count;
    }

    /** Runs the turns for their state alone, with a checkpoint at each lane's share. Gives whether it ran them all. */
    function runForState(first: number, count: number): boolean {
      let isWhole = true;
      withActorAt(source, chunk, first, (type, slot, key) => {
        const actor = activate(analysis, type, stores[type.id], slot, key, noUndo);
        const mayGoOn = watchForStop(chunk);
        shares: for (let lane = 0; lane * rowsPerLane < count; lane = assume(lane + 1, 0, WARP)) {
          copyInto(checkpointOf(type, lane), 0, actor.held);
          for (let i = lane * rowsPerLane, end = Math.min(i + rowsPerLane, count); i < end; i++) {
            if (mayGoOn(messageAt(i, 0, true).run(type, actor, { now: chunk.now }).steps)) continue;
            isWhole = false;
            break shares;
          }
        }
        actor.close();
      });
      return isWhole;
    }

    /** Runs a lane's share of the turns again, for their replies and failures. */
    function replay(lane: number, first: number, count: number): void {
      const output = openLane(analysis, source, chunk, 1);
      withActorAt(source, chunk, first, (type, slot, key) => {
        const actor = activate(analysis, type, stores[type.id], slot, key, noUndo, checkpointOf(type, lane)[0]);
        for (let i = lane * rowsPerLane, end = Math.min(i + rowsPerLane, count); i < end; i++) {
          const row = rowIn(rowWords[i]);
          const { failure, steps } = messageAt(i, row).run(type, actor, output.env);
          output.record(row, { failure: failure && failure + LONG_RUN_FAILURES, steps });
        }
      });
    }

    const runs = assume(chunk.report[REPORT.longRuns], 0, MAX_ROWS);
    for (let run = assume(group.index, 0, MAX_ROWS); run < runs; run += assume(group.count, 1, MAX_ROWS)) {
      const end = assume(chunk.longRuns[2 * run + 1], 0, MAX_ROWS);
      for (let first = assume(chunk.longRuns[2 * run], 0, MAX_ROWS); first < end; first += gatheredRows) {
        const count = assume(Math.min(gatheredRows, end - first), 1, gatheredRows);
        group.each((lane) => {
          if (lane === 0) isWanted[0] = Number(!isStopped(chunk));
          gather(lane, first, count);
        });
        group.each((lane) => {
          if (lane === 0)
            goesOn[0] = Number(isWanted[0] !== 0 && (replays ? runForState(first, count) : runWhole(first, count)));
        });
        if (!goesOn[0]) break;
        if (!replays) continue;
        group.each((lane) => {
          if (lane * rowsPerLane < count) replay(lane, first, count);
        });
      }
    }
  }

  return new Routine({ parameters: turnParameters(source), groupSize: WARP, body }, analysis.captures);
}
