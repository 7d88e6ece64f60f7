import { KEEP_ALIVE, systemClock } from '../base/clock.js';

/** The most of the time that readings may take, since one that runs among a silo's calls holds those up. */
const SHARE_OF_TIME = 0.02;
const [MIN_GAP_MS, MAX_GAP_MS] = [900, 60_000];
/** A reader waits this long for a new value, and then takes the last one. */
const MAX_WAIT_MS = 1000;

/**
 * Wraps a `read` that costs something, so that it runs only when its value is asked for, and once for all who ask. The
 * function that this gives resolves to the latest value, or to nothing if the last reading failed.
 */
export function cachedReading<T>(read: () => Promise<T>, clock = systemClock): () => Promise<T | undefined> {
  let value: T | undefined;
  let reading: Promise<void> | undefined;
  let nextMs = 0;

  async function refresh(): Promise<void> {
    const startMs = clock.monotonicMs();
    value = await read().catch(() => undefined);
    const endMs = clock.monotonicMs();
    // A first query compiles its kernels, which says nothing of what the next will cost.
    const gapMs = nextMs === 0 ? 0 : (endMs - startMs) / SHARE_OF_TIME;
    nextMs = endMs + Math.min(MAX_GAP_MS, Math.max(MIN_GAP_MS, gapMs));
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
    return value;
  };
}
