// A call to all of a type's actors, run in the order of their slots. No key is looked up, and memory is read from end
// to end. Only the replies are scattered, into the order of the keys, and no turn waits for those writes.

import type { CpuBackend } from '../../device/backend.js';
import { bytesOf, type TypedArray } from '../../schema/storage.js';
import { mayLackRoom } from '../code/row-source.js';
import type { RunnerContext } from '../executor.js';
import { undoBytesOf } from '../plan.js';
import { inSlices } from '../query/slices.js';
import type { RowJob } from '../row-job.js';
import { unlessOutOfMemory, type Scratch } from '../scratch.js';
import { WORK_PER_SLICE } from './settings.js';
import { sweepRoutine } from './sweep-kernel.js';

/** With more slots than this for each actor, looking up the keys is quicker. */
const MAX_SLOTS_PER_ROW = 8;
/** Replies are held for every row at once. Past the first size they are not kept for the next call, and past the second there is no sweep. */
const [KEPT_BYTES, MAX_BYTES] = [32 << 20, 512 << 20];
/** More groups than threads even out their work, if some ranges have more actors. */
const GROUPS_PER_THREAD = 4;
/** About what it costs to list a row that failed. */
const STEPS_PER_FAILURE = 4;

/** Runs a job to all actors as a sweep, and gives whether it could. A turn that sends, emits or logs would show the order, and none may stall. */
export async function trySweep(
  job: RowJob,
  backend: CpuBackend,
  context: RunnerContext,
  scratch: Scratch,
): Promise<boolean> {
  const { source } = job;
  if (mayLackRoom(source) || source.logs) return false;
  const { analysis, device, routines, stores, stopWord } = context;
  const store = stores[source.types[0].id];
  const [{ placed }, { slotCount }] = [store.keys, store.slots];
  const bytes = job.replies.reduce((sum, { rowBytes }) => sum + rowBytes * job.rows, 4 * slotCount);
  if (placed?.slots.length !== job.rows || slotCount > MAX_SLOTS_PER_ROW * job.rows || bytes > MAX_BYTES) return false;

  const routine = routines.get([source, sweepRoutine], () => sweepRoutine(analysis, source));
  const undoBytes = routine.uses('undo') ? undoBytesOf(source.types) : 0;
  const groups = backend.threads * (undoBytes > 0 ? 1 : GROUPS_PER_THREAD);
  const at = await unlessOutOfMemory(
    scratch.carve((take) => ({
      ranges: take(8 * groups),
      hasFailed: take(4),
      failures: take(4 * slotCount),
      undo: take(groups * undoBytes),
      args: job.args.map(({ rowBytes }) => take(rowBytes)),
      replies: job.replies.map(({ rowBytes }) => take(rowBytes * job.rows)),
    })),
  );
  if (!at) return false;
  using _ = bytes > KEPT_BYTES ? scratch : undefined;
  const wordsAt = (address: number, count: number): Uint32Array =>
    new Uint32Array(backend.view(address, 4 * count).buffer, address, count);

  const [ranges, hasFailed] = [wordsAt(at.ranges, 2 * groups), wordsAt(at.hasFailed, 1).fill(0)];
  for (let i = 0; i < ranges.length; i++) ranges[i] = (slotCount * Math.ceil(i / 2)) / groups;
  job.args.forEach(({ part, rowBytes }, i) => backend.view(at.args[i], rowBytes).set(bytesOf(part as TypedArray)));
  const args = routine.arguments({
    ...at,
    decoy: 0,
    // With no replies, nothing depends on the rows, and any words will do.
    rows: job.replies.length > 0 ? await placed.rowsBySlot() : at.failures,
    store: store.argument(),
    columns: job.columns([0, ...at.args, ...at.replies]),
    stopWord: stopWord?.address,
    ...context.reports.addresses,
    now: job.now,
    allowance: (WORK_PER_SLICE.worker * backend.threads) / groups,
  });
  const program = routine.programOn(backend);
  while (!job.signal.aborted && ranges.some((next, i) => i % 2 === 0 && next < ranges[i + 1])) {
    job.onBegin?.();
    await device.order.run((queue) => queue.launch(program, groups, args));
  }
  const failureOf = hasFailed[0] ? await context.reports.failuresOf(routine) : undefined;
  if (job.signal.aborted) return true;

  await device.order.run((queue) =>
    job.replies.forEach(({ part }, i) => queue.read(bytesOf(part as TypedArray), at.replies[i])),
  );
  if (!failureOf) return true;
  const [failures, { slots }] = [wordsAt(at.failures, slotCount), placed];
  await inSlices(job.rows, STEPS_PER_FAILURE, (first, end) => {
    const entries: number[] = [];
    for (let row = first; row < end; row++) if (failures[slots[row]] !== 0) entries.push(row, failures[slots[row]]);
    void job.onFailures(Uint32Array.from(entries), failureOf);
  });
  return true;
}
