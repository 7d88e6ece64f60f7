import { decodeValue, encodeValue } from '../../base/codec.js';
import { expiryError, type CallOptions } from '../../base/deadline.js';
import { describe } from '../../base/describe.js';
import { Lifecycle } from '../../base/lifecycle.js';
import { encode, type GrainTypes } from '../../grains/encoding.js';
import { appendChunks, CHUNK_BYTES, type StreamChunk } from '../../grains/streams/chunk.js';
import type { ReadRequest } from '../../grains/streams/gathering.js';
import {
  alreadyReading,
  cursorNameOf,
  iterationOf,
  type SubscriptionReader,
  type StreamAccess,
} from '../../grains/streams/streams.js';
import type { Iteration } from '../../log/iteration.js';
import type { Position } from '../../log/position.js';
import { DEFAULT_BUFFER_BYTES, Reader } from '../../log/reader.js';
import type { Store, StoreKey } from '../../storage/store.js';
import { hashOfText, shardOf } from '../actors/keys.js';
import { valueOf } from '../links/envelope.js';
import { shardName, STREAMS, uniqueName } from '../links/network.js';
import { nameForReader } from '../links/readers.js';
import type { RequestSender } from '../links/request-sender.js';
import { Mirror } from './mirror.js';
import type { Joined, StreamRequest } from './requests.js';

/** Where a grain's shard keeps how far a subscription has been handled, since that is committed with the grain's state. */
const positionKey = (cursor: string): StoreKey => ['stream', 'handled', cursor];
const MAX_JOINED_CHUNKS = (4 << 20) / CHUNK_BYTES;

/** Publications to one stream that were made in one run of code, with no options, and share a request. */
interface OpenBatch {
  readonly chunks: StreamChunk[];
  readonly done: Promise<void>;
  send(): void;
}

/** Publishes to and reads a cluster's named streams, for one client or one shard of grains. */
export class StreamCaller implements StreamAccess {
  readonly #requestSender: RequestSender;
  readonly #types: GrainTypes;
  readonly #store: Store | undefined;
  readonly #batches = new Map<string, OpenBatch>();
  /** By stream and cursor. */
  readonly #readers = new Map<string, Promise<Mirror>>();
  /** The cursors of the subscriptions that have not been ended. */
  readonly #followed = new Set<string>();
  readonly #lifecycle = new Lifecycle();

  /** `store` is that of a shard of grains, whose subscriptions keep their positions there. */
  constructor(requestSender: RequestSender, types: GrainTypes, store: Store | undefined) {
    this.#requestSender = requestSender;
    this.#types = types;
    this.#store = store;
  }

  publish(name: string, chunks: StreamChunk[], options?: CallOptions): Promise<void> {
    this.#lifecycle.requireRunning('publish()');
    if (options?.signal?.aborted) throw expiryError('publish()', { aborted: options.signal.reason }, false);
    this.#requestSender.requireRoom();
    if (options) return this.#send(name, chunks, options);
    const batch = this.#batches.get(name) ?? this.#newBatch(name);
    appendChunks(batch.chunks, chunks);
    if (batch.chunks.length >= MAX_JOINED_CHUNKS) batch.send();
    return batch.done;
  }

  read(name: string, request: ReadRequest): Promise<Iteration> {
    this.#lifecycle.requireRunning(`${request.method}()`);
    const [{ network }, { consumer, bufferBytes }] = [this.#requestSender, request.options];
    const cursor = consumer === undefined ? nameForReader(network) : cursorNameOf(consumer);
    const joining = this.#join(name, cursor, consumer === undefined ? 'a reader' : cursor, bufferBytes);
    return joining.then((mirror) => iterationOf(mirror, mirror.cursor, request, network.clock));
  }

  async forget(name: string, consumer: string): Promise<void> {
    this.#lifecycle.requireRunning('forget()');
    await this.#request('forget()', { op: 'remove', stream: name, cursor: cursorNameOf(consumer) });
  }

  async follow(name: string, cursor: string, label: string): Promise<SubscriptionReader> {
    this.#followed.add(cursor);
    const stored = this.#store!.get(positionKey(cursor)).then((bytes) => bytes && decodeValue<Position>(bytes));
    const mirror = await this.#join(name, cursor, label, undefined, stored);
    const receiptFor: SubscriptionReader['receiptFor'] = (end) => ({
      writes: () => (this.#followed.has(cursor) ? [{ key: positionKey(cursor), value: encodeValue(end) }] : []),
      taken: () => mirror.advance(mirror.cursor, end),
    });
    return { reader: new Reader(mirror, mirror.cursor), receiptFor };
  }

  async unfollow(name: string, cursor: string): Promise<void> {
    this.#followed.delete(cursor);
    await this.#request('unsubscribe()', { op: 'remove', stream: name, cursor });
    await this.#store!.commit([{ key: positionKey(cursor) }]);
  }

  async sync(name: string): Promise<void> {
    await this.#request('subscribe()', { op: 'sync', stream: name });
  }

  /** Sends the open batches and ends the readers. It gives no promise if there are no readers to wait for. */
  stop(): Promise<unknown> | undefined {
    void this.#lifecycle.close();
    for (const batch of this.#batches.values()) batch.send();
    if (this.#readers.size === 0) return undefined;
    return Promise.allSettled(Array.from(this.#readers.values(), (joining) => joining.then((mirror) => mirror.stop())));
  }

  close(): void {
    void this.#lifecycle.close();
    for (const joining of this.#readers.values()) joining.then(({ cursor }) => cursor.reader?.close()).catch(() => {});
  }

  /** `stored` is the position that a subscription had handled. */
  #join(
    stream: string,
    cursor: string,
    label: string,
    bufferBytes = DEFAULT_BUFFER_BYTES,
    stored?: Promise<Position | undefined>,
  ): Promise<Mirror> {
    const key = JSON.stringify([stream, cursor]);
    if (this.#readers.has(key)) throw alreadyReading(cursor, stream);
    const [{ network }, shard] = [this.#requestSender, this.#shardOf(stream)];
    const id = { stream, cursor, label, bufferBytes, member: network.member, token: uniqueName(network) };
    const request = (each: StreamRequest): Promise<unknown> => this.#request(`Reading ${describe(stream)}`, each);
    const onLeave = (): void => void this.#readers.delete(key);
    const joining = Promise.all([request({ op: 'join', ...id }), stored]).then(([answer, handled]) => {
      const parts = { network, types: this.#types, shard, id, request, onLeave };
      return new Mirror(parts, answer as Joined, handled);
    });
    joining.catch(onLeave);
    this.#readers.set(key, joining);
    return joining;
  }

  #newBatch(name: string): OpenBatch {
    const chunks: StreamChunk[] = [];
    let send!: () => void;
    const done = new Promise<void>((resolve) => {
      send = () =>
        this.#batches.get(name) === batch && this.#batches.delete(name) && resolve(this.#send(name, chunks, undefined));
    });
    const batch: OpenBatch = { chunks, done, send };
    this.#batches.set(name, batch);
    queueMicrotask(send);
    return batch;
  }

  async #send(stream: string, plain: readonly StreamChunk[], options: CallOptions | undefined): Promise<void> {
    const chunks = plain.map((chunk) => ({ ...chunk, items: [encode(chunk.items, "A stream's item")] }));
    await this.#request(`publish() to ${describe(stream)}`, { op: 'publish', stream, chunks }, options);
  }

  async #request(label: string, request: StreamRequest, options?: CallOptions): Promise<unknown> {
    const { stream } = request as { stream: string };
    this.#batches.get(stream)?.send();
    return valueOf(await this.#requestSender.request(label, this.#shardOf(stream), request, options));
  }

  #shardOf(stream: string): string {
    const group = this.#requestSender.network.groupOf('grain', STREAMS);
    return shardName(group, shardOf(hashOfText(stream), group.size));
  }
}
