import type { Items } from './stage.js';

type Arrival = { item: unknown } | { error: unknown } | 'ended';

/** Items that a stage can wait for beside something else. It asks for one at a time. */
export class Intake {
  readonly #iterator: AsyncIterator<unknown>;
  #arrival: Arrival | undefined;
  #isAsking = false;
  #isClosed = false;
  #wake: (() => void) | undefined;

  constructor(items: Items) {
    this.#iterator = items[Symbol.asyncIterator]();
  }

  /** What has arrived, if anything. Otherwise it asks. The end, or an error, is given every time from then on. */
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

  /** It does not wait for an item that was asked for, which may never come. */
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
