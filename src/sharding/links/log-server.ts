import type { Clock } from '../../base/clock.js';
import type { Cursor, Log } from '../../log/log.js';
import type { Chunk, Position } from '../../log/position.js';
import { Reader, type Batch } from '../../log/reader.js';
import type { Network } from './network.js';
import { forgottenReader, hasExpired, isUnnamed } from './readers.js';

/** A fetch that finds nothing is answered after this long, so that none outlives its reader by much. */
const LONG_POLL_MS = 5000;

/** Says which remote reader a request is from. */
export interface ReaderId {
  /** The name of its consumer. */
  readonly cursor: string;
  /** Tells it from other readers of that consumer. The one that joined last is served. */
  readonly token: string;
  /** The process that it is in. */
  readonly member: string;
  /** What error messages call it. */
  readonly label?: string;
  readonly bufferBytes?: number;
}

/** Stands at a cursor for a reader that is on another machine. */
class RemoteReader<C extends Chunk> extends Reader<C> {
  readonly id: ReaderId;
  /** A request can arrive twice, so several may wait. */
  readonly #polls = new Set<() => void>();

  constructor(log: Log<C>, cursor: Cursor, id: ReaderId) {
    super(log, cursor, id.bufferBytes);
    this.id = id;
  }

  /** Resolves when the log may have more, or after a while. */
  poll(clock: Clock): Promise<void> {
    return new Promise((resolve) => {
      const wake = (): void => (cancel(), this.#polls.delete(wake), resolve());
      const cancel = clock.after(LONG_POLL_MS, wake);
      this.#polls.add(wake);
    });
  }

  override wake(): void {
    for (const wake of this.#polls) wake();
  }
}

/** Serves a shard's logs, of events or of streams, to their readers. A shard's new owner learns of them as they ask. */
export class LogServer<C extends Chunk = Chunk> {
  readonly #network: Network;
  /** Each cursor's latest reader. It is remembered after it has left, so that a late request cannot bring it back. */
  readonly #latest = new WeakMap<Cursor, { token: string; hasLeft: boolean }>();

  constructor(network: Network) {
    this.#network = network;
  }

  /** Joins a consumer to the log, and takes it over from any other reader. */
  join(log: Log<C>, id: ReaderId): Cursor {
    try {
      return log.join(id.cursor, id.label);
    } finally {
      // Also if it has been told of missed items, or the earlier reader would go on past that gap unawares.
      const cursor = log.named.get(id.cursor);
      if (cursor) this.#latest.delete(cursor);
      this.#readerFor(log, id);
    }
  }

  /** Acknowledges the items before a position, unless the reader has been ended. */
  advance(log: Log<C>, id: ReaderId, position: Position): void {
    const reader = this.#readerFor(log, id);
    if (reader) log.advance(reader.cursor, position);
  }

  /** Ends a reader, and keeps its consumer. */
  leave(log: Log<C>, id: ReaderId): void {
    const reader = this.#readerFor(log, id);
    if (reader) this.#latest.set(reader.cursor, { token: id.token, hasLeft: true });
    reader?.close();
  }

  /**
   * Reads from `start`, or from the cursor. With `waits`, it first waits a while if there is nothing to read. It gives
   * nothing if the consumer has been forgotten, or another reader has taken it over.
   */
  async fetch(
    log: Log<C>,
    id: ReaderId,
    { start, maxBytes, waits }: { start?: Position; maxBytes: number; waits?: boolean },
  ): Promise<Batch<C> | undefined> {
    if (isUnnamed(id.cursor) && !log.named.has(id.cursor)) throw forgottenReader();
    const reader = this.#readerFor(log, id);
    if (!reader) return undefined;
    if (waits && (start ?? reader.cursor.position).chunk >= log.end.chunk) await reader.poll(this.#network.clock);
    return reader.read(start ?? reader.cursor.position, maxBytes);
  }

  /** Detaches the readers whose processes are gone, and in the end forgets the unnamed ones. */
  sweep(log: Log<C>): void {
    for (const [name, cursor] of log.named) {
      const { reader } = cursor;
      if (hasExpired(this.#network, name)) log.forget(name);
      else if (reader instanceof RemoteReader && !this.#network.isAlive(reader.id.member)) {
        // It is not ended: a process that was only cut off reads on with its next request.
        log.detach(cursor);
        reader.wake();
      }
    }
  }

  /** Gives nothing if the consumer is gone, or is another reader's, or this reader has left. */
  #readerFor(log: Log<C>, id: ReaderId): RemoteReader<C> | undefined {
    const cursor = log.named.get(id.cursor);
    if (!cursor) return undefined;
    const latest = this.#latest.get(cursor);
    if (latest && (latest.token === id.token ? latest.hasLeft : !latest.hasLeft)) return undefined;
    this.#latest.set(cursor, { token: id.token, hasLeft: false });
    if (cursor.reader instanceof RemoteReader && cursor.reader.id.token === id.token) return cursor.reader;
    cursor.label = id.label ?? cursor.label;
    return new RemoteReader(log, cursor, id);
  }
}
