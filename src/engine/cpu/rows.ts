import type { CpuBackend, Memory } from '../../device/backend.js';
import { copyBytes } from '../../device/cpu/bytes.js';
import type { Routine } from '../../device/routine.js';
import { REPORT } from '../code/report.js';
import type { RunnerContext } from '../executor.js';
import { undoBytesOf } from '../plan.js';
import {
  admitWindow,
  chunksOf,
  hostBytes,
  makeHeapRoom,
  storeArguments,
  type RowJob,
  type ColumnLeaf,
} from '../row-job.js';
import { sizeOfLayout, takingFrom, type Scratch, type Take } from '../scratch.js';
import { runInline, wordsAt } from './calls.js';
import { PROGRESS_WORDS } from './rows-kernel.js';
import { WORK_PER_SLICE, type CpuSettings } from './settings.js';

/** Where a leaf is in the backend's memory: all of it, or one chunk at a time in each of two staging buffers. */
type Placed = ColumnLeaf & ({ readonly address: number } | { readonly staging: readonly number[] });

export interface CpuRowContext extends RunnerContext {
  readonly backend: CpuBackend;
  readonly scratch: Scratch;
  /** The memory of small bulk calls. The rest of one can then run here even on a full device. */
  readonly spare: Memory | undefined;
  readonly settings: CpuSettings;
  readonly routine: Routine;
}

/** Where a job's columns and working memory are. */
function layOut(job: RowJob, { backend, settings, routine }: CpuRowContext, take: Take) {
  const inputs = [job.keys, ...job.args];
  const rowBytes = [...inputs, ...job.replies].reduce((sum, leaf) => sum + (leaf.perRow ? leaf.rowBytes : 0), 0);
  const chunkRows = Math.min(job.rows, Math.ceil(settings.chunkBytes / rowBytes));
  const place = (leaf: ColumnLeaf): Placed => {
    const address = typeof leaf.part === 'number' ? leaf.part : backend.addressOf(leaf.part);
    if (address !== undefined) return { ...leaf, address };
    const buffers = chunkRows < job.rows ? [0, 1] : [0];
    return { ...leaf, staging: buffers.map(() => take(leaf.rowBytes * (leaf.perRow ? chunkRows : 1))) };
  };
  const addresses = {
    progress: take(backend.threads * PROGRESS_WORDS * 4),
    report: take(REPORT.words * 4),
    failures: take(chunkRows * 8),
    undo: take(routine.uses('undo') ? backend.threads * undoBytesOf(job.source.types) : 0),
  };
  return { chunkRows, addresses, inputs: inputs.map(place), outputs: job.replies.map(place) };
}

/** Runs a job of rows. While the workers run a chunk, the calling thread copies the last one out and the next one in. */
export async function runCpuRows(job: RowJob, context: CpuRowContext): Promise<void> {
  const { backend, device, outboxes, routine, scratch, spare, settings, stopWord, stores } = context;
  const layOutJob = (take: Take) => layOut(job, context, take);
  const { chunkRows, addresses, inputs, outputs } =
    spare && sizeOfLayout(layOutJob) <= spare.byteLength
      ? layOutJob(takingFrom(spare.address))
      : await scratch.carve(layOutJob);
  const chunks = chunksOf({ first: 0, rows: job.rows }, chunkRows);
  const progress = wordsAt(backend, addresses.progress, backend.threads * PROGRESS_WORDS);
  const report = wordsAt(backend, addresses.report, REPORT.words);

  /** Runs one chunk. It calls `meanwhile` once, while the workers are running if they are used. */
  async function runChunk(index: number, meanwhile: (() => void) | undefined): Promise<void> {
    const chunk = chunks[index];
    progress.fill(0);
    report.fill(0);
    const lanes = Array.from({ length: backend.threads }, (_, lane) => lane * PROGRESS_WORDS);
    const columns = job.columns([...inputs, ...outputs].map((leaf) => addressIn(leaf, index)));
    const program = routine.programOn(backend);
    // A small job runs on the calling thread, where one lane does every lane's rows, until it turns out to be long.
    let inline = job.rows <= settings.inlineRows * (job.areTimers ? 4 : 1);

    for (let done = 0; done < chunk.rows && !job.signal.aborted;) {
      const rows = done + (await admitWindow(job, stores, { first: chunk.first + done, rows: chunk.rows - done })).rows;
      const args = routine.arguments({
        ...addresses,
        ...(await outboxes.buffersFor(job.source, chunk.rows)),
        stopWord: stopWord?.address,
        ...context.reports.addresses,
        stores: storeArguments(job.source, stores),
        columns,
        rows,
        firstRow: chunk.first,
        jobRows: job.rows,
        now: job.now,
        allowance: inline ? WORK_PER_SLICE.here : WORK_PER_SLICE.worker,
      });
      job.onBegin?.();
      if (inline) {
        runInline(backend, program, args, stopWord);
        for (const lane of lanes) progress[lane] = progress[0];
        // An interrupted turn reports a full buffer too, and would be interrupted again if it stayed here.
        const lackedRoom = report[REPORT.noSlot] > 0 || (report[REPORT.bufferFull] > 0 && !job.source.isInterruptible);
        inline = progress[0] === rows || lackedRoom;
      } else {
        await device.order.run((queue) => {
          queue.launch(program, backend.threads, args);
          meanwhile?.();
          meanwhile = undefined;
        });
      }
      if (report[REPORT.bufferFull]) await outboxes.growBuffers(report).then(() => makeHeapRoom(stores));
      if (report[REPORT.noSlot]) await stores[report[REPORT.noSlot] - 1].makeRoom(false, job);
      report[REPORT.noSlot] = 0;
      done = Math.min(...lanes.map((lane) => progress[lane]));
    }
    meanwhile?.();
  }

  function addressIn(leaf: Placed, index: number): number {
    if ('staging' in leaf) return leaf.staging[index % 2];
    return leaf.address + (leaf.perRow ? chunks[index].first * leaf.rowBytes : 0);
  }

  function copy(leaves: readonly Placed[], index: number): void {
    // After an abort the caller may be using its columns again.
    if (job.signal.aborted) return;
    for (const leaf of leaves.filter((each) => 'staging' in each)) {
      const host = hostBytes(leaf, chunks[index]);
      const staged = backend.view(addressIn(leaf, index), host.length);
      if (leaves === inputs) copyBytes(staged, host);
      else copyBytes(host, staged);
    }
  }

  await job.checkKeys?.();
  const last = chunks.length - 1;
  copy(inputs, 0);
  for (let index = 0; index <= last && !job.signal.aborted; index++) {
    await runChunk(index, () => {
      if (index > 0) copy(outputs, index - 1);
      if (index < last) copy(inputs, index + 1);
    });
    await outboxes.collect(chunks[index].rows, report);
    const failed = report[REPORT.failed];
    if (failed === 0) continue;
    await job.onFailures(wordsAt(backend, addresses.failures, 2 * failed), await context.reports.failuresOf(routine));
  }
  copy(outputs, last);
}
