import { clearTimeout, setTimeout } from 'node:timers';

/** Time as grains see it. Tests pass their own, so that a failure can be replayed. */
export interface Clock {
  /** Epoch milliseconds. */
  now(): number;
  /** Runs `action` later, unless the function that it gives is called first. */
  after(delayMs: number, action: () => void, options?: { keepsAlive: boolean }): () => void;
}

/** Node's timers count no further. */
const MAX_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: Date.now,
  after(delayMs, action, options) {
    let timer: NodeJS.Timeout;
    const wait = (leftMs: number): void => {
      timer =
        leftMs > MAX_TIMER_MS ? setTimeout(wait, MAX_TIMER_MS, leftMs - MAX_TIMER_MS) : setTimeout(action, leftMs);
      if (!options?.keepsAlive) timer.unref();
    };
    wait(Math.max(0, Math.ceil(delayMs)));
    return () => clearTimeout(timer);
  },
};
