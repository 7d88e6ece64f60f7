import type { WorkOrder } from '../device/work-order.js';
import type { Engine } from '../engine/engine.js';
import type { BulkColumns } from './bulk-columns.js';
import type { CallOptions, Replies } from './client-types.js';
import { expiryError, watch, type Expiry } from './deadline.js';
import type { Job } from './scheduler.js';

/** One bulk call, from when it is made until the engine has finished with its columns. */
export class BulkJob implements Job {
  readonly replies: Promise<Replies<unknown, unknown>>;
  readonly #engine: Engine;
  readonly #columns: BulkColumns;
  /** The writes to device arrays that were asked for before the call. */
  readonly #inputsReady: Promise<unknown> | undefined;
  readonly #cancellation = new AbortController();
  readonly #unwatch: () => void;
  #settle!: { resolve(replies: Replies<unknown, unknown>): void; reject(error: unknown): void };
  #begun = false;

  constructor(engine: Engine, order: WorkOrder, columns: BulkColumns, options: CallOptions) {
    this.#engine = engine;
    this.#columns = columns;
    this.#inputsReady = columns.usesDeviceArrays ? order.idle : undefined;
    this.replies = new Promise((resolve, reject) => (this.#settle = { resolve, reject }));
    this.#unwatch = watch(options, (why) => this.cancel(why));
  }

  async run(now: number): Promise<void> {
    const columns = this.#columns;
    const { signal } = this.#cancellation;
    try {
      await this.#inputsReady?.then(() => columns.checkDeviceArrays());
      if (signal.aborted) return;
      this.#begun = true;
      const errors = columns.call.rows > 0 ? await this.#engine.runBulk({ ...columns.call, now, signal }) : [];
      this.#settle.resolve({
        values: columns.values,
        errors: errors.sort((a, b) => a.index - b.index),
        failedSends: 0,
      });
    } catch (error) {
      this.#settle.reject(error);
    } finally {
      this.#unwatch();
      columns.release();
    }
  }

  linger(): void {}

  cancel(why: Expiry): void {
    this.#unwatch();
    this.#settle.reject(expiryError(this.#columns.call.method.label, why, this.#begun));
    this.#cancellation.abort();
  }
}
