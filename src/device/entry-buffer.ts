// Device memory to which lanes append entries of a few words each, and which the host empties between launches.

import { assume, relaxed } from '../compiler/intrinsics.js';
import { bytesOf } from '../schema/storage.js';
import type { View } from '../schema/value-types.js';
import { allocateWhenReady } from './allocator.js';
import type { AnyBackend, Memory, Queue } from './backend.js';

/** The words before the entries: how many words have been asked for, and how many entries have been counted instead. */
export const HEADER = { words: 2, used: 0, dropped: 1 };
export const NO_ROOM = 0;

/** Device code that takes room for an entry within the first `limit` words, and gives its position or `NO_ROOM`. */
export function takeEntry(buffer: View<number>, words: number, limit: number): number {
  // Load first, so that no number of lanes can make the count wrap.
  if (relaxed.load(buffer, HEADER.used) + HEADER.words + words > limit) return NO_ROOM;
  const position = relaxed.add(buffer, HEADER.used, words) + HEADER.words;
  return position + words > limit ? NO_ROOM : assume(position, HEADER.words, 2 ** 27);
}

/** Queues work, and settles once it has run. */
export type RunOnQueue = (work: (queue: Queue) => void) => Promise<void>;

export class EntryBuffer {
  readonly address: number;
  readonly #memory: Memory;
  readonly #length: number;
  /** Only on a CPU. */
  readonly #words: Uint32Array | undefined;

  static async allocate(backend: AnyBackend, words: number): Promise<EntryBuffer> {
    return new EntryBuffer(backend, await allocateWhenReady(backend, () => backend.allocate(4 * words)), words);
  }

  private constructor(backend: AnyBackend, memory: Memory, words: number) {
    this.address = memory.address;
    this.#memory = memory;
    this.#length = words;
    if (backend.kind === 'cpu')
      this.#words = new Uint32Array(backend.view(memory.address, 4 * words).buffer, memory.address, words);
  }

  /** Gives the header and the entries, if there are any, and leaves zeros. No kernel may be writing. It waits only on a GPU. */
  take(run: RunOnQueue): Uint32Array | undefined | Promise<Uint32Array | undefined> {
    if (!this.#words) return this.#fetch(run);
    const end = this.#endOf(this.#words);
    if (end === 0) return undefined;
    const taken = this.#words.slice(0, end);
    this.#words.fill(0, 0, end);
    return taken;
  }

  async #fetch(run: RunOnQueue): Promise<Uint32Array | undefined> {
    const header = new Uint32Array(HEADER.words);
    await run((queue) => queue.read(bytesOf(header), this.address));
    const taken = new Uint32Array(this.#endOf(header));
    if (taken.length === 0) return undefined;
    await run((queue) => {
      queue.read(bytesOf(taken), this.address);
      queue.fill(this.address, 0, taken.byteLength);
    });
    return taken;
  }

  #endOf(header: Uint32Array): number {
    const used = header[HEADER.used];
    return used === 0 && header[HEADER.dropped] === 0 ? 0 : Math.min(this.#length, HEADER.words + used);
  }

  close(): void {
    this.#memory.free();
  }
}
