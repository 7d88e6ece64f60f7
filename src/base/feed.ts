/** Something to `for await` over. Once it has ended, it still gives what it holds. */
export abstract class Feed<T> implements AsyncIterableIterator<T> {
  ended = false;
  readonly #waiting: (() => void)[] = [];
  readonly #onEnd: () => void;

  constructor(onEnd: () => void) {
    this.#onEnd = onEnd;
  }

  /** Gives nothing if it holds nothing. */
  protected abstract take(): T | undefined;
  protected abstract drop(): void;

  protected wake(): void {
    for (const resume of this.#waiting.splice(0)) resume();
  }

  end(): void {
    if (this.ended) return;
    this.ended = true;
    this.#onEnd();
    this.wake();
  }

  async next(): Promise<IteratorResult<T, undefined>> {
    for (;;) {
      const value = this.take();
      if (value !== undefined) return { value, done: false };
      if (this.ended) return { value: undefined, done: true };
      await new Promise<void>((resolve) => this.#waiting.push(resolve));
    }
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
