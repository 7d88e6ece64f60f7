import { performance } from 'node:perf_hooks';
import { clearTimeout, setImmediate, setTimeout } from 'node:timers';
import { onAbort } from './abort.js';

/** Time as a silo sees it. Tests pass their own, so that a failure can be replayed. */
export interface Clock {
  /** The wall clock, in epoch milliseconds. It can step either way, so it is only for what is shown or stored. */
  now(): number;
  /** Milliseconds since some fixed moment. It never steps, so deadlines and idle times are measured by it. */
  monotonicMs(): number;
  /** Runs `action` later, unless the function that it gives is called first. `Infinity` is never. */
  after(delayMs: number, action: () => void, options?: TimerOptions): () => void;
  /** Runs `action` once timers and I/O have had a turn. */
  immediate(action: () => void): void;
}

export interface TimerOptions {
  /** The process does not exit while the timer waits. */
  readonly keepsAlive?: boolean;
}

export const KEEP_ALIVE: TimerOptions = { keepsAlive: true };

/** Node's timers count no further. */
const MAX_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => Date.now(),
  monotonicMs: () => performance.now(),
  after(delayMs, action, options) {
    if (delayMs === Infinity) return () => {};
    let timer: NodeJS.Timeout;
    const wait = (leftMs: number): void => {
      timer =
        leftMs > MAX_TIMER_MS ? setTimeout(wait, MAX_TIMER_MS, leftMs - MAX_TIMER_MS) : setTimeout(action, leftMs);
      if (!options?.keepsAlive) timer.unref();
    };
    wait(Math.max(0, Math.ceil(delayMs)));
    return () => clearTimeout(timer);
  },
  immediate: (action) => void setImmediate(action),
};

/** Resolves after the delay, or as soon as the signal fires. It keeps the process alive unless it is told not to. */
export function sleep(
  clock: Clock,
  delayMs: number,
  { signal, keepsAlive = true }: TimerOptions & { signal?: AbortSignal } = {},
): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const wake = (): void => (cancel(), unwatch?.(), resolve());
    const cancel = clock.after(delayMs, wake, { keepsAlive });
    const unwatch = signal && onAbort(signal, wake);
  });
}

/** Runs `action` again and again, until the function that it gives is called. */
export function every(clock: Clock, periodMs: number, action: () => void, options?: TimerOptions): () => void {
  const tick = (): void => {
    cancel = clock.after(periodMs, tick, options);
    action();
  };
  let cancel = clock.after(periodMs, tick, options);
  return () => cancel();
}
