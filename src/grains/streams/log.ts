import { StuckFeedWatch } from '../../actors/dropped-feeds.js';
import { type Clock } from '../../base/clock.js';
import type { CallOptions } from '../../base/deadline.js';
import { describe } from '../../base/describe.js';
import type { Logger } from '../../telemetry/logger.js';
import type { Receipt } from '../call.js';
import { commitError } from '../checks.js';
import type { StreamsHost } from './host.js';
import type { Archive, Head } from './archive.js';
import { appendChunks, type Chunk, type Position } from './chunk.js';
import { Parcels, type Parcel } from './parcels.js';

/** How much is kept for a named consumer that is away, before publishers wait for it. */
export const RETAINED_BYTES = { memory: 64 << 20, store: 1 << 30 };
/** Bounds one commit, and with it the time for which encoding holds up the process. */
const COMMIT_BYTES = 1 << 20;
/** What a chunk takes beside its items. */
const BYTES_PER_CHUNK = 128;

/** How far one consumer has finished reading. */
export interface Cursor {
  readonly name: string | undefined;
  /** What a message calls it. */
  label: string;
  position: Position;
  reader: { readonly bufferBytes: number; wake(): void; drain(): void; end(): void } | undefined;
}

export interface LogParts {
  readonly clock: Clock;
  readonly dispatcher: StreamsHost['dispatcher'];
  readonly logger: Logger;
  /** Only a durable silo has one. */
  readonly archive: Archive | undefined;
  readonly onEmpty: () => void;
}

export const after = ({ chunk, bytes }: Position, passed: Chunk): Position => ({
  chunk: chunk + 1,
  index: 0,
  bytes: bytes + passed.bytes + BYTES_PER_CHUNK,
});

/** One stream's items, from its slowest consumer to its end. It drops none that a consumer has yet to read. */
export class Log {
  scheduled = false;
  /** When it is off, readers hold publishers back only as far as absent consumers do. */
  holding = true;
  end: Position = { chunk: 0, index: 0, bytes: 0 };
  readonly archive: Archive | undefined;
  readonly cursors = new Set<Cursor>();
  readonly named = new Map<string, Cursor>();
  readonly parcels: Parcels;
  readonly #label: string;
  readonly #parts: LogParts;
  /** A reader that holds publishers up may have been dropped, which takes a garbage collection to find. */
  #stuck: StuckFeedWatch | undefined;
  /** The chunks that readers will want soon. Older ones are in the archive. */
  readonly #recent = new Map<number, Chunk>();
  /** The named consumers whose records are out of date, and who is waiting for them to be written. */
  #changed = new Set<string>();
  #syncs: Parcel['settle'][] = [];
  #committing = false;

  constructor(name: string, parts: LogParts) {
    this.#label = `publish() to ${describe(name)}`;
    this.#parts = parts;
    this.archive = parts.archive;
    this.parcels = new Parcels(this.#label, parts.clock, () => {
      const full = [...this.cursors].find((cursor) => this.#roomOf(cursor) <= 0);
      return full ? ` The stream is full until ${full.label} reads on${full.reader ? '' : ' or is forgotten'}.` : '';
    });
  }

  restore(head: Head): void {
    this.archive!.head = head;
    this.end = head.end;
  }

  /** A publication with a receipt has options too, and so a parcel to itself. */
  publish(chunks: Chunk[], options: CallOptions | undefined, receipt?: Receipt): Promise<void> {
    const nowMs = this.#parts.clock.now();
    for (const chunk of chunks) chunk.publishedMs = nowMs;
    this.#schedule();
    return this.parcels.add(chunks, options, receipt);
  }

  /** A new cursor starts at the end. */
  cursorOf(name: string | undefined, label: string, stored?: Position): Cursor {
    const known = name === undefined ? undefined : this.named.get(name);
    if (known) return Object.assign(known, { label });
    const cursor: Cursor = { name, label, position: stored ?? this.end, reader: undefined };
    this.cursors.add(cursor);
    if (name !== undefined) this.named.set(name, cursor);
    if (!stored) this.#touch(cursor);
    return cursor;
  }

  /** `recorded` says that the caller has written the position to the store itself. */
  advance(cursor: Cursor, position: Position, recorded = false): void {
    if (!this.cursors.has(cursor)) return;
    cursor.position = position;
    if (recorded) this.#schedule();
    else this.#touch(cursor);
  }

  detach(cursor: Cursor): void {
    cursor.reader = undefined;
    if (cursor.name === undefined) this.cursors.delete(cursor);
    this.#schedule();
  }

  remove(name: string): void {
    const cursor = this.named.get(name);
    this.#schedule();
    if (!cursor) return;
    this.named.delete(name);
    this.cursors.delete(cursor);
    cursor.reader?.end();
    this.#touch(cursor);
  }

  chunk(number: number): Chunk | Promise<Chunk> {
    return this.#recent.get(number) ?? this.archive!.read(number);
  }

  /** Settles once the changes made so far to named consumers are durable. */
  sync(): Promise<void> {
    this.#schedule();
    return new Promise((resolve, reject) => this.#syncs.push((error) => (error ? reject(error) : resolve())));
  }

  pump(): void {
    this.parcels.seal();
    this.#dropRecent();
    if (this.#committing) return;
    const stores = this.archive !== undefined && this.named.size > 0;
    let roomBytes = stores ? COMMIT_BYTES : Infinity;
    for (const cursor of this.cursors) roomBytes = Math.min(roomBytes, this.#roomOf(cursor));
    const parcels = this.parcels.take(roomBytes);
    this.#watchReaders(roomBytes <= 0 && this.parcels.size > 0);
    const chunks: Chunk[] = [];
    for (const parcel of parcels) appendChunks(chunks, parcel.chunks);
    const waiting = [...parcels.map(({ settle }) => settle), ...this.#syncs.splice(0)];

    const head = stores ? this.#headWith(chunks) : undefined;
    // What no named consumer needs goes in at once, or one who joined during the commit would look for it in the store.
    if (!stores) this.#append(chunks.splice(0));
    const moved = head?.first.chunk !== this.archive?.head?.first.chunk;
    if (moved || chunks.length > 0 || this.#changed.size > 0) return void this.#commit(head, chunks, parcels, waiting);
    for (const settle of waiting) settle();
    if (this.cursors.size === 0) this.#parts.onEmpty();
  }

  async #commit(
    head: Head | undefined,
    chunks: Chunk[],
    parcels: readonly Parcel[],
    waiting: Parcel['settle'][],
  ): Promise<void> {
    const changed = [...this.#changed];
    this.#changed = new Set();
    this.#committing = true;
    let failure: Error | undefined;
    try {
      const consumers = changed.map((name) => this.archive!.consumerWrite(name, this.named.get(name)?.position));
      await this.archive!.commit(head, chunks, [
        ...consumers,
        ...parcels.flatMap(({ receipt }) => receipt?.writes() ?? []),
      ]);
      this.#append(chunks);
    } catch (error) {
      failure = commitError(this.#label, error);
      for (const name of changed) this.#changed.add(name);
    }
    this.#committing = false;
    for (const settle of waiting) settle(failure);
    // A store that is failing is tried again only for someone who is waiting.
    if (!failure || this.parcels.size + this.#syncs.length > 0) this.#schedule();
  }

  #watchReaders(isHeldUp: boolean): void {
    const full = isHeldUp && [...this.cursors].find((cursor) => cursor.reader && this.#roomOf(cursor) <= 0);
    if (full)
      (this.#stuck ??= new StuckFeedWatch(this.#parts.clock, this.#parts.logger)).set(
        `${this.#label} is waiting for ${full.label} to read on.`,
      );
    else this.#stuck?.set(undefined);
  }

  #headWith(chunks: readonly Chunk[]): Head {
    let first = this.end;
    for (const { position } of this.named.values()) if (position.chunk < first.chunk) first = position;
    return { first: { ...first, index: 0 }, end: chunks.reduce(after, this.end) };
  }

  #append(chunks: readonly Chunk[]): void {
    if (chunks.length === 0) return;
    for (const chunk of chunks) {
      this.#recent.set(this.end.chunk, chunk);
      this.end = after(this.end, chunk);
    }
    for (const { reader } of this.cursors) reader?.wake();
    this.#dropRecent();
  }

  #dropRecent(): void {
    let wanted = Infinity;
    for (const { position, reader } of this.cursors)
      if (reader || !this.archive) wanted = Math.min(wanted, position.chunk);
    for (let number = this.end.chunk - this.#recent.size; number < wanted && this.#recent.size > 0; number++)
      this.#recent.delete(number);
  }

  #roomOf({ position, reader }: Cursor): number {
    const retainedBytes = this.archive && !reader ? RETAINED_BYTES.store : RETAINED_BYTES.memory;
    return (reader && this.holding ? reader.bufferBytes : retainedBytes) - (this.end.bytes - position.bytes);
  }

  #touch({ name }: Cursor): void {
    if (this.archive && name !== undefined) this.#changed.add(name);
    this.#schedule();
  }

  #schedule(): void {
    this.#parts.dispatcher.schedule(this);
  }
}
