import { GpuActorsError } from '../../base/errors.js';
import type { Cursor } from '../../log/log.js';
import type { Chunk } from '../../log/position.js';
import { Copier } from '../copy.js';
import type { Origin } from '../sender.js';

/** The most that one publication may hold, and the most that may wait for room in one stream. */
export const MAX_WAITING_BYTES = 256 << 20;
export const CHUNK_BYTES = 64 << 10;
/** A batch for a reader takes in chunks until it has this much. */
export const BATCH_BYTES = 4 * CHUNK_BYTES;
const ITEM = "A stream's item";

export interface StreamChunk extends Chunk {
  /** When its first item was published, by the wall clock. */
  publishedMs: number;
}

/** Copies the items into chunks. */
export function chunksOf(items: Iterable<unknown>): StreamChunk[] {
  const chunks: StreamChunk[] = [];
  const copier = new Copier(ITEM, undefined);
  let chunk: StreamChunk | undefined;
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
export function appendChunks(list: StreamChunk[], chunks: readonly StreamChunk[]): void {
  for (const chunk of chunks) {
    const last = list.at(-1);
    if (!last || last.bytes + chunk.bytes > CHUNK_BYTES) list.push(chunk);
    else {
      for (const item of chunk.items) last.items.push(item);
      last.bytes += chunk.bytes;
    }
  }
}

/** Gives a reader items of its own. The log's will do if no one else reads them, and their references need no holder. */
export const itemsFor = (cursor: Cursor, items: readonly unknown[], holder: Origin | undefined): unknown[] =>
  cursor.isAlone && !holder ? (items as unknown[]) : copyItems(items, holder);

/** Copies items for one reader. The grain references in them become `holder`'s. */
export function copyItems(items: readonly unknown[], holder: Origin | undefined): unknown[] {
  const copier = new Copier(ITEM, holder);
  return items.map((item) => copier.copyAlone(item));
}
