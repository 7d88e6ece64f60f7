import { GpuActorsError } from '../../base/errors.js';
import { Copier } from '../copy.js';
import type { Origin } from '../reference.js';

/** The most that one publication may hold, and the most that may wait for room in one stream. */
export const MAX_WAITING_BYTES = 256 << 20;
export const CHUNK_BYTES = 64 << 10;
const ITEM = "A stream's item";

/** Items are kept, stored and handed on a chunk at a time. */
export interface Chunk {
  readonly items: unknown[];
  bytes: number;
  /** When its first item was published. */
  publishedMs: number;
}

/** A place in a stream. `bytes` is the size of all the chunks before this one, so a difference is a backlog. */
export interface Position {
  readonly chunk: number;
  readonly index: number;
  readonly bytes: number;
}

/** Copies the items into chunks. */
export function chunksOf(items: Iterable<unknown>): Chunk[] {
  const chunks: Chunk[] = [];
  const copier = new Copier(ITEM, undefined);
  let chunk: Chunk | undefined;
  for (const item of items) {
    if (!chunk || chunk.bytes >= CHUNK_BYTES) chunks.push((chunk = { items: [], bytes: 0, publishedMs: 0 }));
    const before = copier.bytes;
    chunk.items.push(copier.copyAlone(item));
    chunk.bytes += copier.bytes - before;
    if (copier.bytes > MAX_WAITING_BYTES) {
      const limit = `${MAX_WAITING_BYTES >> 20} MiB`;
      throw new GpuActorsError('LIMIT_EXCEEDED', `At most ${limit} can be published at once. Publish it in parts.`);
    }
  }
  return chunks;
}

/** Adds chunks to a list, joining the small ones. */
export function appendChunks(list: Chunk[], chunks: readonly Chunk[]): void {
  for (const chunk of chunks) {
    const last = list.at(-1);
    if (!last || last.bytes + chunk.bytes > CHUNK_BYTES) list.push(chunk);
    else {
      for (const item of chunk.items) last.items.push(item);
      last.bytes += chunk.bytes;
    }
  }
}

export function copyItems(items: readonly unknown[], holder: Origin | undefined): unknown[] {
  const copier = new Copier(ITEM, holder);
  return items.map((item) => copier.copyAlone(item));
}
