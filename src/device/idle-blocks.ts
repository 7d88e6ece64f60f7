import { clearTimeout, setTimeout } from 'node:timers';
import type { HostMemory, Memory } from './backend.js';

const MAX_BLOCKS = 4096;

interface Idle {
  readonly memory: Memory | HostMemory;
  /** The blocks that could stand in for it, oldest first. */
  readonly shelf: Idle[];
  isStale: boolean;
}

/** Freed blocks that wait to be reused. Those that have waited longest go back to the device first. */
export class IdleBlocks {
  bytes = 0;
  readonly #shelves = new Map<string, Idle[]>();
  /** Oldest first. */
  readonly #all = new Set<Idle>();
  readonly #sweepMs: number;
  #timer: NodeJS.Timeout | undefined;

  /** A block goes back to the device once it has been idle for between one and two sweeps. */
  constructor(sweepMs = 5000) {
    this.#sweepMs = sweepMs;
  }

  take(source: string, byteLength: number): Memory | HostMemory | undefined {
    const idle = this.#shelves.get(source + byteLength)?.pop();
    if (idle) this.#forget(idle);
    return idle?.memory;
  }

  give(source: string, memory: Memory | HostMemory): void {
    const key = source + memory.byteLength;
    let shelf = this.#shelves.get(key);
    if (!shelf) this.#shelves.set(key, (shelf = []));
    const idle = { memory, shelf, isStale: false };
    shelf.push(idle);
    this.#all.add(idle);
    this.bytes += memory.byteLength;
    if (this.#all.size > MAX_BLOCKS) this.#freeWhile(() => this.#all.size > MAX_BLOCKS / 2);
    this.#timer ??= setTimeout(this.#sweep, this.#sweepMs).unref();
  }

  /** Gives how many bytes it freed. */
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
      // Nobody waits for a timer. A device that cannot free reports its failure to the next caller.
    }
    for (const idle of this.#all) idle.isStale = true;
    if (this.#all.size > 0) this.#timer = setTimeout(this.#sweep, this.#sweepMs).unref();
  };

  #freeWhile(goesOn: (oldest: Idle) => boolean): void {
    for (const idle of this.#all) {
      if (!goesOn(idle)) return;
      idle.shelf.shift();
      this.#forget(idle);
      idle.memory.free();
    }
  }

  #forget(idle: Idle): void {
    this.#all.delete(idle);
    this.bytes -= idle.memory.byteLength;
  }
}
