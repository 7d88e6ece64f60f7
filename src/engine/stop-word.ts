import { allocateWhenReady } from '../device/allocator.js';
import type { Backend, HostMemory } from '../device/backend.js';

/** What the stop word asks to be interrupted. Sent messages outlast their batch's calls, by a grace period. */
export const STOP = { nothing: 0, calls: 1, everything: 2 };

/** The word is across the bus, so a lane reads it only once in this many loop iterations. */
export const STEPS_PER_POLL = 1 << 14;

/** A word of host memory that running kernels poll, so that the host can interrupt a long turn or a query. */
export class StopWord {
  readonly address: number;
  readonly #memory: HostMemory;
  readonly #word: Uint32Array;

  static async allocate(backend: Backend): Promise<StopWord> {
    return new StopWord(await allocateWhenReady(backend, () => backend.allocateHost(4)));
  }

  private constructor(memory: HostMemory) {
    this.address = memory.address;
    this.#memory = memory;
    this.#word = new Uint32Array(memory.bytes.buffer, memory.bytes.byteOffset, 1);
  }

  /** Takes a `STOP` value, and gives the previous one. */
  set(level: number): number {
    return Atomics.exchange(this.#word, 0, level);
  }

  close(): void {
    this.#memory.free();
  }
}
