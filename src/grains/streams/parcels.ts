import { onAbort } from '../../base/abort.js';
import type { Clock } from '../../base/clock.js';
import { DEFAULT_TIMEOUT_MS, expiryError, type CallOptions, type Expiry } from '../../base/deadline.js';
import { GpuActorsError } from '../../base/errors.js';
import type { Receipt } from '../call.js';
import { appendChunks, MAX_WAITING_BYTES, type Chunk } from './chunk.js';

/** What a parcel's timer and promise take. */
const BYTES_PER_PARCEL = 512;

/** Items that have been published, and are waiting to enter their stream. */
export interface Parcel {
  readonly chunks: Chunk[];
  bytes: number;
  /** What has to be stored with them, if they are. */
  receipt?: Receipt;
  readonly done: Promise<void>;
  settle(error?: unknown): void;
}

/** A stream's waiting publications. Those made in one run of code, with no options, share a parcel and a promise. */
export class Parcels {
  readonly #waiting = new Set<Parcel>();
  readonly #label: string;
  readonly #clock: Clock;
  readonly #explain: () => string;
  #open: Parcel | undefined;
  #bytes = 0;

  /** `explain` says who is keeping them waiting. */
  constructor(label: string, clock: Clock, explain: () => string) {
    this.#label = label;
    this.#clock = clock;
    this.#explain = explain;
  }

  get size(): number {
    return this.#waiting.size;
  }

  add(chunks: Chunk[], options: CallOptions | undefined, receipt?: Receipt): Promise<void> {
    if (options?.signal?.aborted) throw expiryError(this.#label, { aborted: options.signal.reason }, false);
    const bytes = chunks.reduce((sum, chunk) => sum + chunk.bytes, 0);
    if (this.size > 0 && this.#bytes + this.size * BYTES_PER_PARCEL + bytes > MAX_WAITING_BYTES) {
      const limit = `${MAX_WAITING_BYTES >> 20} MiB`;
      throw new GpuActorsError('OVERLOADED', `${this.#label} has ${limit} waiting. Await it.${this.#explain()}`);
    }
    const parcel = (!options && this.#open) || this.#begin(options ?? {});
    this.#open = options ? undefined : parcel;
    appendChunks(parcel.chunks, chunks);
    parcel.receipt = receipt;
    parcel.bytes += bytes;
    this.#bytes += bytes;
    return parcel.done;
  }

  /** Takes the oldest parcels until `roomBytes` is used up. The last may overshoot, so that any size gets in. */
  take(roomBytes: number): Parcel[] {
    const taken = [];
    for (const parcel of this.#waiting) {
      if (roomBytes <= 0) break;
      this.#remove(parcel);
      taken.push(parcel);
      roomBytes -= parcel.bytes;
    }
    return taken;
  }

  seal(): void {
    this.#open = undefined;
  }

  cancel(): void {
    for (const parcel of this.take(Infinity)) parcel.settle(expiryError(this.#label, 'stopped', false));
  }

  #remove(parcel: Parcel): boolean {
    if (this.#open === parcel) this.seal();
    if (!this.#waiting.delete(parcel)) return false;
    this.#bytes -= parcel.bytes;
    return true;
  }

  #begin({ timeoutMs = DEFAULT_TIMEOUT_MS, signal }: CallOptions): Parcel {
    const expire = (why: Expiry): void => {
      const begun = !this.#remove(parcel);
      const error = expiryError(this.#label, why, begun);
      parcel.settle(begun ? error : new GpuActorsError(error.code, error.message + this.#explain(), error));
    };
    const cancel = this.#clock.after(timeoutMs, () => expire({ timeoutMs }), { keepsAlive: true });
    const unwatch = signal && onAbort(signal, () => expire({ aborted: signal.reason }));
    let settle!: Parcel['settle'];
    const done = new Promise<void>((resolve, reject) => {
      settle = (error) => {
        cancel();
        unwatch?.();
        if (error) reject(error);
        else resolve();
      };
    });
    const parcel: Parcel = { chunks: [], bytes: 0, done, settle };
    this.#waiting.add(parcel);
    return parcel;
  }
}
