/** A reading may wait its turn among calls, and then holds those up. So it gets this share of the time at most. */
const SHARE_OF_TIME = 0.02;
const [MIN_GAP_MS, MAX_GAP_MS] = [900, 60_000];
/** A reader waits this long for a new value, and then takes the last one. */
const PATIENCE_MS = 1000;

/** A value that costs something to read. It is read only when it is asked for, and once for all who ask. */
export class Gauge<T> {
  readonly #read: () => Promise<T>;
  #value: T | undefined;
  #reading: Promise<void> | undefined;
  #nextMs = 0;

  constructor(read: () => Promise<T>) {
    this.#read = read;
  }

  /** It gives nothing if the last reading failed. */
  async value(): Promise<T | undefined> {
    if (!this.#reading && performance.now() >= this.#nextMs) {
      this.#reading = new Promise((resolve) => {
        const timer = setTimeout(resolve, PATIENCE_MS);
        void this.#refresh().then(() => resolve(clearTimeout(timer)));
      });
    }
    await this.#reading;
    return this.#value;
  }

  async #refresh(): Promise<void> {
    const startMs = performance.now();
    this.#value = await this.#read().catch(() => undefined);
    const endMs = performance.now();
    // A first query compiles its kernels, which says nothing of what the next will cost.
    const gapMs = this.#nextMs === 0 ? 0 : (endMs - startMs) / SHARE_OF_TIME;
    this.#nextMs = endMs + Math.min(MAX_GAP_MS, Math.max(MIN_GAP_MS, gapMs));
    this.#reading = undefined;
  }
}
