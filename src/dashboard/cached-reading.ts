import { KEEP_ALIVE, systemClock, type Clock } from '../base/clock.js';

/** The most of the time that readings may take, since one that runs among a silo's calls holds those up. */
const SHARE_OF_TIME = 0.02;
const [MIN_GAP_MS, MAX_GAP_MS] = [900, 60_000];
/** A reader waits this long for a new value, and then takes the last one. */
const MAX_WAIT_MS = 1000;

/** A value that costs something to read. It is read only when it is asked for, and once for all who ask. */
export class CachedReading<T> {
  readonly #read: () => Promise<T>;
  readonly #clock: Clock;
  #value: T | undefined;
  #reading: Promise<void> | undefined;
  #nextMs = 0;

  constructor(read: () => Promise<T>, clock = systemClock) {
    this.#clock = clock;
    this.#read = read;
  }

  /** Gives the latest value, or nothing if the last reading failed. */
  async value(): Promise<T | undefined> {
    if (!this.#reading && this.#clock.monotonicMs() >= this.#nextMs) {
      this.#reading = new Promise((resolve) => {
        const cancel = this.#clock.after(MAX_WAIT_MS, resolve, KEEP_ALIVE);
        void this.#refresh().then(cancel).then(resolve);
      });
    }
    await this.#reading;
    return this.#value;
  }

  async #refresh(): Promise<void> {
    const startMs = this.#clock.monotonicMs();
    this.#value = await this.#read().catch(() => undefined);
    const endMs = this.#clock.monotonicMs();
    // A first query compiles its kernels, which says nothing of what the next will cost.
    const gapMs = this.#nextMs === 0 ? 0 : (endMs - startMs) / SHARE_OF_TIME;
    this.#nextMs = endMs + Math.min(MAX_GAP_MS, Math.max(MIN_GAP_MS, gapMs));
    this.#reading = undefined;
  }
}
