import type { Clock } from '../../base/clock.js';
import { expiryError, watch, type CallOptions } from '../../base/deadline.js';
import { GpuActorsError } from '../../base/errors.js';
import type { Receipt } from '../call.js';
import { appendChunks, MAX_WAITING_BYTES, type StreamChunk } from './chunk.js';

/** What a batch's timer and promise take. */
const BYTES_PER_BATCH = 512;

/** Items that have been published, and are waiting to enter their stream. */
export interface PublishBatch {
  readonly chunks: StreamChunk[];
  bytes: number;
  /** Further writes for the commit that stores the items. */
  receipt?: Receipt;
  readonly done: Promise<void>;
  settle(error?: unknown): void;
}

/** A stream's waiting publications. Those made in one run of code, with no options, share a batch and its promise. */
export class PublishQueue {
  readonly #waiting = new Set<PublishBatch>();
  readonly #label: string;
  readonly #clock: Clock;
  readonly #explain: () => string;
  #open: PublishBatch | undefined;
  #bytes = 0;

  /** `explain` gives a sentence for errors, on who is keeping publishers waiting. */
  constructor(label: string, clock: Clock, explain: () => string) {
    this.#label = label;
    this.#clock = clock;
    this.#explain = explain;
  }

  get size(): number {
    return this.#waiting.size;
  }

  add(chunks: StreamChunk[], options: CallOptions | undefined, receipt?: Receipt): Promise<void> {
    if (options?.signal?.aborted) throw expiryError(this.#label, { aborted: options.signal.reason }, false);
    const bytes = chunks.reduce((sum, chunk) => sum + chunk.bytes, 0);
    if (this.size > 0 && this.#bytes + this.size * BYTES_PER_BATCH + bytes > MAX_WAITING_BYTES) {
      const limit = `${MAX_WAITING_BYTES >> 20} MiB`;
      throw new GpuActorsError('OVERLOADED', `${this.#label} has ${limit} waiting. Await it.${this.#explain()}`);
    }
    const batch = (!options && this.#open) || this.#newBatch(options ?? {});
    this.#open = options ? undefined : batch;
    appendChunks(batch.chunks, chunks);
    batch.receipt = receipt;
    batch.bytes += bytes;
    this.#bytes += bytes;
    return batch.done;
  }

  /** Takes the oldest batches until `roomBytes` is used up. The last may overshoot, so that any size gets in. */
  take(roomBytes: number): PublishBatch[] {
    const taken = [];
    for (const batch of this.#waiting) {
      if (roomBytes <= 0) break;
      this.#remove(batch);
      taken.push(batch);
      roomBytes -= batch.bytes;
    }
    return taken;
  }

  /** Makes the next publication start a batch of its own. */
  endBatch(): void {
    this.#open = undefined;
  }

  /** Rejects all that is waiting with `STOPPED`. */
  close(): void {
    for (const batch of this.take(Infinity)) batch.settle(expiryError(this.#label, 'stopped', false));
  }

  #remove(batch: PublishBatch): boolean {
    if (this.#open === batch) this.endBatch();
    if (!this.#waiting.delete(batch)) return false;
    this.#bytes -= batch.bytes;
    return true;
  }

  #newBatch(options: CallOptions): PublishBatch {
    const unwatch = watch(this.#clock, options, (why) => {
      const begun = !this.#remove(batch);
      const error = expiryError(this.#label, why, begun);
      batch.settle(begun ? error : new GpuActorsError(error.code, error.message + this.#explain(), error));
    });
    let settle!: PublishBatch['settle'];
    const done = new Promise<void>((resolve, reject) => {
      settle = (error) => (unwatch(), error ? reject(error) : resolve());
    });
    const batch: PublishBatch = { chunks: [], bytes: 0, done, settle };
    this.#waiting.add(batch);
    return batch;
  }
}
