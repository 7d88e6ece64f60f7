import { onAbort } from './abort.js';

/** Something to `for await` over. Once it has ended, it still gives what it holds, and then any error that ended it. */
export abstract class Feed<T> implements AsyncIterableIterator<T> {
  ended = false;
  readonly #waiting: (() => void)[] = [];
  readonly #onEnd: (() => void)[] = [];
  #failure: { error: unknown } | undefined;

  /** Gives nothing if it holds nothing. */
  protected abstract take(): T | undefined;
  /** Forgets all that it holds. */
  protected abstract drop(): void;

  /** Tells the reader that `take` may have something now. */
  protected wake(): void {
    for (const resume of this.#waiting.splice(0)) resume();
  }

  /** Calls `action` when the feed ends, or now if it has. */
  onEnd(action: () => void): this {
    if (this.ended) action();
    else this.#onEnd.push(action);
    return this;
  }

  endOn(signal: AbortSignal | undefined): this {
    if (signal?.aborted) this.end();
    else if (signal) this.onEnd(onAbort(signal, () => this.end()));
    return this;
  }

  end(): void {
    this.ended = true;
    for (const action of this.#onEnd.splice(0)) action();
    this.wake();
  }

  fail(error: unknown): void {
    if (!this.ended) this.#failure = { error };
    this.end();
  }

  async next(): Promise<IteratorResult<T, undefined>> {
    for (;;) {
      const value = this.take();
      if (value !== undefined) return { value, done: false };
      if (this.ended) break;
      await new Promise<void>((resolve) => this.#waiting.push(resolve));
    }
    const failure = this.#failure;
    this.#failure = undefined;
    if (failure) throw failure.error;
    return { value: undefined, done: true };
  }

  async return(): Promise<IteratorResult<T, undefined>> {
    this.drop();
    this.end();
    return { value: undefined, done: true };
  }

  [Symbol.asyncIterator](): this {
    return this;
  }
}
