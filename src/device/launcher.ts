import type { GpuActorsError } from '../base/errors.js';
import { allocateWhenReady, isOutOfMemory } from './allocator.js';
import type { Queue } from './backend.js';
import { Report, REPORTS, type Reports } from './launch-report.js';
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
  readonly inFlight: Run[] = [];
  /** Set once the turn has begun. */
  queue!: Queue;
  /** What `order.idle` is, for as long as nothing has been asked for after this turn. */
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

  /** A run cannot upload what an earlier one has yet to copy back. */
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

  /** Ends the runs in flight, whose kernels have ended. It gives a promise if there is something to read first. */
  collect(): Promise<void> | undefined {
    const runs = this.inFlight.splice(0);
    const end = (): undefined => void runs.forEach((run) => run.end());
    try {
      return runs.filter((run) => run.collect(this.queue)).length > 0 ? this.queue.finished().then(end) : end();
    } catch (error) {
      return Promise.reject(error as GpuActorsError);
    }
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
    const order = this.#order;
    if (this.#open?.idle === order.idle && this.#open.admits(run)) return this.#open.add(run);
    const turn = new Turn();
    turn.add(run);
    const fail = (error: unknown): void => {
      // The launches may have left their reports in any state.
      this.#reports?.free();
      this.#reports = undefined;
      for (const each of turn.runs) each.end(error);
    };
    // The order's own wait serves as the turn's, so that a launch which copies nothing back waits only once.
    const launched = order.run((queue) => this.#launch(turn, queue));
    turn.idle = order.idle = launched.then(() => turn.collect()?.catch(fail), fail);
    this.#open = run.canOverlap ? turn : undefined;
  }

  async #launch(turn: Turn, queue: Queue): Promise<void> {
    if (this.#open === turn) this.#open = undefined;
    const { backend } = this.#order;
    const reports = (this.#reports ??= await allocateWhenReady(backend, () => Report.allocate(backend)));
    const { runs, inFlight } = turn;
    turn.queue = queue;
    for (let next = 0; next < runs.length; next++) {
      const run = runs[next];
      try {
        if (run.isSettled) continue;
        const loading = run.definition.load(backend, run.variant);
        const kernel = 'launch' in loading ? loading : await loading;
        const allocating = run.binding.allocateUploads();
        if (allocating) await allocating;
        // A queued launch cannot be taken back, and its time limit would run during another kernel's build.
        const held = backend.whenLaunching?.();
        if (held) await held;
        if (run.isSettled) continue;
        run.launch(queue, kernel, reports.all[inFlight.length]);
        inFlight.push(run);
      } catch (error) {
        // It may fit once the runs before it have given their memory back.
        const mayFitLater = isOutOfMemory(error) && inFlight.length > 0;
        await turn.drain();
        if (mayFitLater) next--;
        else run.end(error);
      }
    }
    // A copy to the host can fail, which the order has to see.
    if (turn.copiesBack) await turn.drain();
  }
}
