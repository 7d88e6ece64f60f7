import { systemClock, type Clock } from '../../base/clock.js';

/** How often shares are worked out again. It is also the half-life of a tenant's measured load. */
export const SHARE_PERIOD_MS = 100;

/** A tenant, as far as its share depends on it. `busyMs` is a running total. */
interface Contender {
  readonly quota: { readonly priority: number };
  usage(): { readonly busyMs: number };
}

/**
 * Works out for how much of the time each tenant may run. One gives way only to those of a higher priority, and only
 * as far as they are busy, so an idle device is anyone's. What runs at the same time is time-sliced by the system.
 */
export class Shares<T extends Contender> {
  updatedAtMs: number;
  readonly #clock: Clock;
  readonly #last = new WeakMap<T, { busyMs: number; load: number }>();

  constructor(clock = systemClock) {
    this.#clock = clock;
    this.updatedAtMs = clock.monotonicMs();
  }

  /** Gives each tenant's share, from above 0 to 1. */
  update(tenants: readonly T[]): Map<T, number> {
    const nowMs = this.#clock.monotonicMs();
    const elapsedMs = Math.max(1, nowMs - this.updatedAtMs);
    this.updatedAtMs = nowMs;
    // Loads are smoothed, since one period may see two of a tenant's heartbeats and the next none.
    const decay = 0.5 ** (elapsedMs / SHARE_PERIOD_MS);
    const byPriority = new Map<number, number>();
    for (const tenant of tenants) {
      const [{ priority }, { busyMs }] = [tenant.quota, tenant.usage()];
      const last = this.#last.get(tenant) ?? { busyMs: 0, load: 0 };
      const load = decay * last.load + ((1 - decay) * (busyMs - last.busyMs)) / elapsedMs;
      this.#last.set(tenant, { busyMs, load });
      byPriority.set(priority, Math.min(1, (byPriority.get(priority) ?? 0) + load));
    }
    const shareOf = (own: number): number =>
      1 - Math.max(0, ...Array.from(byPriority, ([priority, load]) => load * (1 - own / priority)));
    return new Map(tenants.map((tenant) => [tenant, Math.round(100 * shareOf(tenant.quota.priority)) / 100]));
  }
}
