import { allocateWhenReady, isOutOfMemory } from '../device/allocator.js';
import type { Backend, Memory } from '../device/backend.js';
import { roundUp } from '../schema/layout.js';

export const SCRATCH_ALIGNMENT = 256;

/** Hands out the next region of a block, and gives its address. */
export type Take = (byteLength: number) => number;

export function takingFrom(address: number): Take {
  let next = address;
  return (byteLength) => {
    const region = next;
    next += roundUp(byteLength, SCRATCH_ALIGNMENT);
    return region;
  };
}

export function sizeOfLayout(layOut: (take: Take) => unknown): number {
  const take = takingFrom(0);
  layOut(take);
  return take(0);
}

/** The result of work that allocates, or nothing if there was no room. */
export const unlessOutOfMemory = <T>(work: Promise<T>): Promise<T | undefined> =>
  work.catch((error) => (isOutOfMemory(error) ? undefined : Promise.reject(error)));

/** Working memory that is kept between calls, and replaced by zeroed memory when a call needs more. */
export class Scratch implements Disposable {
  memory: Memory | undefined;
  readonly #backend: Backend;
  readonly #method: 'allocate' | 'allocateHost';

  constructor(backend: Backend, kind: 'device' | 'pinned' = 'device') {
    this.#backend = backend;
    this.#method = kind === 'pinned' ? 'allocateHost' : 'allocate';
  }

  /** Gives the address of at least this many bytes. No work may still be using the memory that it gave before. */
  async reserve(byteLength: number): Promise<number> {
    if (!this.memory || this.memory.byteLength < byteLength) {
      this.close();
      this.memory = await allocateWhenReady(this.#backend, () => this.#backend[this.#method](byteLength));
    }
    return this.memory.address;
  }

  /** Divides the memory into regions. `layOut` runs once to measure them, and again with real addresses. */
  async carve<T>(layOut: (take: Take) => T): Promise<T> {
    return layOut(takingFrom(await this.reserve(sizeOfLayout(layOut))));
  }

  /** Frees the memory. A later `reserve` allocates again. */
  close(): void {
    this.memory?.free();
    this.memory = undefined;
  }

  [Symbol.dispose](): void {
    this.close();
  }
}
