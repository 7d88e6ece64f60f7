import { onAbort } from '../base/abort.js';
import type { Cursor } from './log.js';
import type { Chunk, Position } from './position.js';
import { Reader, type ReadableLog } from './reader.js';

const DONE = { value: undefined, done: true } as const;

export interface IterationOptions {
  readonly bufferBytes?: number;
  /** How much to read at a time. */
  readonly batchBytes: number;
  /** Turns a batch into steps: either one for all its items or, if it is a single chunk, one for each. */
  stepsOf(items: readonly unknown[]): readonly unknown[];
}

/** A reader to `for await` over. Asking for the next step acknowledges the last, so a `break` or a throw does not. */
export class Iteration<C extends Chunk = Chunk> extends Reader<C> {
  readonly #options: IterationOptions;
  readonly #unwatch: (() => void)[] = [];
  /** The steps of the last batch, of which `#given` have been given and `#read` acknowledged. */
  #steps: readonly unknown[] = [];
  #given = 0;
  #read = 0;
  #batchEnd: Position | undefined;
  #refilling: Promise<void> | undefined;

  constructor(log: ReadableLog<C>, cursor: Cursor, options: IterationOptions) {
    super(log, cursor, options.bufferBytes);
    this.#options = options;
  }

  closeOn(signal: AbortSignal | undefined): this {
    this.watch(signal, () => this.close());
    return this;
  }

  next(): Promise<IteratorResult<unknown>> {
    if (this.isClosed) return Promise.resolve(DONE);
    this.#read = this.#given;
    if (this.#given < this.#steps.length) return Promise.resolve({ value: this.#steps[this.#given++], done: false });
    if (this.#batchEnd) this.log.advance(this.cursor, this.#batchEnd);
    [this.#steps, this.#given, this.#read, this.#batchEnd] = [[], 0, 0, undefined];
    return (this.#refilling ??= this.#refill()).then(() => this.next());
  }

  async return(): Promise<IteratorResult<unknown>> {
    this.close();
    return DONE;
  }

  /** Closes it once the steps that were asked for have been given. */
  async closeWhenIdle(): Promise<void> {
    while (this.#refilling) await this.#refilling.catch(() => {});
    this.close();
  }

  override close(): void {
    if (this.isClosed) return;
    const start = this.takenFrom;
    if (this.#read > 0) this.log.advance(this.cursor, { ...start, index: start.index + this.#read });
    for (const unwatch of this.#unwatch) unwatch();
    super.close();
  }

  /** Calls `action` when the signal fires, unless the reader has ended by then. */
  protected watch(signal: AbortSignal | undefined, action: () => void): void {
    if (signal?.aborted) action();
    else if (signal && !this.isClosed) this.#unwatch.push(onAbort(signal, action));
  }

  async #refill(): Promise<void> {
    try {
      const batch = await this.take(this.#options.batchBytes);
      if (batch) [this.#steps, this.#batchEnd] = [this.#options.stepsOf(batch.items), batch.end];
    } catch (error) {
      this.close();
      throw error;
    } finally {
      this.#refilling = undefined;
    }
  }
}

type Step<T> = () => Promise<IteratorResult<T>>;

export function iteratorOf<T>(next: Step<T>, end: Step<T>): AsyncIterableIterator<T> {
  const iterator: AsyncIterableIterator<T> = { next, return: end, [Symbol.asyncIterator]: () => iterator };
  return iterator;
}

/** The iterator of a reader that may still be joining its log. If that fails, the first step rejects. */
export function iteratorOnceOpen(opening: Iteration | Promise<Iteration>): AsyncIterableIterator<unknown> {
  if (!(opening instanceof Promise)) return iteratorOf(opening.next.bind(opening), opening.return.bind(opening));
  let reader: Iteration | undefined;
  let failures = 0;
  const failOnce = (error: unknown) => (failures++ === 0 ? Promise.reject(error) : DONE);
  opening.then((opened) => (reader = opened)).catch(() => {});
  return iteratorOf(
    () => reader?.next() ?? opening.then((opened) => opened.next(), failOnce),
    () => reader?.return() ?? opening.then((opened) => opened.return()).catch(() => DONE),
  );
}
