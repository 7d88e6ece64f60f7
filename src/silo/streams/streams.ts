import { invalidArgument } from '../../schema/codec.js';
import { describe } from '../../schema/describe.js';
import { stopped } from '../grains/checks.js';
import { decode } from '../grains/encoding.js';
import type { Host } from '../grains/host.js';
import type { Origin } from '../grains/reference.js';
import { entriesUnder } from '../grains/upkeep.js';
import { Archive, CONSUMERS, HEADS, type Head } from './archive.js';
import type { Position } from './chunk.js';
import { Gathering } from './gathering.js';
import { Log } from './log.js';
import { Iteration } from './reader.js';
import type { GatherOptions, ReadOptions } from './types.js';

/** The method that a reader was opened with. */
export type Unit = 'items' | 'batches' | 'gather';

/** Users' consumers and grains' subscriptions have names that cannot clash. */
const cursorNameOf = (consumer: string): string => `consumer ${consumer}`;

/** A silo's named streams. One with no consumer and nothing waiting takes no memory. */
export class Streams {
  readonly #host: Host;
  readonly #logs = new Map<string, Log>();

  constructor(host: Host) {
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
    const { clock, dispatcher, store, catalog, durable, stopping } = this.#host;
    const archive = durable ? new Archive(name, store, catalog) : undefined;
    const onEmpty = (): void => void (this.#logs.get(name) === log && this.#logs.delete(name));
    const log: Log = new Log(name, { clock, dispatcher, archive, onEmpty });
    log.holding = !stopping;
    this.#logs.set(name, log);
    return log;
  }

  read(name: string, unit: Unit, options: ReadOptions, holder: Origin | undefined): Iteration {
    if (this.#host.stopping) throw stopped(`${unit}()`);
    const log = this.logOf(name);
    const cursorName = options.consumer === undefined ? undefined : cursorNameOf(options.consumer);
    const cursor = log.cursorOf(cursorName, cursorName ?? 'a reader');
    if (cursor.reader) {
      throw invalidArgument(
        `The ${cursorName} is already reading ${describe(name)}. End that reader first, or use another name.`,
      );
    }
    const reader =
      unit === 'gather'
        ? new Gathering(log, cursor, options as GatherOptions, this.#host.clock, holder)
        : new Iteration(log, cursor, { bufferBytes: options.bufferBytes, oneByOne: unit === 'items', holder });
    reader.endOn(options.signal);
    reader.endOn(holder?.lifetime);
    return reader;
  }

  forget(name: string, consumer: string): Promise<void> {
    if (this.#host.stopping) throw stopped('forget()');
    const log = this.logOf(name);
    log.remove(cursorNameOf(consumer));
    return log.sync();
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
