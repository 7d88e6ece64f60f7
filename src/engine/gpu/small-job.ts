import type { HostMemory } from '../../device/backend.js';
import type { Routine } from '../../device/routine.js';
import { bytesOf } from '../../schema/storage.js';
import { REPORT } from '../code/report.js';
import { undoBytesOf } from '../plan.js';
import { admitWindow, hostBytes, makeHeapRoom, storeArguments, type RowJob, type ColumnLeaf } from '../row-job.js';
import type { Take } from '../scratch.js';
import { makeRoom, type GpuRowContext, type Placed } from './row-context.js';
import type { GpuSettings } from './settings.js';
import { MAX_SMALL_JOB_ROWS, ROWS_PER_GROUP, smallJobRoutine } from './small-job-kernel.js';
import { stopOnAbort } from './stop.js';

/** A leaf up to this size is packed with the others, which is faster than a copy of its own. */
const MAX_PACKED_BYTES = 64 << 10;

export const isSmallJob = ({ rows, source }: RowJob, settings: GpuSettings): boolean =>
  rows <= Math.min(settings.smallJobRows, MAX_SMALL_JOB_ROWS) && rows * undoBytesOf(source.types) <= settings.undoBytes;

/**
 * Runs a job of few rows as one copy in, one launch, one copy out and one wait. For that, its inputs, its report and its
 * replies lie side by side, on the device and in pinned memory. It launches again only after it has had to make room.
 */
export async function runSmallJob(job: RowJob, context: GpuRowContext): Promise<void> {
  const { analysis, backend, outboxes, packing, queues, routines, scratch, stopWord, stores } = context;
  const { compute } = queues;
  const { rows, source, signal } = job;
  const whole = { first: 0, rows };
  const routine = routines.get([source, smallJobRoutine], () => smallJobRoutine(analysis, source));
  const at = await scratch.carve((take) => layOut(job, routine, take));
  await packing.reserve(Math.max(MAX_PACKED_BYTES, 2 ** Math.ceil(Math.log2(at.end - at.start))));
  const packed = (packing.memory as HostMemory).bytes;
  const mirror = (address: number, end: number): Uint8Array => packed.subarray(address - at.start, end - at.start);
  const wordsAt = (address: number, count: number): Uint32Array =>
    new Uint32Array(packed.buffer, packed.byteOffset + address - at.start, count);
  const onHost = (leaves: Placed[]) =>
    leaves
      .filter(({ part }) => typeof part !== 'number')
      .map((each) => [each.address, hostBytes(each, whole)] as const);
  const isPacked = (address: number): boolean => address < at.end;

  for (const [address, bytes] of onHost(at.inputs)) {
    if (isPacked(address)) packed.set(bytes, address - at.start);
    else compute.write(address, bytes);
  }
  mirror(at.over, at.failures).fill(0);
  compute.write(at.start, mirror(at.start, at.failures));

  using _ = stopOnAbort(signal, queues, at.report);
  const columns = job.columns([...at.inputs, ...at.replies].map(({ address }) => address));
  const replies = onHost(at.replies);
  const report = wordsAt(at.report, REPORT.words);
  const tried = new Set<number>();
  for (let from = 0; from < rows && !signal.aborted;) {
    const window = await admitWindow(job, stores, { first: from, rows: rows - from });
    const values = {
      ...at,
      ...(await outboxes.buffersFor(source, rows)),
      stopWord: stopWord?.address,
      ...context.reports.addresses,
      stores: storeArguments(source, stores),
      columns,
      from,
      rows: from + window.rows,
      firstRow: 0,
      now: job.now,
    };
    job.onBegin?.();
    compute.launch(routine.programOn(backend), Math.ceil(window.rows / ROWS_PER_GROUP), routine.arguments(values));
    compute.read(mirror(at.report, at.end), at.report);
    for (const [address, bytes] of replies) if (!isPacked(address)) compute.read(bytes, address);
    await compute.finished();

    if (!report[REPORT.bufferFull] && !report[REPORT.noSlot]) {
      from += window.rows;
      tried.clear();
      continue;
    }
    if (report[REPORT.bufferFull]) await outboxes.growBuffers(report).then(() => makeHeapRoom(stores));
    if (report[REPORT.noSlot]) await makeRoom(job, context, report, tried);
    report[REPORT.noSlot] = 0;
    compute.write(at.report, bytesOf(report.slice(0, REPORT.longRuns)));
  }

  // After an abort the caller may be using its columns again.
  for (const [address, bytes] of signal.aborted ? [] : replies)
    if (isPacked(address)) bytes.set(mirror(address, address + bytes.length));
  await outboxes.collect(rows, report);
  if (report[REPORT.failed] > 0)
    await job.onFailures(wordsAt(at.failures, 2 * report[REPORT.failed]), await context.reports.failuresOf(routine));
}

/** Lays out a job. From `start` to `end` is packed: up to `failures` is copied in, and from `report` on is copied out. */
function layOut({ rows, keys, args, replies, source }: RowJob, routine: Routine, take: Take) {
  const sizeOf = ({ rowBytes, perRow }: ColumnLeaf): number => rowBytes * (perRow ? rows : 1);
  const pack = (leaf: ColumnLeaf): number | undefined =>
    typeof leaf.part === 'number' ? leaf.part : sizeOf(leaf) <= MAX_PACKED_BYTES ? take(sizeOf(leaf)) : undefined;
  const place = (leaves: readonly ColumnLeaf[], addresses: (number | undefined)[]): Placed[] =>
    leaves.map((leaf, i) => ({ ...leaf, address: addresses[i] ?? take(sizeOf(leaf)) }));

  const inputs = [keys, ...args];
  const [start, inputAddresses] = [take(0), inputs.map(pack)];
  const [over, report, failures] = [take(rows), take(4 * REPORT.words), take(8 * rows)];
  const [replyAddresses, end] = [replies.map(pack), take(0)];
  return {
    start,
    over,
    report,
    failures,
    end,
    inputs: place(inputs, inputAddresses),
    replies: place(replies, replyAddresses),
    undo: take(routine.uses('undo') ? rows * undoBytesOf(source.types) : 0),
  };
}
