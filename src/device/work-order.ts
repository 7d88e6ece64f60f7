import { GpuActorsError } from '../schema/errors.js';
import type { AnyBackend, Queue } from './backend.js';

/** Runs a device's transfers and kernels one after another, in the order asked for. */
export class WorkOrder {
  readonly backend: AnyBackend;
  closed = false;
  /** Settles, and never rejects, once all the work so far has. */
  idle: Promise<unknown> = Promise.resolve();
  #queue: Queue | undefined;

  constructor(backend: AnyBackend) {
    this.backend = backend;
  }

  requireOpen(): void {
    if (this.closed) throw new GpuActorsError('USE_AFTER_RELEASE', 'This device has been closed. Open another.');
  }

  /** Settles once all that `work` queued has run, even if `work` throws, so that its memory is then safe to free. */
  run(work: (queue: Queue) => void | Promise<void>): Promise<void> {
    this.requireOpen();
    const done = this.idle.then(async () => {
      const queue = (this.#queue ??= this.backend.createQueue());
      try {
        await work(queue);
      } finally {
        await queue.finished().catch((error: unknown) => {
          // A queue that has failed takes no more work.
          this.#queue = undefined;
          throw error;
        });
      }
    });
    this.idle = done.catch(() => {});
    return done;
  }
}
