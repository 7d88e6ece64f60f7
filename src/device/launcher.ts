import type { GpuActorsError } from '../schema/errors.js';
import type { Queue } from './backend.js';
import { Report, REPORTS, type Reports } from './reports.js';
import type { Run } from './run.js';
import type { WorkOrder } from './work-order.js';

/** Past this, copying costs far more than a wait does, and holding the copies of several runs gains nothing. */
const MAX_SHARED_UPLOAD_BYTES = 8 << 20;

const launchers = new WeakMap<WorkOrder, Launcher>();

export function launcherOf(order: WorkOrder): Launcher {
  if (!launchers.has(order)) launchers.set(order, new Launcher(order));
  return launchers.get(order)!;
}

/** Runs that are launched one behind the other, with one wait for them all. */
class Turn {
  readonly runs: Run[] = [];
  /** What `order.idle` is, for as long as nothing has been asked for after this turn. */
  idle: unknown;
  #uploadBytes = 0;
  #sharesWithHost = false;
  #written: Set<ArrayBufferLike> | undefined;

  add(run: Run): void {
    this.runs.push(run);
    this.#sharesWithHost ||= run.binding.sharesWithHost;
    for (const { array, written } of run.binding.uploads) {
      this.#uploadBytes += array.byteLength;
      if (written) (this.#written ??= new Set()).add(array.buffer);
    }
  }

  /** A run cannot upload what an earlier one has yet to copy back. */
  admits(run: Run): boolean {
    if (!run.canOverlap || this.runs.length === REPORTS) return false;
    const { uploads, sharesWithHost } = run.binding;
    const bytes = uploads.reduce((sum, { array }) => sum + array.byteLength, this.#uploadBytes);
    if (bytes > 0 && (sharesWithHost || this.#sharesWithHost)) return false;
    return bytes <= MAX_SHARED_UPLOAD_BYTES && !uploads.some(({ array }) => this.#written?.has(array.buffer));
  }
}

/** Gives runs their turns on a device. */
class Launcher {
  readonly #order: WorkOrder;
  #reports: Reports | undefined;
  /** A turn that has yet to begin. */
  #open: Turn | undefined;

  constructor(order: WorkOrder) {
    this.#order = order;
  }

  add(run: Run): void {
    if (this.#open?.idle === this.#order.idle && this.#open.admits(run)) return this.#open.add(run);
    const turn = new Turn();
    turn.add(run);
    const end = (error?: unknown): void => turn.runs.forEach((each) => each.end(error));
    this.#order.run((queue) => this.#take(turn, queue)).then(end, end);
    turn.idle = this.#order.idle;
    this.#open = run.canOverlap ? turn : undefined;
  }

  async #take(turn: Turn, queue: Queue): Promise<void> {
    if (this.#open === turn) this.#open = undefined;
    const { backend } = this.#order;
    const reports = (this.#reports ??= Report.allocate(backend));
    const launched: Run[] = [];
    for (let next = 0; next < turn.runs.length; next++) {
      const run = turn.runs[next];
      try {
        if (run.isSettled) continue;
        const loading = run.definition.load(backend, run.variant);
        const kernel = 'launch' in loading ? loading : await loading;
        if (run.isSettled) continue;
        run.launch(queue, kernel, reports.all[launched.length]);
        launched.push(run);
      } catch (error) {
        // It may fit once its neighbours have given their memory back.
        if (launched.length > 0 && (error as GpuActorsError).code === 'OUT_OF_MEMORY') {
          await this.#finish(queue, launched.splice(0), reports);
          next--;
        } else run.fail(error);
      }
    }
    return this.#finish(queue, launched, reports);
  }

  async #finish(queue: Queue, launched: Run[], reports: Reports): Promise<void> {
    try {
      await queue.finished();
      let isCopying = false;
      for (const run of launched) isCopying = run.collect(queue) || isCopying;
      if (isCopying) await queue.finished();
    } catch (error) {
      // The launches may have left their reports in any state.
      this.#reports = undefined;
      reports.free();
      throw error;
    }
    for (const run of launched) run.end();
  }
}
