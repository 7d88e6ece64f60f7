import { clearTimeout, setTimeout } from 'node:timers';
import type { Memory } from './backend.js';

const MAX_BLOCKS = 4096;

interface IdleBlock {
  readonly memory: Memory;
  /** The idle blocks of its kind and size, oldest first. */
  readonly bucket: IdleBlock[];
  isStale: boolean;
}

/** Freed blocks that wait to be reused. Those that have waited longest go back to the device first. */
export class IdleBlocks {
  bytes = 0;
  readonly #buckets = new Map<string, IdleBlock[]>();
  /** Oldest first. */
  readonly #all = new Set<IdleBlock>();
  readonly #sweepMs: number;
  #timer: NodeJS.Timeout | undefined;

  /** A block goes back to the device once it has been idle for between one and two sweeps. */
  constructor(sweepMs = 5000) {
    this.#sweepMs = sweepMs;
  }

  take(source: string, byteLength: number): Memory | undefined {
    const idle = this.#buckets.get(source + byteLength)?.pop();
    if (idle) this.#forget(idle);
    return idle?.memory;
  }

  give(source: string, memory: Memory): void {
    const key = source + memory.byteLength;
    let bucket = this.#buckets.get(key);
    if (!bucket) this.#buckets.set(key, (bucket = []));
    const idle = { memory, bucket, isStale: false };
    bucket.push(idle);
    this.#all.add(idle);
    this.bytes += memory.byteLength;
    if (this.#all.size > MAX_BLOCKS) this.#freeWhile(() => this.#all.size > MAX_BLOCKS / 2);
    this.#timer ??= setTimeout(this.#sweep, this.#sweepMs).unref();
  }

  /** Frees the oldest blocks until at most `keepBytes` are idle, and gives how many bytes that freed. */
  trim(keepBytes: number): number {
    const before = this.bytes;
    if (before > keepBytes) this.#freeWhile(() => this.bytes > keepBytes);
    return before - this.bytes;
  }

  close(): void {
    clearTimeout(this.#timer);
    this.trim(0);
  }

  readonly #sweep = (): void => {
    this.#timer = undefined;
    try {
      this.#freeWhile((idle) => idle.isStale);
    } catch {
      // No caller waits for a sweep. A device that cannot free reports its failure to its next caller.
    }
    for (const idle of this.#all) idle.isStale = true;
    if (this.#all.size > 0) this.#timer = setTimeout(this.#sweep, this.#sweepMs).unref();
  };

  #freeWhile(goesOn: (oldest: IdleBlock) => boolean): void {
    for (const idle of this.#all) {
      if (!goesOn(idle)) return;
      idle.bucket.shift();
      this.#forget(idle);
      idle.memory.free();
    }
  }

  #forget(idle: IdleBlock): void {
    this.#all.delete(idle);
    this.bytes -= idle.memory.byteLength;
  }
}
