import { KEEP_ALIVE, systemClock } from '../base/clock.js';

/** The most of the time that readings may take, since one that runs among a silo's calls holds those up. */
const SHARE_OF_TIME = 0.02;
const [MIN_GAP_MS, MAX_GAP_MS] = [900, 60_000];
/** A reading's cost is the least time of this many. Any one may have compiled a query, or waited behind a long batch. */
const TIMED_READINGS = 3;
/** A reader waits this long for a new value, and then takes the last one. */
const MAX_WAIT_MS = 1000;

export interface Aged<T> {
  readonly value: T;
  /** The time since its reading began. */
  readonly ageMs: number;
}

/**
 * Wraps a `read` that costs something, so that it runs only when its value is asked for, and once for all who ask. The
 * function that this gives resolves to the latest value, or to nothing if the last reading failed.
 */
export function cachedReading<T>(read: () => Promise<T>, clock = systemClock): () => Promise<Aged<T> | undefined> {
  const timesMs = Array<number>(TIMED_READINGS).fill(0);
  let latest: { value: T; startMs: number } | undefined;
  let reading: Promise<void> | undefined;
  let nextMs = 0;

  async function refresh(): Promise<void> {
    const startMs = clock.monotonicMs();
    latest = await read().then(
      (value) => ({ value, startMs }),
      () => undefined,
    );
    const endMs = clock.monotonicMs();
    timesMs.shift();
    timesMs.push(endMs - startMs);
    nextMs = endMs + Math.min(MAX_GAP_MS, Math.max(MIN_GAP_MS, Math.min(...timesMs) / SHARE_OF_TIME));
    reading = undefined;
  }

  return async () => {
    if (!reading && clock.monotonicMs() >= nextMs) {
      reading = new Promise((resolve) => {
        const cancel = clock.after(MAX_WAIT_MS, resolve, KEEP_ALIVE);
        void refresh().then(cancel).then(resolve);
      });
    }
    await reading;
    return latest && { value: latest.value, ageMs: clock.monotonicMs() - latest.startMs };
  };
}
