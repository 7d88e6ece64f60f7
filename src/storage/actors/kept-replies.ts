import type { Clock } from '../../base/clock.js';
import { decoded, encoded } from '../cbor.js';
import type { Sealed, Store, StoreKey, StoreWrite } from '../store.js';

export const REPLY_LIFETIME_MS = 24 * 60 * 60 * 1000;
const EXPIRY: StoreKey = ['actors', 'expiry'];
const PRUNE_EVERY_MS = 1000;
const MIN_PRUNED = 256;

/** The stored replies of calls with idempotency keys. Each is committed with its call's changes, and expires after a day. */
export class KeptReplies<T> {
  readonly #store: Store;
  readonly #clock: Clock;
  /** The least that the wall clock has been ahead of the monotonic one, in this day and in the one before. */
  #lead = { untilMs: -Infinity, presentMs: Infinity, earlierMs: Infinity };
  /** The replies that are not durable yet. */
  readonly #recent = new Map<string, Uint8Array>();
  #unsealed: string[] = [];
  #lastPruned: StoreKey | undefined;
  #pruneAt = 0;

  constructor(store: Store, clock: Clock) {
    this.#store = store;
    this.#clock = clock;
    this.#steadyNow();
  }

  async get(key: string): Promise<T | undefined> {
    const bytes = this.#recent.get(key) ?? (await this.#store.get(['actors', 'reply', key]));
    return bytes && decoded<T>(bytes);
  }

  set(key: string, reply: T): void {
    this.#recent.set(key, encoded(reply));
    this.#unsealed.push(key);
  }

  async seal(): Promise<Sealed> {
    const [keys, expiry, now] = [this.#unsealed.splice(0), this.#clock.now() + REPLY_LIFETIME_MS, this.#steadyNow()];
    const writes = keys.flatMap((key): StoreWrite[] => [
      { key: ['actors', 'reply', key], value: this.#recent.get(key) },
      { key: [...EXPIRY, expiry, key], value: new Uint8Array(0) },
    ]);
    const expired = now >= this.#pruneAt ? await this.#prune(now, MIN_PRUNED + 2 * keys.length) : [];
    return { writes: [...expired, ...writes], onDurable: () => keys.forEach((key) => this.#recent.delete(key)) };
  }

  /** The wall clock, less any step forward within the last day, which would make replies expire early. */
  #steadyNow(): number {
    const monotonicMs = this.#clock.monotonicMs();
    if (monotonicMs >= this.#lead.untilMs)
      this.#lead = { untilMs: monotonicMs + REPLY_LIFETIME_MS, presentMs: Infinity, earlierMs: this.#lead.presentMs };
    const lead = this.#lead;
    lead.presentMs = Math.min(lead.presentMs, this.#clock.now() - monotonicMs);
    return monotonicMs + Math.min(lead.presentMs, lead.earlierMs);
  }

  /** Gives the writes that delete up to `limit` expired replies. */
  async #prune(now: number, limit: number): Promise<StoreWrite[]> {
    const oldest = await this.#store.range(EXPIRY, { after: this.#lastPruned, limit });
    const expired = oldest.map(({ key }) => key).filter(([, , expiry]) => (expiry as number) <= now);
    this.#lastPruned = expired.at(-1) ?? this.#lastPruned;
    this.#pruneAt = expired.length < limit ? now + PRUNE_EVERY_MS : now;
    return expired.flatMap((key) => [{ key }, { key: ['actors', 'reply', key[3]] }]);
  }
}
