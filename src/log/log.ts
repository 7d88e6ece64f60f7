import { GpuActorsError } from '../base/errors.js';
import { damaged } from '../storage/errors.js';
import { deletionsOf } from '../storage/ranges.js';
import type { Sealed, Store, StoreKey, StoreWrite } from '../storage/store.js';
import { after, isPast, START, type Chunk, type Position } from './position.js';

/** One consumer's place in a log. A named one outlasts its readers, and is stored if the log is. */
export interface Cursor {
  readonly name: string | undefined;
  /** What error messages call the consumer. */
  label: string;
  /** It has finished with everything before this. */
  position: Position;
  /** Items that it had not read were dropped, and it has yet to be told. */
  hasMissed: boolean;
  /** It has no name, and has been the log's only cursor since it joined. So what it reads is read by no one else, and once. */
  isAlone?: boolean;
  reader: { readonly bufferBytes: number; wake(): void; stop(): void; close(): void } | undefined;
}

/** The chunks that are stored run from `first` up to `end`. */
export interface Head {
  readonly first: Position;
  readonly end: Position;
}

/** Where one kind of log is stored, and as what bytes. */
export interface LogCodec<C extends Chunk> {
  readonly store: Store;
  /** A chunk's key is this and then its number. */
  readonly chunkPrefix: StoreKey;
  /** `end` is the position that follows the chunk. */
  encode(chunk: C, end: Position): Uint8Array;
  decode(bytes: Uint8Array): C;
  /** Stores the head and the consumers. `changed` names those that have joined, moved or gone since the last commit. */
  headWrites(head: Head, named: ReadonlyMap<string, Cursor>, changed: readonly string[]): StoreWrite[];
}

export interface LogPolicy {
  /** What happens when a consumer is further behind than its limit: writers wait, or it loses its unread items. */
  readonly onLag: 'wait' | 'drop';
  readonly maxNamed: number;
}

/**
 * An append-only log with consumers. It keeps the chunks from its slowest consumer on: in the store for named consumers
 * if it has a codec, and otherwise in memory. It makes no commit itself, so that a subclass can commit what `seal` gives
 * together with the writes that caused it.
 */
export abstract class Log<C extends Chunk = Chunk> {
  /** What error messages call the log. */
  readonly label: string;
  /** Readers may read up to here. A chunk that has to be stored is readable only once it is durable. */
  end = START;
  readonly cursors = new Set<Cursor>();
  readonly named = new Map<string, Cursor>();
  /** The end, counting the chunks that are not durable yet. */
  protected appendedEnd = START;
  readonly #policy: LogPolicy;
  readonly #codec: LogCodec<C> | undefined;
  /** As of the last commit that succeeded. */
  #stored: Head = { first: START, end: START };
  /** The chunks from `end` up to `appendedEnd`. */
  readonly #unstored: C[] = [];
  /** The last readable chunks, by number. Older ones are read from the store. */
  readonly #cache = new Map<number, C>();
  /** The named consumers whose stored positions are out of date, and those that the last `seal` took. */
  readonly #changed = new Set<string>();
  #sealedNames: string[] = [];

  constructor(label: string, policy: LogPolicy, codec: LogCodec<C> | undefined) {
    this.label = label;
    this.#policy = policy;
    this.#codec = codec;
  }

  /** How many bytes a consumer may be behind before the policy applies. */
  protected abstract lagLimitOf(cursor: Cursor): number;

  /** Called when a consumer has joined, moved or left, so that there may be room, or something to commit. */
  protected abstract onChange(): void;

  /** Where a consumer starts that is new, or that has missed items. */
  protected startPosition(): Position {
    return this.end;
  }

  /** The start of the oldest chunk that a named consumer has yet to finish. */
  protected firstNeeded(): Position {
    let first = this.appendedEnd;
    for (const { position, hasMissed } of this.named.values())
      if (!hasMissed && position.chunk < first.chunk) first = position;
    return { ...first, index: 0 };
  }

  /** Whether appended chunks have to be stored. */
  get isStoring(): boolean {
    return this.#codec !== undefined && this.named.size > 0;
  }

  /** Whether `seal` would give any writes. */
  get isDirty(): boolean {
    if (this.#unstored.length > 0 || this.#changed.size > 0) return true;
    const { first, end } = this.#stored;
    return first.chunk < end.chunk && first.chunk < this.firstNeeded().chunk;
  }

  /** Takes up what an earlier process stored: first this, and then each consumer. */
  restore(head: Head): void {
    this.#stored = head;
    this.end = this.appendedEnd = head.end;
  }

  /** With no position, the consumer has missed items. */
  restoreConsumer(name: string, position: Position | undefined): void {
    const { first } = this.#stored;
    // A chunk is deleted only once it has been read, even if the position that says so could not be stored.
    const start = position && isPast(first, position) ? first : position;
    this.#addCursor(name, name, start ?? START).hasMissed = !start;
  }

  /** Finds a consumer's cursor, or adds one. For a consumer that has missed items it throws `EVENTS_MISSED`, once. */
  join(name: string | undefined, label = name ?? 'a reader'): Cursor {
    const known = name === undefined ? undefined : this.named.get(name);
    if (known?.hasMissed) throw this.#restart(known);
    if (known) return Object.assign(known, { label });
    if (name !== undefined && this.named.size >= this.#policy.maxNamed) this.#makeRoomForName();
    const cursor = this.#addCursor(name, label, this.startPosition());
    this.touch(cursor);
    return cursor;
  }

  /**
   * Acknowledges the items before a position. It never moves a consumer back, since a remote reader's messages can arrive
   * out of order. `isStored` says that the caller has committed the position itself.
   */
  advance(cursor: Cursor, position: Position, isStored = false): void {
    if (!this.cursors.has(cursor) || cursor.hasMissed || !isPast(position, cursor.position)) return;
    cursor.position = position;
    if (isStored) this.onChange();
    else this.touch(cursor);
  }

  /** Notes that a cursor's reader has gone. An unnamed cursor goes with it. */
  detach(cursor: Cursor): void {
    cursor.reader = undefined;
    if (cursor.name === undefined) this.cursors.delete(cursor);
    this.onChange();
  }

  /** Ends a named consumer and its reader. What was kept only for it is deleted by the next commit. */
  forget(name: string): void {
    const cursor = this.named.get(name);
    if (!cursor) return;
    this.named.delete(name);
    this.cursors.delete(cursor);
    cursor.reader?.close();
    this.touch(cursor);
  }

  /** Gives a chunk to a cursor's reader. It throws as `join` does if the consumer has missed items. */
  chunk(number: number, cursor: Cursor): C | Promise<C> {
    if (cursor.hasMissed) throw this.#restart(cursor);
    return this.#cache.get(number) ?? this.#load(number);
  }

  /** Gives the writes for all that has changed. `onDurable` or `rollBack` must follow before it is called again. */
  seal(): Sealed {
    if (!this.isDirty) return { writes: [], onDurable() {} };
    const [codec, stored, count] = [this.#codec!, this.#stored, this.#unstored.length];
    const head = { first: this.firstNeeded(), end: this.appendedEnd };
    const writes = deletionsOf(codec.chunkPrefix, stored.first.chunk, Math.min(stored.end.chunk, head.first.chunk));
    let position = this.end;
    for (const chunk of this.#unstored) {
      const key = [...codec.chunkPrefix, position.chunk];
      position = after(position, chunk);
      if (position.chunk > head.first.chunk) writes.push({ key, value: codec.encode(chunk, position) });
    }
    this.#sealedNames = [...this.#changed];
    this.#changed.clear();
    return {
      writes: writes.concat(codec.headWrites(head, this.named, this.#sealedNames)),
      onDurable: () => {
        this.#stored = head;
        this.#makeReadable(this.#unstored.splice(0, count));
      },
    };
  }

  /** For a failed commit that will not be made again. Its chunks are discarded, and its consumers go in the next. */
  protected rollBack(): void {
    this.#unstored.length = 0;
    this.appendedEnd = this.end;
    for (const name of this.#sealedNames) this.#changed.add(name);
  }

  /** Under the policy `wait`, the caller first makes sure of `roomOf` each cursor. */
  protected append(chunks: readonly C[]): void {
    if (chunks.length === 0) return;
    this.appendedEnd = chunks.reduce(after, this.appendedEnd);
    if (this.#policy.onLag === 'drop') this.#dropLagging();
    if (!this.isStoring && this.#unstored.length === 0) this.#makeReadable(chunks);
    else for (const chunk of chunks) this.#unstored.push(chunk);
  }

  /** How many more bytes may be appended before a consumer reaches its limit. */
  protected roomOf(cursor: Cursor): number {
    return this.lagLimitOf(cursor) - (this.appendedEnd.bytes - cursor.position.bytes);
  }

  /** Frees the chunks that no consumer needs in memory. Only `wait` bounds a reader's backlog enough to cache it. */
  protected trimCache(): void {
    let first = Infinity;
    for (const { name, position, hasMissed, reader } of this.cursors) {
      const isCached = !this.#codec || name === undefined || (reader && this.#policy.onLag === 'wait');
      if (isCached && !hasMissed) first = Math.min(first, position.chunk);
    }
    for (let number = this.end.chunk - this.#cache.size; number < first && this.#cache.size > 0; number++)
      this.#cache.delete(number);
  }

  #addCursor(name: string | undefined, label: string, position: Position): Cursor {
    const isAlone = name === undefined && this.cursors.size === 0;
    const cursor: Cursor = { name, label, position, hasMissed: false, isAlone, reader: undefined };
    if (this.cursors.size === 1) for (const other of this.cursors) other.isAlone = false;
    this.cursors.add(cursor);
    if (name !== undefined) this.named.set(name, cursor);
    return cursor;
  }

  /** A consumer that has missed items gives up its place to a new one. */
  #makeRoomForName(): void {
    for (const [name, { hasMissed }] of this.named) if (hasMissed) return this.forget(name);
    throw new GpuActorsError(
      'LIMIT_EXCEEDED',
      `${this.label} may have ${this.#policy.maxNamed} named consumers. Use one of their names.`,
    );
  }

  #dropLagging(): void {
    for (const cursor of this.cursors) {
      if (cursor.hasMissed || this.roomOf(cursor) >= 0) continue;
      cursor.hasMissed = true;
      if (this.#codec && cursor.name !== undefined) this.#changed.add(cursor.name);
    }
  }

  /** Lets a consumer that has missed items start again, and gives the error that tells it so. */
  #restart(cursor: Cursor): GpuActorsError {
    cursor.position = this.startPosition();
    cursor.hasMissed = false;
    this.touch(cursor);
    return new GpuActorsError(
      'EVENTS_MISSED',
      `The consumer ${JSON.stringify(cursor.label)} of ${this.label} fell over ${this.lagLimitOf(cursor)} bytes behind, ` +
        'and its events were dropped. Subscribe again to get those from now on.',
    );
  }

  #makeReadable(chunks: readonly C[]): void {
    if (chunks.length === 0) return;
    for (const chunk of chunks) {
      this.#cache.set(this.end.chunk, chunk);
      this.end = after(this.end, chunk);
    }
    for (const { reader } of this.cursors) reader?.wake();
    this.trimCache();
  }

  async #load(number: number): Promise<C> {
    const codec = this.#codec!;
    const bytes = await codec.store.get([...codec.chunkPrefix, number]);
    if (!bytes) throw damaged(`part ${number} of ${this.label} is missing`);
    return codec.decode(bytes);
  }

  /** Notes that a consumer has to be stored again. */
  protected touch({ name }: Cursor): void {
    if (this.#codec && name !== undefined) this.#changed.add(name);
    this.onChange();
  }
}
