// How a stream is stored. Nothing of it is, unless it has a named consumer.

import type { LogCodec } from '../../log/log.js';
import type { Position } from '../../log/position.js';
import type { Store, StoreWrite } from '../../storage/store.js';
import { decode, encode, type GrainTypes } from '../encoding.js';
import type { StreamChunk } from './chunk.js';

export const HEADS = ['stream', 'head'];
export const CHUNKS = ['stream', 'chunk'];
export const CONSUMERS = ['stream', 'consumer'];

const RECORD = "A stream's record";

/** With no position, it deletes the consumer. */
export const consumerWrite = (stream: string, consumer: string, position: Position | undefined): StoreWrite => ({
  key: [...CONSUMERS, stream, consumer],
  value: position && encode(position, RECORD),
});

export const streamCodec = (stream: string, store: Store, types: GrainTypes): LogCodec<StreamChunk> => ({
  store,
  chunkPrefix: [...CHUNKS, stream],
  encode: (chunk) => encode(chunk, RECORD),
  decode: (bytes) => decode(bytes, `The stream ${stream}`, types) as StreamChunk,
  headWrites: (head, named, changed) => [
    ...changed.map((consumer) => consumerWrite(stream, consumer, named.get(consumer)?.position)),
    { key: [...HEADS, stream], value: named.size > 0 ? encode(head, RECORD) : undefined },
  ],
});
