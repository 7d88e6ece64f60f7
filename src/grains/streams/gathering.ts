import type { Clock } from '../../base/clock.js';
import type { Origin } from '../reference.js';
import { after, type Cursor } from './log.js';
import { Iteration, type Batch, type ReadableLog } from './reader.js';
import type { Gathered, GatherOptions } from './types.js';

/** A reader of micro-batches. Items stay in the log while a batch fills, so waiting puts none of them at risk. */
export class Gathering extends Iteration {
  readonly #options: GatherOptions;
  readonly #clock: Clock;
  /** Where it stops, once it has been told to drain. */
  #endChunk = Infinity;
  /** When the first item of the last batch was published, by the monotonic clock. */
  #firstMs = 0;

  constructor(log: ReadableLog, cursor: Cursor, options: GatherOptions, clock: Clock, holder: Origin | undefined) {
    super(log, cursor, { bufferBytes: options.bufferBytes, oneByOne: false, holder });
    this.#options = options;
    this.#clock = clock;
    const stopHere = (): void => {
      this.#endChunk = log.end.chunk;
      this.drain();
    };
    // The sync lets in the publications that are on their way to the store.
    this.watch(options.drain, () => void log.sync().then(stopHere, stopHere));
  }

  override async take(): Promise<Batch | undefined> {
    const { maxItems, waitMs } = this.#options;
    const start = this.cursor.position;
    const items: unknown[] = [];
    let end = start;
    let timer: { isDue: boolean; cancel(): void } | undefined;
    try {
      // A batch that fills the buffer holds its publishers back, so it would grow no more.
      while (!this.ended && items.length < maxItems && end.bytes - start.bytes < this.bufferBytes) {
        if (end.chunk < Math.min(this.log.end.chunk, this.#endChunk)) {
          const found = this.chunk(end.chunk);
          const chunk = found instanceof Promise ? await found : found;
          if (!chunk) break;
          if (items.length === 0)
            this.#firstMs = this.#clock.monotonicMs() - Math.max(0, this.#clock.now() - chunk.publishedMs);
          const stop = Math.min(chunk.items.length, end.index + maxItems - items.length);
          for (let i = end.index; i < stop; i++) items.push(chunk.items[i]);
          end = stop < chunk.items.length ? { ...end, index: stop } : after(end, chunk);
        } else if (items.length === 0) {
          if (this.draining) this.end();
          else await this.woken();
        } else {
          if (this.draining || timer?.isDue || this.#waitedMs >= waitMs) break;
          timer ??= this.#wakeAfter(waitMs - this.#waitedMs);
          await this.woken();
        }
      }
    } finally {
      timer?.cancel();
    }
    return this.ended ? undefined : { items, end };
  }

  protected override stepsOf(items: unknown[]): Gathered<unknown>[] {
    return [{ items: this.#options.borrow ? items : this.copyOf(items), waitedMs: this.#waitedMs }];
  }

  get #waitedMs(): number {
    return this.#clock.monotonicMs() - this.#firstMs;
  }

  #wakeAfter(delayMs: number): { isDue: boolean; cancel(): void } {
    const fire = (): void => {
      timer.isDue = true;
      this.wake();
    };
    const timer = { isDue: false, cancel: this.#clock.after(delayMs, fire, { keepsAlive: true }) };
    return timer;
  }
}
