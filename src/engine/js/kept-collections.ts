import type { Method } from '../plan.js';
import { sizeOf, type Collection } from './open-collection.js';

/** The copies that are kept have about this many entries in all. One actor's count as at most half, so they always fit. */
const MAX_ENTRIES = 1 << 19;
/** What keeping a collection costs besides, in entries. */
const COLLECTION_COST = 16;

/** One actor's collections, by name. */
type Copies = ReadonlyMap<string, Collection>;

export const actorIdOf = ({ type }: Method, key: unknown): string =>
  typeof key === 'object'
    ? `${type.id} ${JSON.stringify(key, (_, value) => (typeof value === 'bigint' ? String(value) : value))}`
    : `${type.id} ${key as string}`;

/** The host's copies of the collections of recent actors, so that a turn need not read those from the device again. */
export class KeptCollections {
  /** The oldest first. */
  readonly #actors = new Map<string, { copies: Copies; entries: number }>();
  #entries = 0;

  /** Takes out an actor's copies. A turn keeps them again only if it leaves them equal to the device's. */
  take(id: string): Copies | undefined {
    const kept = this.#actors.get(id);
    this.#actors.delete(id);
    this.#entries -= kept?.entries ?? 0;
    return kept?.copies;
  }

  keep(id: string, copies: Copies): void {
    let entries = 0;
    for (const copy of copies.values()) entries = Math.min(entries + sizeOf(copy) + COLLECTION_COST, MAX_ENTRIES / 2);
    this.#actors.set(id, { copies, entries });
    this.#entries += entries;
    if (this.#entries <= MAX_ENTRIES) return;
    // Many go at once, since finding a map's first key is slow after deletions.
    for (const oldest of this.#actors.keys()) if (this.#entries > 0.75 * MAX_ENTRIES) this.take(oldest);
  }

  clear(): void {
    this.#actors.clear();
    this.#entries = 0;
  }
}
