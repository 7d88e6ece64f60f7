import { allocateWhenReady, isOutOfMemory } from './allocator.js';
import type { Queue } from './backend.js';
import { DeviceConsole } from './console.js';
import { EntryBuffer } from './entry-buffer.js';
import { Report, REPORTS } from './launch-report.js';
import { LINE_ROOM, linesIn, type LineFormats } from './lines.js';
import type { Run } from './run.js';
import type { WorkOrder } from './work-order.js';

/** The most that one batch's runs may upload. Beyond it the copies cost far more than the wait that batching saves. */
const MAX_SHARED_UPLOAD_BYTES = 8 << 20;

const launchers = new WeakMap<WorkOrder, Launcher>();

export function launcherOf(order: WorkOrder): Launcher {
  if (!launchers.has(order)) launchers.set(order, new Launcher(order));
  return launchers.get(order)!;
}

/** Runs that are launched back to back, with one wait for them all. */
class LaunchBatch {
  readonly runs: Run[] = [];
  readonly inFlight: Run[] = [];
  /** Set once the batch has begun. */
  queue!: Queue;
  /** The value of `order.idle` just after this batch was queued. If that has changed, other work has come since. */
  idle: unknown;
  #uploadBytes = 0;
  #sharesWithHost = false;
  #written: Set<ArrayBufferLike> | undefined;

  get copiesBack(): boolean {
    return this.#written !== undefined;
  }

  add(run: Run): void {
    this.runs.push(run);
    this.#sharesWithHost ||= run.binding.sharesWithHost;
    for (const { array, written } of run.binding.uploads) {
      this.#uploadBytes += array.byteLength;
      if (written) (this.#written ??= new Set()).add(array.buffer);
    }
  }

  /** Whether a run may join. It may not if it would upload an array that an earlier run has yet to copy back. */
  admits(run: Run): boolean {
    if (!run.canOverlap || this.runs.length === REPORTS) return false;
    const { uploads, sharesWithHost } = run.binding;
    const bytes = uploads.reduce((sum, { array }) => sum + array.byteLength, this.#uploadBytes);
    if (bytes > 0 && (sharesWithHost || this.#sharesWithHost)) return false;
    return bytes <= MAX_SHARED_UPLOAD_BYTES && !uploads.some(({ array }) => this.#written?.has(array.buffer));
  }

  async drain(): Promise<void> {
    await this.queue.finished();
    await this.collect();
  }

  /** Settles the runs in flight, once their kernels have ended. It gives a promise if results have to be read first. */
  collect(): Promise<void> | undefined {
    const runs = this.inFlight.splice(0);
    const end = (): undefined => void runs.forEach((run) => run.end());
    try {
      return runs.filter((run) => run.collect(this.queue)).length > 0 ? this.queue.finished().then(end) : end();
    } catch (error) {
      return Promise.reject(error as Error);
    }
  }
}

/** Groups a device's runs into batches, and launches each batch in its turn. */
class Launcher {
  readonly #order: WorkOrder;
  #reports: ReturnType<typeof Report.allocate> | undefined;
  #lines: EntryBuffer | undefined;
  /** The last batch, until it begins. Runs may still join it. */
  #open: LaunchBatch | undefined;

  constructor(order: WorkOrder) {
    this.#order = order;
  }

  add(run: Run): void {
    const order = this.#order;
    if (this.#open?.idle === order.idle && this.#open.admits(run)) return this.#open.add(run);
    const batch = new LaunchBatch();
    batch.add(run);
    const fail = (error: unknown): void => {
      // The launches may have left their reports in any state.
      this.#reports?.free();
      this.#lines?.close();
      this.#reports = this.#lines = undefined;
      for (const each of batch.runs) each.end(error);
    };
    // The batch shares the wait that `order.run` makes, so a launch that copies nothing back waits only once.
    const launched = order.run((queue) => this.#launch(batch, queue));
    batch.idle = order.idle = launched.then(() => batch.collect()?.catch(fail), fail);
    this.#open = run.canOverlap ? batch : undefined;
  }

  async #launch(batch: LaunchBatch, queue: Queue): Promise<void> {
    if (this.#open === batch) this.#open = undefined;
    const { backend } = this.#order;
    this.#reports ??= await allocateWhenReady(backend, () => Report.allocate(backend));
    const { runs, inFlight } = batch;
    batch.queue = queue;
    for (let next = 0; next < runs.length; next++) {
      const run = runs[next];
      try {
        if (run.isSettled) continue;
        const loading = run.definition.load(backend, run.variant);
        const kernel = 'launch' in loading ? loading : await loading;
        if ((kernel.failureWords ?? 0) > this.#reports.failureWords)
          await this.#enlargeReports(batch, kernel.failureWords!);
        if (kernel.formats) this.#lines ??= await EntryBuffer.allocate(backend, LINE_ROOM);
        const allocating = run.binding.allocateUploads();
        if (allocating) await allocating;
        // A queued launch cannot be taken back, and its time limit would run during another kernel's build.
        const held = backend.whenLaunching?.();
        if (held) await held;
        if (run.isSettled) continue;
        run.launch(queue, kernel, this.#reports.all[inFlight.length], this.#lines?.address);
        inFlight.push(run);
        if (kernel.formats) await this.#printLines(queue, kernel.formats);
      } catch (error) {
        // It may fit once the runs before it have given their memory back.
        const mayFitLater = isOutOfMemory(error) && inFlight.length > 0;
        await batch.drain();
        if (mayFitLater) next--;
        else run.end(error);
      }
    }
    // Copies to the host are made within `order.run`, so that it replaces the queue if one fails.
    if (batch.copiesBack) await batch.drain();
  }

  /** Waits for the last launch, so that no later one's lines mix with its own. */
  async #printLines(queue: Queue, formats: LineFormats): Promise<void> {
    await queue.finished();
    const words = await this.#lines!.take((work) => (work(queue), queue.finished()));
    if (words) DeviceConsole.of(this.#order.backend).show(linesIn(words, formats));
  }

  async #enlargeReports(batch: LaunchBatch, failureWords: number): Promise<void> {
    const { backend } = this.#order;
    await batch.drain();
    const larger = await allocateWhenReady(backend, () => Report.allocate(backend, failureWords));
    this.#reports!.free();
    this.#reports = larger;
  }
}
