import { onAbort } from '../../base/abort.js';
import type { Origin } from '../reference.js';
import { CHUNK_BYTES, copyItems, type Chunk, type Position } from './chunk.js';
import { after, type Cursor, type Log } from './log.js';

export const DEFAULT_BUFFER_BYTES = 4 << 20;
/** A batch takes in chunks until it has this much. */
export const BATCH_BYTES = 4 * CHUNK_BYTES;

export interface Batch {
  /** The log's own, which must be copied before anyone else sees them. */
  readonly items: readonly unknown[];
  readonly end: Position;
}

/** A log, or a reader's view of one that is elsewhere. */
export type ReadableLog = Pick<Log, 'end' | 'chunk' | 'advance' | 'detach' | 'sync'>;

/** Takes what follows a cursor. While it is attached, it holds publishers back. */
export class Reader {
  readonly log: ReadableLog;
  readonly cursor: Cursor;
  readonly bufferBytes: number;
  ended = false;
  /** Nothing more will come, and it ends once it has given what is left. */
  protected draining = false;
  #wake: (() => void) | undefined;

  constructor(log: ReadableLog, cursor: Cursor, bufferBytes = DEFAULT_BUFFER_BYTES) {
    this.log = log;
    this.cursor = cursor;
    this.bufferBytes = bufferBytes;
    cursor.reader = this;
  }

  /** Waits for items, and gives nothing once it has ended. It leaves the cursor where it is. */
  async take(maxBytes: number): Promise<Batch | undefined> {
    const { log, cursor } = this;
    while (!this.ended && cursor.position.chunk === log.end.chunk) {
      if (this.draining) this.end();
      else await this.woken();
    }
    const start = cursor.position;
    const items: unknown[] = [];
    let end = start;
    while (!this.ended && end.chunk < log.end.chunk && end.bytes - start.bytes < maxBytes) {
      const found = this.chunk(end.chunk);
      const chunk = found instanceof Promise ? await found : found;
      if (!chunk) break;
      for (let i = end.index; i < chunk.items.length; i++) items.push(chunk.items[i]);
      end = after(end, chunk);
    }
    return this.ended ? undefined : { items, end };
  }

  wake(): void {
    this.#wake?.();
  }

  drain(): void {
    this.draining = true;
    this.wake();
  }

  end(): void {
    if (this.ended) return;
    this.ended = true;
    this.log.detach(this.cursor);
    this.wake();
  }

  protected woken(): Promise<void> {
    return new Promise((resolve) => (this.#wake = resolve));
  }

  /** A stored chunk may go while it is being read, if the reader has ended. */
  protected chunk(number: number): Chunk | Promise<Chunk | undefined> {
    const found = this.log.chunk(number);
    return found instanceof Promise ? found.catch((error) => (this.ended ? undefined : Promise.reject(error))) : found;
  }
}

const DONE = { value: undefined, done: true } as const;

/** A reader to `for await` over. What it has given counts as read once more is asked for. */
export class Iteration extends Reader implements AsyncIterableIterator<unknown> {
  readonly #oneByOne: boolean;
  readonly #holder: Origin | undefined;
  readonly #unwatch: (() => void)[] = [];
  /** What the last batch gives at each step, of which `#given` have been given and `#read` read. */
  #steps: unknown[] = [];
  #given = 0;
  #read = 0;
  #end: Position | undefined;
  #taking: Promise<void> | undefined;

  constructor(log: ReadableLog, cursor: Cursor, options: { bufferBytes?: number; oneByOne: boolean; holder?: Origin }) {
    super(log, cursor, options.bufferBytes);
    this.#oneByOne = options.oneByOne;
    this.#holder = options.holder;
  }

  endOn(signal: AbortSignal | undefined): void {
    this.watch(signal, () => this.end());
  }

  next(): Promise<IteratorResult<unknown>> {
    if (this.ended) return Promise.resolve(DONE);
    this.#read = this.#given;
    if (this.#given < this.#steps.length) return Promise.resolve({ value: this.#steps[this.#given++], done: false });
    if (this.#end) this.log.advance(this.cursor, this.#end);
    [this.#steps, this.#given, this.#read, this.#end] = [[], 0, 0, undefined];
    return (this.#taking ??= this.#refill()).then(() => this.next());
  }

  async return(): Promise<IteratorResult<unknown>> {
    this.end();
    return DONE;
  }

  /** Ends it once the steps that were asked for have been given. */
  async release(): Promise<void> {
    while (this.#taking) await this.#taking.catch(() => {});
    this.end();
  }

  override end(): void {
    if (this.ended) return;
    const { position } = this.cursor;
    if (this.#read > 0) this.log.advance(this.cursor, { ...position, index: position.index + this.#read });
    for (const unwatch of this.#unwatch) unwatch();
    super.end();
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  protected watch(signal: AbortSignal | undefined, action: () => void): void {
    if (signal?.aborted) action();
    else if (signal && !this.ended) this.#unwatch.push(onAbort(signal, action));
  }

  protected stepsOf(items: readonly unknown[]): unknown[] {
    return this.#oneByOne ? this.copyOf(items) : [this.copyOf(items)];
  }

  protected copyOf(items: readonly unknown[]): unknown[] {
    return copyItems(items, this.#holder);
  }

  async #refill(): Promise<void> {
    try {
      // One chunk at a time keeps a position inside it a matter of counting.
      const batch = await this.take(this.#oneByOne ? 1 : BATCH_BYTES);
      [this.#steps, this.#end] = [this.stepsOf(batch?.items ?? []), batch?.end];
    } catch (error) {
      this.end();
      throw error;
    } finally {
      this.#taking = undefined;
    }
  }
}
