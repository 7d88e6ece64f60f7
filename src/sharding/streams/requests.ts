// What a shard of streams can be asked, and what it answers. A shard never decodes items: there, each of a chunk's
// `items` is the encoding of a list of them.

import type { StreamChunk } from '../../grains/streams/chunk.js';
import type { Position } from '../../log/position.js';
import type { ReaderId } from '../links/log-server.js';

export interface StreamReaderId extends Required<ReaderId> {
  readonly stream: string;
}

export type StreamRequest =
  | { readonly op: 'publish'; readonly stream: string; readonly chunks: StreamChunk[] }
  // Gives the stream's end, once the requests before it are durable.
  | { readonly op: 'sync'; readonly stream: string }
  | { readonly op: 'remove'; readonly stream: string; readonly cursor: string }
  | ({ readonly op: 'join' } & StreamReaderId)
  | ({ readonly op: 'advance' | 'leave'; readonly position: Position } & StreamReaderId)
  // Waits a while for chunks from number `first` on. It is not ordered with other requests.
  | ({ readonly op: 'fetch'; readonly first: number } & StreamReaderId)
  | { readonly op: 'skip' };

export interface Joined {
  readonly position: Position;
  readonly end: Position;
}

/** `ended`: the consumer has been forgotten, or another reader has taken it over. */
export type Fetched = { readonly chunks: readonly StreamChunk[]; readonly end: Position } | 'ended';
