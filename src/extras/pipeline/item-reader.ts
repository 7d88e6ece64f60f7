import type { Items } from './stage.js';

type Arrival = { item: unknown } | { error: unknown } | 'ended';

/** Reads an async iterable by polling, so that a stage can wait for an item and for something else at once. */
export class ItemReader {
  readonly #iterator: AsyncIterator<unknown>;
  #arrival: Arrival | undefined;
  #isAsking = false;
  #isClosed = false;
  #wake: (() => void) | undefined;

  constructor(items: Items) {
    this.#iterator = items[Symbol.asyncIterator]();
  }

  /** Gives the next item if it has arrived, and otherwise asks for it. The end, or an error, is given repeatedly. */
  poll(): Arrival | undefined {
    const arrival = this.#arrival;
    if (typeof arrival === 'object' && 'item' in arrival) this.#arrival = undefined;
    if (arrival || this.#isAsking) return arrival;
    this.#isAsking = true;
    this.#iterator.next().then(
      ({ done, value }) => this.#arrive(done ? 'ended' : { item: value }),
      (error: unknown) => this.#arrive({ error }),
    );
    return undefined;
  }

  /** Settles at the next arrival or `wake`. */
  changed(): Promise<void> {
    return new Promise((resolve) => (this.#wake = resolve));
  }

  readonly wake = (): void => this.#wake?.();

  /** Ends the iteration, without waiting for an item that was asked for and may never come. */
  async close(): Promise<void> {
    if (this.#isClosed) return;
    this.#isClosed = true;
    const closing = this.#iterator.return?.();
    if (this.#isAsking) closing?.catch(() => {});
    else await closing;
  }

  #arrive(arrival: Arrival): void {
    this.#arrival = arrival;
    this.#isAsking = false;
    this.wake();
  }
}
