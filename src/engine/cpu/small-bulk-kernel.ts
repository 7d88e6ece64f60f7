import { assume, type Group } from '../../compiler/intrinsics.js';
import { pointerTo, Routine } from '../../device/routine.js';
import { f64, u32, u8 } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import type { Analysis } from '../analysis.js';
import { activate, usedBy } from '../code/activation.js';
import { openRounds, plainEnvironment, serialParameters, type SerialTargets } from '../code/delivery.js';
import { isInRange, MAX_CAPACITY } from '../code/key-table.js';
import type { RowSource } from '../code/row-source.js';
import { bitsOf } from '../code/slot.js';
import type { Method } from '../plan.js';
import { isStall, STALL } from '../stall.js';
import { openTile, TILE } from './recent-slots.js';
import { WORK_PER_SLICE } from './settings.js';
import { touch } from './touch.js';

/** The words through which the host and the kernel tell each other what changes from call to call. */
export const CONTROL = { words: 7, rows: 0, done: 1, failed: 2, touched: 3, work: 4, stall: 5, hits: 6 };

interface SmallBulk extends SerialTargets {
  columns: never;
  control: View<number>;
  /** A row and its failure, for each that failed. */
  failures: View<number>;
  recent: View<number>;
  undo: View<number>;
  now: View<number>;
}

/**
 * Runs a bulk call's rows in order on one lane, from `done` up to the first that needs the host. What they send and emit goes
 * straight into the next round, as that of single calls does. It runs none if a dense key is out of range.
 */
export function smallBulkRoutine(analysis: Analysis, method: Method, source: RowSource): Routine {
  const { type } = method;

  function serve(call: SmallBulk): void {
    const { columns, control, failures } = call;
    const [store, now] = [call.stores[type.id], call.now[0]];
    const keyAt = (row: number) => source.messageAt(columns, row).keyFor(type);
    const rounds = source.sends || source.emits ? openRounds(analysis, call, now) : undefined;
    const env = usedBy(analysis, method, rounds?.env ?? plainEnvironment(analysis, call, now));
    const tile = openTile(type, store, call.recent);
    let rows = assume(control[CONTROL.rows], 0, 2 ** 30);
    const start = assume(control[CONTROL.done], 0, 2 ** 30);
    let [done, failed, work] = [start, 0, 0];
    control[CONTROL.stall] = 0;

    /** Gives whether the row is over. */
    function run(row: number, slot: number): boolean {
      if (work >= WORK_PER_SLICE.here) return false;
      const actor = activate(analysis, type, store, slot, keyAt(row), { memory: call.undo, offset: 0 });
      const { failure, steps } = source.messageAt(columns, row).run(type, actor, env);
      actor.close();
      work += steps;
      if (failure === 0) return true;
      if (isStall(failure)) return ((control[CONTROL.stall] = failure), false);
      failures[2 * failed] = row;
      failures[2 * failed + 1] = failure;
      failed = assume(failed + 1, 0, 2 ** 30);
      return true;
    }

    if (type.denseCount !== undefined) {
      let valid = 1;
      for (let row = 0; row < rows; row++) valid &= Number(isInRange(type, keyAt(row)));
      if (!valid) rows = 0;
    }
    for (let first = start; first < rows && done === first; first += TILE) {
      const wanted = Math.min(TILE, rows - first);
      let count = wanted;
      if (type.hashed) count = tile.locate(count, (i) => bitsOf(keyAt(first + i)));
      else for (let i = 0; i < count; i++) tile.touched ^= touch(type, store, keyAt(first + i) as number);
      const slotOf = (i: number): number =>
        type.hashed ? assume(tile.slots[i], 0, MAX_CAPACITY) : (keyAt(first + i) as number);
      let i = 0;
      for (; i < count; i++) if (!run(first + i, slotOf(i))) break;
      if (i === count && count < wanted) control[CONTROL.stall] = STALL.noSlot;
      done = first + i;
    }
    rounds?.close();
    control[CONTROL.done] = done;
    control[CONTROL.failed] = failed;
    control[CONTROL.hits] = tile.hits;
    control[CONTROL.work] = Math.min(work + done - start, WORK_PER_SLICE.here);
    control[CONTROL.touched] = tile.touched >>> 0;
  }

  const parameters = {
    ...serialParameters(analysis),
    columns: source.columns,
    control: pointerTo(u32),
    failures: pointerTo(u32),
    recent: pointerTo(u32),
    undo: pointerTo(u8),
    now: pointerTo(f64),
  };
  const body = (group: Group, call: SmallBulk): void => group.each(() => serve(call));
  return new Routine({ parameters, groupSize: 1, runsAlone: true, body }, analysis.captures);
}
