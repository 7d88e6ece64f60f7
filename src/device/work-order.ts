import { GpuActorsError } from '../base/errors.js';
import { allocateWhenReady } from './allocator.js';
import type { AnyBackend, Memory, Queue } from './backend.js';
import { BlockPool } from './block-pool.js';
import { released } from './checks.js';

/** Runs a device's transfers and kernels one after another, in the order asked for. */
export class WorkOrder {
  readonly backend: AnyBackend;
  readonly pool: BlockPool;
  closed = false;
  /** Settles, and never rejects, once all the work so far has. */
  idle: Promise<unknown> = Promise.resolve();
  readonly #maxPending: number;
  #pending = 0;
  #queue: Queue | undefined;

  constructor(backend: AnyBackend, maxPending = 2 ** 20) {
    this.#maxPending = maxPending;
    this.backend = backend;
    this.pool = new BlockPool(backend);
  }

  /** Pooled device memory for the length of some work. It is not zeroed, so write all of it before it is read. */
  temporary(byteLength: number, label = 'temporary'): Memory {
    const { blocks, free } = this.pool.lease([byteLength], 'device', label);
    return { address: blocks[0].address, byteLength, free: () => free() };
  }

  requireOpen(): void {
    if (this.closed) throw released('device');
  }

  /** Settles once all that `work` queued has run, even if `work` throws, so that its memory is then safe to free. */
  run(work: (queue: Queue) => void | Promise<void>): Promise<void> {
    this.#requireRoom();
    this.#pending++;
    const done = this.idle.then(async () => {
      const queue = (this.#queue ??= await allocateWhenReady(this.backend, () => this.backend.createQueue()));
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
    const leave = (): void => void this.#pending--;
    this.idle = done.then(leave, leave);
    return done;
  }

  /**
   * Runs `work` with the queues of this order and of another. It takes its place in both at once, so any two such
   * pieces of work have the same order everywhere, and cannot wait for each other.
   */
  async runWith(other: WorkOrder, work: (own: Queue, others: Queue) => Promise<void>): Promise<void> {
    this.#requireRoom();
    let offer: (queue: Queue) => void;
    const offered = new Promise<Queue>((resolve) => (offer = resolve));
    const held = other.run(async (queue) => {
      offer(queue);
      await done.catch(() => {});
    });
    const done = this.run(async (queue) => work(queue, await Promise.race([offered, held as Promise<never>])));
    for (const outcome of await Promise.allSettled([done, held]))
      if (outcome.status === 'rejected') throw outcome.reason;
  }

  #requireRoom(): void {
    this.requireOpen();
    if (this.#pending < this.#maxPending) return;
    throw new GpuActorsError(
      'OVERLOADED',
      `This device has ${this.#pending} transfers and runs waiting already. Await some before asking for more.`,
    );
  }
}
