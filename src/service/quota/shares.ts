/** How often shares are worked out again. */
export const SHARE_PERIOD_MS = 100;

export interface Contender {
  readonly priority: number;
  /** A running total. */
  readonly busyMs: number;
}

/**
 * Works out for how much of the time each tenant may run. One gives way only to those of a higher priority, and only
 * as far as they are busy, so an idle device is anyone's. What runs at the same time is time-sliced by the system.
 */
export class Shares<K extends object> {
  readonly #last = new WeakMap<K, { busyMs: number; load: number }>();
  updatedAt = performance.now();

  update(contenders: ReadonlyMap<K, Contender>): Map<K, number> {
    const now = performance.now();
    const elapsedMs = Math.max(1, now - this.updatedAt);
    this.updatedAt = now;
    const loads = new Map<number, number>();
    for (const [key, { priority, busyMs }] of contenders) {
      const last = this.#last.get(key) ?? { busyMs: 0, load: 0 };
      // Reports come on a clock of their own, so one period may see two of them and the next none.
      const memory = 0.5 ** (elapsedMs / SHARE_PERIOD_MS);
      const load = memory * last.load + ((1 - memory) * (busyMs - last.busyMs)) / elapsedMs;
      this.#last.set(key, { busyMs, load });
      loads.set(priority, Math.min(1, (loads.get(priority) ?? 0) + load));
    }
    const shareOf = (own: number): number =>
      1 - Math.max(0, ...Array.from(loads, ([priority, load]) => load * (1 - own / priority)));
    return new Map(Array.from(contenders, ([key, { priority }]) => [key, Math.round(100 * shareOf(priority)) / 100]));
  }
}
