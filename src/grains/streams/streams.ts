import type { Clock } from '../../base/clock.js';
import type { CallOptions } from '../../base/deadline.js';
import { describe } from '../../base/describe.js';
import { invalidArgument } from '../../base/errors.js';
import { Iteration } from '../../log/iteration.js';
import type { Cursor, Head } from '../../log/log.js';
import type { Position } from '../../log/position.js';
import { Reader } from '../../log/reader.js';
import { entriesOf, SMALL_ENTRIES } from '../../storage/ranges.js';
import type { Receipt } from '../call.js';
import { decode } from '../encoding.js';
import type { Router } from '../router.js';
import type { Sender } from '../sender.js';
import { BATCH_BYTES, itemsFor, type StreamChunk } from './chunk.js';
import { Gathering, type ReadableStreamLog, type ReadRequest } from './gathering.js';
import { CONSUMERS, consumerWrite, HEADS } from './stored.js';
import { StreamLog, type StreamParts } from './stream-log.js';

/** The name of a user's consumer in the log. The prefix keeps it apart from those of grains' subscriptions. */
export const cursorNameOf = (consumer: string): string => `consumer ${consumer}`;

/** Named streams, in this silo or in its cluster. Calls to these methods take effect in the order made. */
export interface StreamAccess {
  publish(name: string, chunks: StreamChunk[], options?: CallOptions, sender?: Sender): Promise<void>;
  read(name: string, request: ReadRequest): Iteration | Promise<Iteration>;
  forget(name: string, consumer: string): Promise<void>;
  /** Opens the reader of a grain's subscription. */
  follow(name: string, cursorName: string, label: string): Promise<SubscriptionReader>;
  unfollow(name: string, cursorName: string): Promise<void>;
  /** Settles once the stream's consumers so far are durable. */
  sync(name: string): Promise<void>;
}

export interface SubscriptionReader {
  readonly reader: Reader;
  /** Records that the items up to a position have been handled. */
  receiptFor(end: Position): Receipt;
}

export const alreadyReading = (cursorName: string, name: string): Error =>
  invalidArgument(
    `The ${cursorName} is already reading ${describe(name)}. End that reader first, or use another name.`,
  );

/** Opens a user's reader, on a local log or a mirror. */
export function iterationOf(log: ReadableStreamLog, cursor: Cursor, request: ReadRequest, clock: Clock): Iteration {
  const { method, options, holder } = request;
  // `items` reads one chunk at a time, so that a position inside the chunk is a count of steps.
  const batchBytes = method === 'items' ? 1 : BATCH_BYTES;
  const stepsOf = (items: readonly unknown[]): unknown[] =>
    method === 'items' ? itemsFor(cursor, items, holder) : [itemsFor(cursor, items, holder)];
  const reader =
    method === 'gather'
      ? new Gathering(log, cursor, request, clock)
      : new Iteration(log, cursor, { bufferBytes: options.bufferBytes, batchBytes, stepsOf });
  reader.closeOn(options.signal);
  if (!options.keepOpen) reader.closeOn(holder?.lifetime);
  return reader;
}

/** A silo's named streams. One with no consumer and nothing waiting takes no memory. */
export class Streams implements StreamAccess {
  readonly logs = new Map<string, StreamLog>();
  readonly #parts: StreamParts;
  readonly #router: Pick<Router, 'admitWhileStopping'> | undefined;

  /** `router` says which grains may still publish while their silo stops. */
  constructor(parts: StreamParts, router?: Pick<Router, 'admitWhileStopping'>) {
    this.#parts = parts;
    this.#router = router;
  }

  async load(): Promise<void> {
    const { store, catalog } = this.#parts;
    if (!store) return;
    for await (const { key, value } of entriesOf(store, HEADS, SMALL_ENTRIES))
      this.logOf(key[2] as string).restore(decode(value, 'A stream', catalog) as Head);
    for await (const { key, value } of entriesOf(store, CONSUMERS, SMALL_ENTRIES)) {
      const position = decode(value, "A stream's consumer", catalog) as Position;
      this.logOf(key[2] as string).restoreConsumer(key[3] as string, position);
    }
  }

  logOf(name: string): StreamLog {
    const known = this.logs.get(name);
    if (known) return known;
    const log: StreamLog = new StreamLog(
      name,
      this.#parts,
      () => this.logs.get(name) === log && this.logs.delete(name),
    );
    this.logs.set(name, log);
    return log;
  }

  publish(name: string, chunks: StreamChunk[], options?: CallOptions, sender?: Sender): Promise<void> {
    if (!this.#parts.lifecycle.isRunning) this.#router?.admitWhileStopping('publish()', sender);
    return this.logOf(name).publish(chunks, options);
  }

  read(name: string, request: ReadRequest): Iteration {
    this.#parts.lifecycle.requireRunning(`${request.method}()`);
    const [log, { consumer }] = [this.logOf(name), request.options];
    const cursorName = consumer === undefined ? undefined : cursorNameOf(consumer);
    const cursor = log.join(cursorName);
    if (cursor.reader) throw alreadyReading(cursorName!, name);
    return iterationOf(log, cursor, request, this.#parts.clock);
  }

  forget(name: string, consumer: string): Promise<void> {
    this.#parts.lifecycle.requireRunning('forget()');
    return this.unfollow(name, cursorNameOf(consumer));
  }

  async follow(name: string, cursorName: string, label: string): Promise<SubscriptionReader> {
    const log = this.logOf(name);
    const cursor = log.join(cursorName, label);
    const reader = new Reader(log, cursor);
    // From here on only receipts write its position, so an older one cannot overtake them.
    await log.sync().catch((error: unknown) => (reader.close(), Promise.reject(error)));
    const receiptFor = (end: Position): Receipt => ({
      writes: () => (log.isStoring && log.cursors.has(cursor) ? [consumerWrite(name, cursorName, end)] : []),
      taken: () => log.advance(cursor, end, true),
    });
    return { reader, receiptFor };
  }

  unfollow(name: string, cursorName: string): Promise<void> {
    this.logOf(name).forget(cursorName);
    return this.sync(name);
  }

  sync(name: string): Promise<void> {
    return this.logOf(name).sync();
  }

  /** Looks at every stream again. Once the host is stopping, that lets in the publications that waited for a reader. */
  wakeAll(): void {
    for (const log of this.logs.values()) log.onChange();
  }

  async stop(): Promise<void> {
    await Promise.all(Array.from(this.logs.values(), (log) => log.stop()));
  }
}
