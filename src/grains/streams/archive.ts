import { damaged } from '../../storage/errors.js';
import type { Store, StoreWrite } from '../../storage/store.js';
import { decode, encode, type GrainTypes } from '../encoding.js';
import type { Chunk, Position } from './chunk.js';

export const HEADS = ['stream', 'head'];
export const CONSUMERS = ['stream', 'consumer'];

/** The stored chunks run from `first` up to `end`. */
export interface Head {
  readonly first: Position;
  readonly end: Position;
}

const RECORD = "A stream's record";

/** What a durable silo stores of one stream, which is nothing unless it has a named consumer. */
export class Archive {
  /** As of the last commit that succeeded. */
  head: Head | undefined;
  readonly #name: string;
  readonly #store: Store;
  readonly #types: GrainTypes;

  constructor(name: string, store: Store, types: GrainTypes) {
    this.#name = name;
    this.#store = store;
    this.#types = types;
  }

  async read(number: number): Promise<Chunk> {
    const record = await this.#store.get(['stream', 'chunk', this.#name, number]);
    if (!record) throw damaged(`items of the stream ${this.#name} are missing`);
    return decode(record, `The stream ${this.#name}`, this.#types) as Chunk;
  }

  /** With no position, it deletes the consumer. */
  consumerWrite(consumer: string, position: Position | undefined): StoreWrite {
    return { key: [...CONSUMERS, this.#name, consumer], value: position && encode(position, RECORD) };
  }

  /** Moves to a new head, or to none, in one commit. `added` are the chunks that end at the new head's end. */
  async commit(head: Head | undefined, added: readonly Chunk[], others: readonly StoreWrite[]): Promise<void> {
    const chunkKey = (number: number): StoreWrite['key'] => ['stream', 'chunk', this.#name, number];
    const writes = [...others, { key: [...HEADS, this.#name], value: head && encode(head, RECORD) }];
    const dropEnd = Math.min(this.head?.end.chunk ?? 0, head?.first.chunk ?? Infinity);
    for (let number = this.head?.first.chunk ?? 0; number < dropEnd; number++) writes.push({ key: chunkKey(number) });
    added.forEach((chunk, i) =>
      writes.push({ key: chunkKey(head!.end.chunk - added.length + i), value: encode(chunk, RECORD) }),
    );
    await this.#store.commit(writes);
    this.head = head;
  }
}
