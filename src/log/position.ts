/** A log keeps, stores and hands on its items a chunk at a time. */
export interface Chunk {
  readonly items: unknown[];
  /** What its items count for against the log's limits. */
  bytes: number;
}

/** A place in a log: before item `index` of chunk number `chunk`. */
export interface Position {
  readonly chunk: number;
  readonly index: number;
  /** The size of all the chunks before this one, so that a difference of two is a backlog. */
  readonly bytes: number;
}

export const START: Position = { chunk: 0, index: 0, bytes: 0 };

/** What a chunk counts for beside its items. Stored positions include it. */
export const CHUNK_OVERHEAD_BYTES = 128;

/** The position that follows the chunk at `position`. */
export const after = (position: Position, chunk: Chunk): Position => ({
  chunk: position.chunk + 1,
  index: 0,
  bytes: position.bytes + chunk.bytes + CHUNK_OVERHEAD_BYTES,
});

export const isPast = (a: Position, b: Position): boolean =>
  a.chunk > b.chunk || (a.chunk === b.chunk && a.index > b.index);
