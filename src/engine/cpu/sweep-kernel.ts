import { assume, relaxed, type Group } from '../../compiler/intrinsics.js';
import { walkInstructions } from '../../compiler/ir/machine.js';
import { BYTES, Routine, WORDS } from '../../device/routine.js';
import { f64, u32, type Values } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import type { Analysis } from '../analysis.js';
import { activate } from '../code/activation.js';
import { plainEnvironment } from '../code/delivery.js';
import { MAX_CAPACITY, storeShapeOf, type Store } from '../code/key-table.js';
import { reportParameters, type ReportTargets } from '../code/reporter.js';
import type { RowSource } from '../code/row-source.js';
import { keyAt, slotAt, type Key } from '../code/slot.js';
import { undoBytesOf } from '../plan.js';
import { isStall } from '../stall.js';

/** How many slots a group looks at before it runs their actors. Listing those first saves a branch that is hard to predict. */
const SPAN = 256;

/** The position of the parameter `decoy`, which stands for the key where there is none. A kernel that reads it is never run. */
const DECOY = 0;

const SWEEP = {
  /** For each group, the slot to go on from and the slot to end at. */
  ranges: WORDS,
  /** The row of each actor's reply, by slot. */
  rows: WORDS,
  /** The failure of each actor's turn, or 0, by slot. */
  failures: WORDS,
  hasFailed: WORDS,
  undo: BYTES,
  now: f64,
  allowance: u32,
};
type Sweep = Values<typeof SWEEP> &
  ReportTargets & { decoy: View<Key>; store: Store; columns: never; stopWord?: View<number> };

/** The kernel that runs one message on every actor in each group's range of slots. */
export function sweepRoutine(analysis: Analysis, source: RowSource): Routine {
  if (source.types[0].actor.key.kind === 'scalar') return routineOf(analysis, source, true);
  // Copying a text out of its slot costs about as much as a short turn, so see first whether the turn reads its key.
  const keyless = routineOf(analysis, source, false);
  let readsKey = false;
  walkInstructions(
    keyless.machine.body,
    (each) => void (readsKey ||= each.kind === 'load' && each.address.space === DECOY),
  );
  return readsKey ? routineOf(analysis, source, true) : keyless;
}

function routineOf(analysis: Analysis, source: RowSource, hasKeys: boolean): Routine {
  const [type] = source.types;
  const undoBytes = undoBytesOf(source.types);

  function serve(sweep: Sweep, group: number): void {
    const { store, ranges, failures } = sweep;
    const env = plainEnvironment(analysis, sweep, sweep.now);
    const undoArea = { memory: sweep.undo, offset: group * undoBytes };
    const living = new Uint32Array(SPAN + 1);
    const livingAt = (i: number): number => assume(living[i], 0, MAX_CAPACITY);
    const end = assume(ranges[2 * group + 1], 0, MAX_CAPACITY + 1);
    let next = assume(ranges[2 * group], 0, MAX_CAPACITY + 1);
    let [work, failed] = [0, 0];

    /** Runs an actor's turn, and gives false if it was interrupted. */
    function run(slot: number): boolean {
      const key = hasKeys ? keyAt(type, store.slots, slot) : sweep.decoy[0];
      const actor = activate(analysis, type, store, slot, key, undoArea);
      const row = assume(sweep.rows[slot], 0, MAX_CAPACITY);
      const { failure, steps } = source.messageAt(sweep.columns, row).run(type, actor, env);
      actor.close();
      work += 1 + steps;
      failures[slot] = failure;
      failed |= failure;
      return !(source.isInterruptible && isStall(failure));
    }

    while (next < end) {
      let count = 0;
      for (const last = Math.min(end, next + SPAN); next < last; next++) {
        living[count] = next;
        count = assume(count + Number(slotAt(type, store.slots, next).life !== 0), 0, SPAN);
      }
      let done = 0;
      for (; done < count; done++) if (work >= sweep.allowance || !run(livingAt(done))) break;
      if (done === count) continue;
      next = livingAt(done);
      break;
    }
    ranges[2 * group] = next;
    if (failed !== 0) relaxed.store(sweep.hasFailed, 0, 1);
  }

  const parameters = {
    decoy: type.key,
    ...SWEEP,
    ...reportParameters(false),
    store: storeShapeOf(type),
    columns: source.columns,
    ...(source.isInterruptible && { stopWord: WORDS }),
  };
  const body = (group: Group, sweep: Sweep): void => group.each(() => serve(sweep, assume(group.index, 0, 1023)));
  return new Routine({ parameters, groupSize: 1, body }, analysis.captures);
}
