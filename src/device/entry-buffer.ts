// Device memory to which lanes append entries of a few words each, and which the host empties between launches.

import { assume, relaxed } from '../compiler/intrinsics.js';
import { bytesOf } from '../schema/storage.js';
import type { View } from '../schema/value-types.js';
import { allocateWhenReady } from './allocator.js';
import type { AnyBackend, Memory, Queue } from './backend.js';

/** The words before the entries: how many words of each part have been asked for, and a count of entries that had no room. */
export const HEADER = { words: 3, main: 0, spare: 1, dropped: 2 };
export const NO_ROOM = 0;

/** When every row of a large job has an entry, it is the first rows' that someone reads. Only they may use the spare part. */
export const FIRST_ROWS = 1024;

/** The sizes of a buffer's two parts, in words. */
export interface Room {
  readonly main: number;
  readonly spare: number;
}

/** Device code that takes room for a row's entry, and gives its position or `NO_ROOM`. Each entry comes after those before it. */
export function takeEntry(buffer: View<number>, room: Room, row: number, words: number): number {
  for (let part = HEADER.main; part <= (row < FIRST_ROWS ? HEADER.spare : HEADER.main); part++) {
    const size = part === HEADER.main ? room.main : room.spare;
    // Load first, so that no number of lanes can make the count wrap.
    if (relaxed.load(buffer, part) >= size) continue;
    const used = relaxed.add(buffer, part, words);
    if (used + words <= size) return assume(HEADER.words + part * room.main + used, HEADER.words, 2 ** 27);
  }
  return NO_ROOM;
}

/** Queues work, and settles once it has run. */
export type RunOnQueue = (work: (queue: Queue) => void) => Promise<void>;

export class EntryBuffer {
  readonly address: number;
  readonly #memory: Memory;
  readonly #room: Room;
  /** Only on a CPU. */
  readonly #words: Uint32Array | undefined;

  static async allocate(backend: AnyBackend, room: Room): Promise<EntryBuffer> {
    const bytes = 4 * (HEADER.words + room.main + room.spare);
    return new EntryBuffer(backend, await allocateWhenReady(backend, () => backend.allocate(bytes)), room);
  }

  private constructor(backend: AnyBackend, memory: Memory, room: Room) {
    const { address, byteLength } = memory;
    this.address = address;
    this.#memory = memory;
    this.#room = room;
    if (backend.kind === 'cpu')
      this.#words = new Uint32Array(backend.view(address, byteLength).buffer, address, byteLength / 4);
  }

  /**
   * Gives the header and the entries, if there are any, and leaves zeros. So does an entry that did not fit. No kernel may
   * be writing. It waits only on a GPU.
   */
  take(run: RunOnQueue): Uint32Array | undefined | Promise<Uint32Array | undefined> {
    if (!this.#words) return this.#fetch(run);
    if (this.#words[HEADER.main] === 0) return undefined;
    const taken = this.#words.slice(0, this.#endOf(this.#words));
    this.#words.fill(0, 0, taken.length);
    return taken;
  }

  async #fetch(run: RunOnQueue): Promise<Uint32Array | undefined> {
    const header = new Uint32Array(HEADER.words);
    await run((queue) => queue.read(bytesOf(header), this.address));
    if (header[HEADER.main] === 0) return undefined;
    const taken = new Uint32Array(this.#endOf(header));
    await run((queue) => {
      queue.read(bytesOf(taken), this.address);
      queue.fill(this.address, 0, taken.byteLength);
    });
    return taken;
  }

  #endOf(header: Uint32Array): number {
    const { main, spare } = this.#room;
    return HEADER.words + Math.min(main, header[HEADER.main]) + Math.min(spare, header[HEADER.spare]);
  }

  close(): void {
    this.#memory.free();
  }
}
