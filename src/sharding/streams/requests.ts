// What a shard of streams can be asked, and what it answers. It never decodes items: each of a chunk's `items` there is
// the encoding of a list of them.

import type { Chunk, Position } from '../../grains/streams/chunk.js';

/** Says which reader asks. Of two with one cursor's name, the one that started later has it. */
export interface ReaderId {
  readonly stream: string;
  readonly cursor: string;
  /** What a message calls it. */
  readonly label: string;
  readonly member: string;
  readonly token: string;
  readonly bufferBytes: number;
}

export type StreamRequest =
  | { readonly op: 'publish'; readonly stream: string; readonly chunks: Chunk[] }
  // It gives the stream's end.
  | { readonly op: 'sync'; readonly stream: string }
  | { readonly op: 'remove'; readonly stream: string; readonly cursor: string }
  | ({ readonly op: 'join' } & ReaderId)
  | ({ readonly op: 'advance' | 'leave'; readonly position: Position } & ReaderId)
  // It has no place in any order, and waits a while for chunks from `first` on.
  | ({ readonly op: 'fetch'; readonly first: number } & ReaderId)
  | { readonly op: 'skip' };

export interface Joined {
  readonly position: Position;
  readonly end: Position;
}

/** `ended`: the cursor has been removed, or another reader has taken it. */
export type Fetched = { readonly chunks: readonly Chunk[]; readonly end: Position } | 'ended';

export const isPast = (a: Position, b: Position): boolean =>
  a.chunk > b.chunk || (a.chunk === b.chunk && a.index > b.index);
