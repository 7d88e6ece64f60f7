import { performance } from 'node:perf_hooks';

/** Something that needs the host's attention until its work is done. */
export interface Polled {
  readonly needsPolling: boolean;
  /** Does a bounded amount of work without waiting, and tells whether anything moved. It does not throw. */
  poll(): boolean;
}

/** How long to spin before yielding: about two launches, since longer waits gain little from it. */
const SPIN_MS = 0.02;
/** How long timers and I/O may be kept waiting. */
const SLICE_MS = 1;

/** Waits for a device without blocking: it spins, then polls from `setImmediate`, then from a timer. */
export class Poller {
  private readonly watched = new Set<Polled>();
  private readonly onQuiet: () => void;
  private readonly eagerMs: number;
  private immediate: NodeJS.Immediate | undefined;
  private timer: NodeJS.Timeout | undefined;
  /** When the event loop was last seen to turn. */
  private turnedAtMs = -Infinity;
  private progressAtMs = 0;

  /** After `eagerMs` with no progress it polls from a 1 ms timer. `onQuiet` is called when nothing is left to poll. */
  constructor(eagerMs: number, onQuiet = (): void => {}) {
    this.eagerMs = eagerMs;
    this.onQuiet = onQuiet;
  }

  watch(polled: Polled): void {
    this.watched.add(polled);
    if (this.immediate) return;
    this.progressAtMs = performance.now();
    this.cancel();
    this.immediate = setImmediate(this.onTurn);
  }

  /**
   * `watch` for work that should end soon: it first spins, if nothing else is awaited. It stops spinning once this
   * turn's slice is used up, so that a loop of awaited calls cannot starve the event loop.
   */
  expectSoon(polled: Polled): void {
    if (this.watched.size === Number(this.watched.has(polled))) {
      const untilMs = Math.min(performance.now() + SPIN_MS, this.turnedAtMs + SLICE_MS);
      while (polled.needsPolling && performance.now() < untilMs) polled.poll();
    }
    if (polled.needsPolling) return this.watch(polled);
    this.forget(polled);
    this.onQuiet();
  }

  /** Resolves once `condition` holds, which does not throw. */
  until(condition: () => boolean): Promise<void> {
    return new Promise((resolve) => {
      const polled = {
        needsPolling: true,
        poll() {
          if (!condition()) return false;
          polled.needsPolling = false;
          resolve();
          return true;
        },
      };
      if (!polled.poll()) this.watch(polled);
    });
  }

  /** Polls at once and resets the back-off, for when a hold has ended. It tells whether anything moved. */
  wake(): boolean {
    const moved = this.pollAll();
    for (const polled of this.watched) this.watch(polled);
    if (this.watched.size === 0) this.onQuiet();
    return moved;
  }

  forget(polled: Polled): void {
    this.watched.delete(polled);
    if (this.watched.size === 0) this.cancel();
  }

  /** Polls everything once, and tells whether anything moved. */
  pollAll(): boolean {
    let moved = false;
    for (const polled of this.watched) {
      if (polled.poll()) moved = true;
      if (!polled.needsPolling) this.forget(polled);
    }
    return moved;
  }

  private readonly onTurn = (): void => {
    this.immediate = this.timer = undefined;
    let nowMs = (this.turnedAtMs = performance.now());
    while (nowMs - this.turnedAtMs < SLICE_MS && this.pollAll()) this.progressAtMs = nowMs = performance.now();
    if (this.watched.size === 0) return this.onQuiet();
    if (this.immediate) return;
    if (nowMs - this.progressAtMs < this.eagerMs) this.immediate = setImmediate(this.onTurn);
    else this.timer = setTimeout(this.onTurn, 1);
  };

  private cancel(): void {
    clearImmediate(this.immediate);
    clearTimeout(this.timer);
    this.immediate = this.timer = undefined;
  }
}
