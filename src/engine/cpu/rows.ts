import type { CpuBackend } from '../../device/backend.js';
import { copyBytes } from '../../device/cpu/bytes.js';
import type { Routine } from '../../device/routine.js';
import { REPORT } from '../code/rows.js';
import type { RunnerContext } from '../executor.js';
import { undoBytesOf } from '../plan.js';
import {
  admitWindow,
  chunksOf,
  hostBytes,
  storeArguments,
  type Chunk,
  type RowJob,
  type ColumnLeaf,
} from '../row-job.js';
import type { Scratch, Take } from '../scratch.js';
import { runInline, wordsAt } from './calls.js';
import { PROGRESS_WORDS } from './rows-kernel.js';
import { WORK_PER_SLICE, type CpuSettings } from './settings.js';

/** Where a leaf is in the backend's memory: all of it, or one chunk at a time in each of two staging buffers. */
type Placed = ColumnLeaf & ({ readonly address: number } | { readonly staging: readonly number[] });

export interface CpuRowContext extends RunnerContext {
  readonly backend: CpuBackend;
  readonly scratch: Scratch;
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
    return { ...leaf, staging: [0, 1].map(() => take(leaf.rowBytes * (leaf.perRow ? chunkRows : 1))) };
  };
  const addresses = {
    progress: take(backend.threads * PROGRESS_WORDS * 4),
    report: take(REPORT.words * 4),
    failures: take(chunkRows * 8),
    undo: take(routine.uses('undo') ? backend.threads * undoBytesOf(job.source.types) : 0),
  };
  return { chunkRows, addresses, inputs: inputs.map(place), outputs: job.replies.map(place) };
}
type Layout = ReturnType<typeof layOut>;

export async function runCpuRows(job: RowJob, context: CpuRowContext): Promise<void> {
  await new CpuRowRun(job, context, await context.scratch.carve((take) => layOut(job, context, take))).run();
}

/** One job of rows. While the workers run a chunk, the calling thread copies the last one out and the next one in. */
class CpuRowRun {
  readonly #job: RowJob;
  readonly #context: CpuRowContext;
  readonly #layout: Layout;
  readonly #chunks: Chunk[];
  readonly #progress: Uint32Array;
  readonly #report: Uint32Array;

  constructor(job: RowJob, context: CpuRowContext, layout: Layout) {
    const { backend } = context;
    this.#job = job;
    this.#context = context;
    this.#layout = layout;
    this.#chunks = chunksOf({ first: 0, rows: job.rows }, layout.chunkRows);
    this.#progress = wordsAt(backend, layout.addresses.progress, backend.threads * PROGRESS_WORDS);
    this.#report = wordsAt(backend, layout.addresses.report, REPORT.words);
  }

  async run(): Promise<void> {
    const { backend, outboxes, routine } = this.#context;
    const [job, { addresses, inputs, outputs }] = [this.#job, this.#layout];
    await job.checkKeys?.();
    const last = this.#chunks.length - 1;
    this.#copy(inputs, 0);
    for (let index = 0; index <= last && !job.signal.aborted; index++) {
      await this.#runChunk(index, () => {
        if (index > 0) this.#copy(outputs, index - 1);
        if (index < last) this.#copy(inputs, index + 1);
      });
      await outboxes.collect(this.#chunks[index].rows, this.#report);
      const failed = this.#report[REPORT.failed];
      if (failed === 0) continue;
      await job.onFailures(wordsAt(backend, addresses.failures, 2 * failed), (failure) => routine.error(failure));
    }
    this.#copy(outputs, last);
  }

  /** Runs one chunk. It calls `meanwhile` once, while the workers are running if they are used. */
  async #runChunk(index: number, meanwhile: (() => void) | undefined): Promise<void> {
    const { backend, device, outboxes, routine, settings, stopWord, stores } = this.#context;
    const [job, chunk, { addresses, inputs, outputs }] = [this.#job, this.#chunks[index], this.#layout];
    const [progress, report] = [this.#progress.fill(0), this.#report.fill(0)];
    const lanes = Array.from({ length: backend.threads }, (_, lane) => lane * PROGRESS_WORDS);
    const columns = job.columns([...inputs, ...outputs].map((leaf) => this.#addressIn(leaf, index)));
    const program = routine.programOn(backend);
    // A small job runs on the calling thread, where one lane does every lane's rows, until it turns out to be long.
    let inline = job.rows <= settings.inlineRows;

    for (let done = 0; done < chunk.rows && !job.signal.aborted;) {
      const rows = done + (await admitWindow(job, stores, { first: chunk.first + done, rows: chunk.rows - done })).rows;
      const args = routine.arguments({
        ...addresses,
        ...(await outboxes.buffersFor(job.source, chunk.rows)),
        stopWord: stopWord?.address,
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
      if (report[REPORT.bufferFull]) await outboxes.growBuffers(report);
      if (report[REPORT.noSlot]) await stores[report[REPORT.noSlot] - 1].makeRoom(false, job);
      report[REPORT.noSlot] = 0;
      done = Math.min(...lanes.map((lane) => progress[lane]));
    }
    meanwhile?.();
  }

  #addressIn(leaf: Placed, index: number): number {
    if ('staging' in leaf) return leaf.staging[index % 2];
    return leaf.address + (leaf.perRow ? this.#chunks[index].first * leaf.rowBytes : 0);
  }

  #copy(leaves: readonly Placed[], index: number): void {
    // After an abort the caller may be using its columns again.
    if (this.#job.signal.aborted) return;
    for (const leaf of leaves.filter((each) => 'staging' in each)) {
      const host = hostBytes(leaf, this.#chunks[index]);
      const staged = this.#context.backend.view(this.#addressIn(leaf, index), host.length);
      if (leaves === this.#layout.inputs) copyBytes(staged, host);
      else copyBytes(host, staged);
    }
  }
}
