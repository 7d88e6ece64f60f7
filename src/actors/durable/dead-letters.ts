import {
  lettersIn,
  sizeOfBlock,
  splitBlock,
  type DeadLetter,
  type DeadLetterBlock,
} from '../../engine/dead-letters.js';
import { Log, type Cursor } from '../../log/log.js';
import { after, type Chunk, type Position } from '../../log/position.js';
import {
  DEAD_LETTER_CHUNKS,
  DEAD_LETTERS_HEAD,
  type DeadLettersHead,
  type NumberedBlock,
} from '../../storage/actors/stored-dead-letters.js';
import { decoded, encoded, readValue, writeOf } from '../../storage/cbor.js';
import { damaged } from '../../storage/errors.js';
import { entriesOf } from '../../storage/ranges.js';
import type { Store } from '../../storage/store.js';
import { withMissed } from '../dead-letters.js';
import type { EventLogOptions } from './event-log.js';

const CHUNK_BYTES = 256 << 10;
/** About what a chunk's layouts and errors take, unless it has many errors. */
const HEAD_BYTES = 1024;

export interface DeadLetterChunk extends Chunk {
  readonly block: NumberedBlock;
}

export interface Numbered {
  readonly number: number;
  readonly letter: DeadLetter;
}

/** Its items are decoded only if a reader asks for them. */
function chunkOf(block: NumberedBlock): DeadLetterChunk {
  let items: Numbered[] | undefined;
  return {
    block,
    bytes: Math.max(block.entries.length + HEAD_BYTES, sizeOfBlock(block)),
    get items() {
      return (items ??= Array.from(lettersIn(block), (letter, i) => ({ number: block.number + i, letter })));
    },
  };
}

const NO_CHUNK = chunkOf({ number: 0, layouts: [], errors: [], entries: new Uint8Array(), count: 0, missed: 0 });

/** Tells one reader, by gaps in the numbers of its dead letters, how many it has missed. */
export class MissedCounter {
  #expected = 0;

  /** `read` is the number that the consumer expected next, when it was last acknowledged. */
  lettersOf(items: readonly unknown[], read: number): DeadLetter[] {
    this.#expected = Math.max(this.#expected, read);
    return (items as Numbered[]).map(({ number, letter }) => {
      const missed = number - this.#expected;
      this.#expected = Math.max(this.#expected, number + 1);
      return withMissed(letter, missed);
    });
  }

  /** Those of a block that come from `read` on, with their numbers. */
  unreadOf(block: NumberedBlock, read: number): Numbered[] {
    const unread = chunkOf(block).items.filter((_, i) => block.number + i >= read) as Numbered[];
    return this.lettersOf(unread, read).map((letter, i) => ({ number: unread[i].number, letter }));
  }
}

/** A durable engine's latest dead letters, which it keeps whether or not any consumer has asked for them yet. */
export class DurableDeadLetters extends Log<DeadLetterChunk> {
  readonly #options: EventLogOptions;
  /** By its number, where each chunk that is kept starts, and the number of its first dead letter. */
  readonly #kept = new Map<number, { start: Position; number: number; count: number; missed: number }>();
  /** By consumer: the number of the dead letter after the last that it has acknowledged. */
  readonly #read: Map<string, number>;
  /** The chunk that each cursor was given last, which may be dropped before it is acknowledged. */
  readonly #given = new WeakMap<Cursor, { chunk: number; number: number; count: number }>();
  #count = 0;

  static async open(store: Store, options: EventLogOptions): Promise<DurableDeadLetters> {
    const log = new DurableDeadLetters(store, new Map(), options);
    const head = await readValue<DeadLettersHead>(store, DEAD_LETTERS_HEAD);
    if (!head) return log;
    log.restore(head);
    let start = head.first;
    for await (const { value } of entriesOf(store, DEAD_LETTER_CHUNKS))
      start = log.#keep(start, chunkOf(decoded(value)));
    if (start.chunk !== head.end.chunk) throw damaged('some of the dead letters are missing');
    for (const [name, position, read] of head.consumers) {
      log.restoreConsumer(name, position);
      log.#read.set(name, read);
    }
    return log;
  }

  private constructor(store: Store, read: Map<string, number>, options: EventLogOptions) {
    super(
      'the dead letters',
      { onLag: 'drop', maxNamed: 100 },
      {
        store,
        chunkPrefix: DEAD_LETTER_CHUNKS,
        encode: ({ block }) => encoded(block),
        decode: (bytes) => chunkOf(decoded(bytes)),
        headWrites(head, named) {
          const consumers = Array.from(named, ([name, { position }]) => [name, position, read.get(name)]);
          return [writeOf(DEAD_LETTERS_HEAD, { ...head, consumers })];
        },
      },
    );
    this.#read = read;
    this.#options = options;
  }

  add(whole: DeadLetterBlock): void {
    for (const block of splitBlock(whole, CHUNK_BYTES)) {
      const chunk = chunkOf({ ...block, number: this.#count + block.missed });
      this.#keep(this.appendedEnd, chunk);
      this.append([chunk]);
    }
    for (const number of this.#kept.keys()) {
      const next = this.#kept.get(number + 1)?.start;
      if (!next || this.appendedEnd.bytes - next.bytes < this.#options.keptBytes) break;
      this.#kept.delete(number);
      for (const cursor of this.cursors) if (cursor.position.chunk <= number) cursor.position = next;
    }
  }

  /** The number of the dead letter that a consumer expects next. */
  readBy(consumer: string): number {
    return this.#read.get(consumer)!;
  }

  /** A new consumer is told of none that were dropped before it came. */
  override join(name: string, label?: string): Cursor {
    const [oldest] = this.#kept.values();
    const isNew = !this.named.has(name);
    const cursor = super.join(name, label);
    if (isNew) this.#read.set(name, oldest ? oldest.number - oldest.missed : this.#count);
    return cursor;
  }

  override advance(cursor: Cursor, position: Position): void {
    const isWhole = position.index === 0;
    const [number, given] = [position.chunk - Number(isWhole), this.#given.get(cursor)];
    const chunk = given?.chunk === number ? given : this.#kept.get(number);
    if (chunk) this.acknowledge(cursor, chunk.number + (isWhole ? chunk.count : position.index));
    super.advance(cursor, position);
  }

  /** Notes that a consumer has finished with the dead letters before a number. */
  acknowledge(cursor: Cursor, read: number): void {
    // A number past the end is from before a cluster's log lost its tail.
    if (read <= this.readBy(cursor.name!) || read > this.#count) return;
    this.#read.set(cursor.name!, read);
    this.touch(cursor);
  }

  /** One that is dropped while it is being read counts as missed. */
  override async chunk(number: number, cursor: Cursor): Promise<DeadLetterChunk> {
    try {
      const found = await super.chunk(number, cursor);
      this.#given.set(cursor, { chunk: number, number: found.block.number, count: found.block.count });
      return found;
    } catch (error) {
      if (this.#kept.has(number)) throw error;
      return NO_CHUNK;
    }
  }

  override get isStoring(): boolean {
    return true;
  }

  protected override startPosition(): Position {
    return this.firstNeeded();
  }

  protected override firstNeeded(): Position {
    const [oldest] = this.#kept.values();
    return oldest?.start ?? this.appendedEnd;
  }

  /** A consumer that falls behind is moved on instead, by `add`. */
  protected lagLimitOf(): number {
    return Infinity;
  }

  protected onChange(): void {
    if (this.isDirty) this.#options.onDirty();
  }

  #keep(start: Position, chunk: DeadLetterChunk): Position {
    const { number, count, missed } = chunk.block;
    this.#kept.set(start.chunk, { start, number, count, missed });
    this.#count = number + count;
    return after(start, chunk);
  }
}
