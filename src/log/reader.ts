import type { Cursor, Log } from './log.js';
import { after, START, type Chunk, type Position } from './position.js';

export const DEFAULT_BUFFER_BYTES = 4 << 20;
/** Bounds the time for which a batch of tiny chunks, each read from the store, holds up the process. */
const MAX_BATCH_CHUNKS = 2048;

export interface Batch<C extends Chunk = Chunk> {
  /** The log's own, which other readers share. */
  readonly items: readonly unknown[];
  /** The chunks that the items came from. */
  readonly chunks: readonly C[];
  readonly end: Position;
}

/** A log, or a reader's copy of one that is on another machine. */
export type ReadableLog<C extends Chunk = Chunk> = Pick<Log<C>, 'end' | 'chunk' | 'advance' | 'detach'>;

/** Reads what follows a cursor. A cursor has one reader at a time: a new one ends the last. */
export class Reader<C extends Chunk = Chunk> {
  readonly log: ReadableLog<C>;
  readonly cursor: Cursor;
  /** How far it may fall behind, in a log whose writers wait for their readers. */
  readonly bufferBytes: number;
  isClosed = false;
  protected isStopping = false;
  /** Where its last `take` began. */
  protected takenFrom = START;
  #wake: (() => void) | undefined;

  constructor(log: ReadableLog<C>, cursor: Cursor, bufferBytes = DEFAULT_BUFFER_BYTES) {
    this.log = log;
    this.cursor = cursor;
    this.bufferBytes = bufferBytes;
    cursor.reader?.close();
    cursor.reader = this;
  }

  /** Waits for items after the cursor, and reads them. It leaves the cursor where it is. */
  async take(maxBytes: number): Promise<Omit<Batch, 'chunks'> | undefined> {
    while (!this.isClosed && this.cursor.position.chunk >= this.log.end.chunk) {
      if (this.isStopping) this.close();
      else await this.woken();
    }
    return await this.read((this.takenFrom = this.cursor.position), maxBytes);
  }

  /** Reads whole chunks until it has `maxBytes`, or the log has no more. It gives nothing once the reader has ended. */
  async read(start: Position, maxBytes: number): Promise<Batch<C> | undefined> {
    const items: unknown[] = [];
    const chunks: C[] = [];
    let end = start;
    while (!this.isClosed && end.chunk < this.log.end.chunk) {
      const found = this.chunk(end.chunk);
      const chunk = found instanceof Promise ? await found : found;
      if (!chunk) break;
      for (let i = end.index; i < chunk.items.length; i++) items.push(chunk.items[i]);
      end = after(end, chunk);
      if (chunks.push(chunk) === MAX_BATCH_CHUNKS || end.bytes - start.bytes >= maxBytes) break;
    }
    return this.isClosed ? undefined : { items, chunks, end };
  }

  /** Tells it that the log may have more. */
  wake(): void {
    this.#wake?.();
  }

  /** Closes it once it has given what the log holds now. */
  stop(): void {
    this.isStopping = true;
    this.wake();
  }

  close(): void {
    if (this.isClosed) return;
    this.isClosed = true;
    this.log.detach(this.cursor);
    this.wake();
  }

  protected woken(): Promise<void> {
    return new Promise((resolve) => (this.#wake = resolve));
  }

  /** A stored chunk may be deleted while it is being read, if the reader ends or falls too far behind. That is no damage. */
  protected chunk(number: number): C | Promise<C | undefined> {
    const found = this.log.chunk(number, this.cursor);
    if (!(found instanceof Promise)) return found;
    return found.catch((error: unknown) => {
      if (this.isClosed) return undefined;
      return this.cursor.hasMissed ? this.log.chunk(number, this.cursor) : Promise.reject(error);
    });
  }
}
