import { GpuActorsError } from '../base/errors.js';
import { allocateWhenReady } from './allocator.js';
import type { AnyBackend, Memory, Queue } from './backend.js';
import { BlockPool } from './block-pool.js';
import { released } from './checks.js';

/** A device's work queue: it runs transfers and kernels one after another, in the order asked for. */
export class WorkOrder {
  readonly backend: AnyBackend;
  readonly pool: BlockPool;
  closed = false;
  /** Resolves once all the work so far has settled. */
  idle: Promise<unknown> = Promise.resolve();
  readonly #maxPending: number;
  #pending = 0;
  #queue: Queue | undefined;

  constructor(backend: AnyBackend, maxPending = 2 ** 20) {
    this.#maxPending = maxPending;
    this.backend = backend;
    this.pool = new BlockPool(backend);
  }

  /** Leases scratch memory from the pool. It is not zeroed, so write all of it before it is read. */
  temporary(byteLength: number, label = 'temporary'): Memory {
    const { blocks, free } = this.pool.lease([byteLength], 'device', label);
    return { address: blocks[0].address, byteLength, free: () => free() };
  }

  requireOpen(): void {
    if (this.closed) throw released('device');
  }

  /**
   * Calls `work` in its turn, and settles once all that it queued has run, even if it throws. Its memory is then safe
   * to free.
   */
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
   * Runs `work` with the queues of two devices. It takes its place on both at once, so that two such calls have the
   * same order on each and cannot deadlock.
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

  /** Takes no more work, waits for what it has, and frees the pool's idle blocks. */
  async close(): Promise<void> {
    this.closed = true;
    await this.idle;
    this.pool.close();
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
