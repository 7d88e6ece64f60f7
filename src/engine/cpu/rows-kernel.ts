import { assume, recordAt, relaxed, type Group } from '../../compiler/intrinsics.js';
import { pointerTo, Routine } from '../../device/routine.js';
import { u32, u8 } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import { activate } from '../code/activation.js';
import { findOrClaim, hashOf, isInRange, scale } from '../code/key-table.js';
import type { RowSource } from '../code/row-source.js';
import { openLane, REPORT, rowParameters, type Rows } from '../code/rows.js';
import { bitsOf } from '../code/slot.js';
import { TRAY_BLOCK } from '../mail/tray-buffer.js';
import { undoBytesOf } from '../plan.js';
import type { Wiring } from '../wiring.js';

/** Each lane has a cache line, whose first word is the row that it goes on from. */
export const PROGRESS_WORDS = 16;

/** How many of its rows a lane picks out, and touches the slots of, before it runs them. */
const TILE = 256;
/** Dense keys are dealt out in blocks of about this size, so that threads seldom share a cache line. */
const BLOCK_BYTES = 1024;
const BYTES = pointerTo(u8);

interface Partition extends Rows {
  progress: View<number>;
  allowance: number;
}

/** Each group reads every key, and runs the rows whose keys it owns, in order. So no sort and no lock is needed. */
export function rowsRoutine(wiring: Wiring, source: RowSource): Routine {
  const blockShifts = wiring.plan.types.map(({ slotBytes }) =>
    Math.max(0, Math.ceil(Math.log2(BLOCK_BYTES / slotBytes))),
  );
  const undoBytes = undoBytesOf(source.types);

  function serve(chunk: Partition, lane: number, lanes: number): void {
    const { stores, columns, progress, allowance } = chunk;
    const end = assume(chunk.rows, 0, 2 ** 30);
    const [rows, homes] = [new Uint32Array(TILE), new Uint32Array(TILE)];
    const rowAt = (i: number): number => assume(rows[i], 0, 2 ** 30);
    const undoArea = { memory: chunk.undo, offset: lane * undoBytes };
    const output = openLane(wiring, source, chunk, lane, TRAY_BLOCK);
    let next = assume(progress[lane * PROGRESS_WORDS], 0, 2 ** 30);
    let [work, touched] = [0, 0];

    function pick(): number {
      let count = 0;
      for (; next < end && count < TILE; next++) {
        const message = source.messageAt(columns, next);
        message.withType((type) => {
          const key = message.keyFor(type);
          const { salt, capacity } = stores[type.id];
          const hash = type.hashed
            ? hashOf(bitsOf(key), salt)
            : Math.imul((key as number) >>> blockShifts[type.id], 0x9e3779b1) >>> 0;
          rows[count] = next;
          homes[count] = type.hashed ? scale(hash, capacity) : (key as number);
          // The host has checked dense keys, but the caller can still change the column.
          count += Number(scale(hash, lanes) === lane) & Number(isInRange(type, key));
        });
      }
      return count;
    }

    /** With nothing else between these loads, their cache misses overlap. It is the nearest thing to a prefetch. */
    function touch(count: number): void {
      for (let i = 0; i < count; i++) {
        source.messageAt(columns, rowAt(i)).withType((type) => {
          const bytes = recordAt<View<number>>(stores[type.id].slots, homes[i] * type.slotBytes, BYTES);
          touched ^= bytes[0] ^ bytes[type.slotBytes - 1];
        });
      }
    }

    /** Gives whether the row is over. */
    function run(row: number, home: number): boolean {
      const message = source.messageAt(columns, row);
      let over = false;
      message.withType((type) => {
        const [store, key] = [stores[type.id], message.keyFor(type)];
        const slot = type.hashed ? findOrClaim(type, store, bitsOf(key), home) : home;
        if (slot < 0) return relaxed.store(chunk.report, REPORT.noSlot, type.id + 1);
        const actor = activate(wiring, type, store, slot, key, undoArea);
        const outcome = message.run(type, actor, output.around);
        actor.close();
        work += 1 + outcome.steps;
        over = output.record(row, outcome);
      });
      return over;
    }

    tiles: while (next < end) {
      const count = pick();
      touch(count);
      for (let i = 0; i < count; i++) {
        if (work < allowance && run(rowAt(i), homes[i])) continue;
        next = rowAt(i);
        break tiles;
      }
    }
    output.close();
    progress[lane * PROGRESS_WORDS] = next;
    progress[lane * PROGRESS_WORDS + 1] = touched >>> 0;
  }

  const parameters = { ...rowParameters(source), progress: pointerTo(u32), allowance: u32 };
  const body = (group: Group, chunk: Partition): void =>
    group.each(() => serve(chunk, assume(group.index, 0, 1023), group.count));
  return new Routine({ parameters, groupSize: 1, body }, wiring.captures);
}
