import { KEEP_ALIVE, type Clock } from '../../base/clock.js';
import { Iteration } from '../../log/iteration.js';
import type { Cursor } from '../../log/log.js';
import { after, type Position } from '../../log/position.js';
import type { ReadableLog } from '../../log/reader.js';
import type { Origin } from '../sender.js';
import { itemsFor, type StreamChunk } from './chunk.js';
import type { Gathered, GatherOptions } from './types.js';

/** A stream's log, or a reader's copy of one that is on another machine. */
export interface ReadableStreamLog extends ReadableLog<StreamChunk> {
  /** Settles once `end` counts the publications that were on their way to the store. */
  sync(): Promise<void>;
}

/** What a user has asked to read, and how. Only `gather` has the options beyond `ReadOptions`. */
export interface ReadRequest {
  readonly method: 'items' | 'batches' | 'gather';
  readonly options: GatherOptions;
  /** Whose the grain references in the items become. */
  readonly holder: Origin | undefined;
}

/** The reader behind `gather()`. Items stay in the log while a batch fills, so a crash meanwhile loses none. */
export class Gathering extends Iteration<StreamChunk> {
  readonly #request: ReadRequest;
  readonly #clock: Clock;
  /** The number of the chunk at which it ends, once its `drain` signal has fired. */
  #endChunk = Infinity;

  constructor(log: ReadableStreamLog, cursor: Cursor, request: ReadRequest, clock: Clock) {
    super(log, cursor, { bufferBytes: request.options.bufferBytes, batchBytes: Infinity, stepsOf: (steps) => steps });
    this.#request = request;
    this.#clock = clock;
    const stopHere = (): void => {
      this.#endChunk = log.end.chunk;
      this.stop();
    };
    this.watch(request.options.drain, () => void log.sync().then(stopHere, stopHere));
  }

  /** The batch that it gives has one item, which is the whole step. */
  override async take(): Promise<{ items: [Gathered<unknown>]; end: Position } | undefined> {
    const [{ maxItems, waitMs, borrow }, clock] = [this.#request.options, this.#clock];
    const start = this.cursor.position;
    const items: unknown[] = [];
    let end = start;
    // When the batch's first item was published, by the monotonic clock.
    let firstMs = 0;
    let isDue = false;
    let cancelTimer: (() => void) | undefined;
    try {
      // A batch that fills the buffer holds its publishers back, so it would grow no more.
      while (!this.isClosed && items.length < maxItems && end.bytes - start.bytes < this.bufferBytes) {
        if (end.chunk < Math.min(this.log.end.chunk, this.#endChunk)) {
          const found = this.chunk(end.chunk);
          const chunk = found instanceof Promise ? await found : found;
          if (!chunk) break;
          if (items.length === 0) firstMs = clock.monotonicMs() - Math.max(0, clock.now() - chunk.publishedMs);
          const stop = Math.min(chunk.items.length, end.index + maxItems - items.length);
          for (let i = end.index; i < stop; i++) items.push(chunk.items[i]);
          end = stop < chunk.items.length ? { ...end, index: stop } : after(end, chunk);
        } else if (items.length === 0) {
          if (this.isStopping) this.close();
          else await this.woken();
        } else {
          const leftMs = waitMs - (clock.monotonicMs() - firstMs);
          if (this.isStopping || isDue || leftMs <= 0) break;
          cancelTimer ??= clock.after(leftMs, () => ((isDue = true), this.wake()), KEEP_ALIVE);
          await this.woken();
        }
      }
    } finally {
      cancelTimer?.();
    }
    if (this.isClosed) return undefined;
    const given = borrow ? items : itemsFor(this.cursor, items, this.#request.holder);
    return { items: [{ items: given, waitedMs: clock.monotonicMs() - firstMs }], end };
  }
}
