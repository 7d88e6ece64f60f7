import type { Clock } from '../../base/clock.js';
import type { CallOptions } from '../../base/deadline.js';
import { describe } from '../../base/describe.js';
import { invalidArgument } from '../../base/errors.js';
import { stopped } from '../../base/lifecycle.js';
import type { Receipt } from '../call.js';
import { decode } from '../encoding.js';
import type { StreamsHost } from './host.js';
import type { Heritage, Origin } from '../reference.js';
import { entriesUnder } from '../upkeep.js';
import { Archive, CONSUMERS, HEADS, type Head } from './archive.js';
import type { Chunk, Position } from './chunk.js';
import { Gathering } from './gathering.js';
import { Log, type Cursor } from './log.js';
import { Iteration, Reader, type ReadableLog } from './reader.js';
import type { GatherOptions, ReadOptions } from './types.js';

/** The method that a reader was opened with. */
export type Unit = 'items' | 'batches' | 'gather';

/** Users' consumers and grains' subscriptions have names that cannot clash. */
export const cursorNameOf = (consumer: string): string => `consumer ${consumer}`;

/** Named streams, wherever they are. Each method takes its place in order before it returns. */
export interface StreamAccess {
  publish(name: string, chunks: Chunk[], options: CallOptions | undefined, sender: Heritage | undefined): Promise<void>;
  read(name: string, unit: Unit, options: ReadOptions, holder: Origin | undefined): Iteration | Promise<Iteration>;
  forget(name: string, consumer: string): Promise<void>;
  /** For a grain's subscription. With an `ending` that has fired, it only keeps the subscription's place. */
  follow(name: string, cursorName: string, label: string, ending: AbortSignal): Promise<Following | undefined>;
  unfollow(name: string, cursorName: string): Promise<void>;
  /** Settles once the stream's consumers so far are durable. */
  sync(name: string): Promise<void>;
}

export interface Following {
  readonly reader: Reader;
  /** Records that the items up to a position have been handled. */
  receiptFor(end: Position): Receipt;
}

export const alreadyReading = (cursorName: string, name: string): Error =>
  invalidArgument(
    `The ${cursorName} is already reading ${describe(name)}. End that reader first, or use another name.`,
  );

export function iterationOf(
  log: ReadableLog,
  cursor: Cursor,
  unit: Unit,
  options: ReadOptions,
  clock: Clock,
  holder: Origin | undefined,
): Iteration {
  const reader =
    unit === 'gather'
      ? new Gathering(log, cursor, options as GatherOptions, clock, holder)
      : new Iteration(log, cursor, { bufferBytes: options.bufferBytes, oneByOne: unit === 'items', holder });
  reader.endOn(options.signal);
  if (!(options as GatherOptions).keepOpen) reader.endOn(holder?.lifetime);
  return reader;
}

/** A silo's named streams. One with no consumer and nothing waiting takes no memory. */
export class Streams implements StreamAccess {
  readonly #host: StreamsHost;
  readonly #logs = new Map<string, Log>();

  constructor(host: StreamsHost) {
    this.#host = host;
  }

  async load(): Promise<void> {
    const { store, catalog } = this.#host;
    for await (const { key, value } of entriesUnder(store, HEADS))
      this.logOf(key[2] as string).restore(decode(value, 'A stream', catalog) as Head);
    for await (const { key, value } of entriesUnder(store, CONSUMERS)) {
      const [log, name] = [this.logOf(key[2] as string), key[3] as string];
      const stored = decode(value, "A stream's consumer", catalog) as Position;
      // Chunks go only once they have been read, even if that could not be recorded.
      const first = log.archive?.head?.first ?? log.end;
      log.cursorOf(name, name, stored.chunk < first.chunk ? first : stored);
    }
  }

  logOf(name: string): Log {
    const known = this.#logs.get(name);
    if (known) return known;
    const { clock, dispatcher, store, catalog, durable, stopping, telemetry } = this.#host;
    const archive = durable ? new Archive(name, store, catalog) : undefined;
    const onEmpty = (): void => void (this.#logs.get(name) === log && this.#logs.delete(name));
    const log: Log = new Log(name, { clock, dispatcher, logger: telemetry.logger, archive, onEmpty });
    log.holding = !stopping;
    this.#logs.set(name, log);
    return log;
  }

  publish(
    name: string,
    chunks: Chunk[],
    options: CallOptions | undefined,
    sender: Heritage | undefined,
  ): Promise<void> {
    if (this.#host.stopping) this.#host.requireLateCaller('publish()', sender);
    return this.logOf(name).publish(chunks, options);
  }

  read(name: string, unit: Unit, options: ReadOptions, holder: Origin | undefined): Iteration {
    if (this.#host.stopping) throw stopped(`${unit}()`);
    const log = this.logOf(name);
    const cursorName = options.consumer === undefined ? undefined : cursorNameOf(options.consumer);
    const cursor = log.cursorOf(cursorName, cursorName ?? 'a reader');
    if (cursor.reader) throw alreadyReading(cursorName!, name);
    return iterationOf(log, cursor, unit, options, this.#host.clock, holder);
  }

  forget(name: string, consumer: string): Promise<void> {
    if (this.#host.stopping) throw stopped('forget()');
    return this.unfollow(name, cursorNameOf(consumer));
  }

  async follow(name: string, cursorName: string, label: string, ending: AbortSignal): Promise<Following | undefined> {
    const log = this.logOf(name);
    const cursor = log.cursorOf(cursorName, label);
    if (ending.aborted) return undefined;
    const reader = new Reader(log, cursor);
    // From here on only receipts write its position, so an older one cannot overtake them.
    await log.sync().catch((error: unknown) => (reader.end(), Promise.reject(error)));
    const receiptFor = (end: Position): Receipt => ({
      writes: () => (log.archive && log.cursors.has(cursor) ? [log.archive.consumerWrite(cursorName, end)] : []),
      taken: () => log.advance(cursor, end, true),
    });
    return { reader, receiptFor };
  }

  unfollow(name: string, cursorName: string): Promise<void> {
    this.logOf(name).remove(cursorName);
    return this.sync(name);
  }

  sync(name: string): Promise<void> {
    return this.logOf(name).sync();
  }

  get logs(): Iterable<[name: string, log: Log]> {
    return this.#logs;
  }

  /** A reader may itself be waiting for the silo to stop. */
  stopHolding(): void {
    for (const log of this.#logs.values()) {
      log.holding = false;
      this.#host.dispatcher.schedule(log);
    }
  }

  async stop(): Promise<void> {
    await Promise.all([...this.#logs.values()].map((log) => close(log)));
  }
}

async function close(log: Log): Promise<void> {
  const sync = (): Promise<void> => log.sync().catch(() => {});
  for (let waiting = Infinity; log.parcels.size < waiting; await sync()) waiting = log.parcels.size;
  log.parcels.cancel();
  await sync();
  // What a stored consumer has left is for the next silo, and what any other has left is for now or never.
  for (const { name, reader } of log.cursors) {
    if (log.archive && name !== undefined) reader?.end();
    else reader?.drain();
  }
  await sync();
}
