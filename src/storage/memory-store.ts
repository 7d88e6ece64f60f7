import { storeClosed } from './errors.js';
import { boundsOf, decodeKey, entryKey } from './keys.js';
import type { Store, StoreEntry, StoreKey, StoreWrite } from './store.js';

const MAX_RUN = 512;

/** The first position whose item is not below `key`. */
function search<T>(items: readonly T[], key: string, keyOf: (item: T) => string): number {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (keyOf(items[middle]) < key) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** A store that lasts as long as its process. */
export class MemoryStore implements Store {
  readonly #values = new Map<string, Uint8Array>();
  /** The keys in order, in runs that are short enough to insert into and are never empty. */
  readonly #runs: string[][] = [];
  #closed = false;

  async get(key: StoreKey): Promise<Uint8Array | undefined> {
    if (this.#closed) throw storeClosed();
    return this.#values.get(entryKey(key).toString('latin1'))?.slice();
  }

  async range(prefix: StoreKey, { after, limit = Infinity }: { after?: StoreKey; limit?: number } = {}) {
    if (this.#closed) throw storeClosed();
    const bounds = boundsOf(prefix, after);
    const end = bounds.end.toString('latin1');
    const entries: StoreEntry[] = [];
    for (let [run, at] = this.#find(bounds.start.toString('latin1')); run < this.#runs.length; run++, at = 0) {
      for (const keys = this.#runs[run]; at < keys.length; at++) {
        if (keys[at] >= end || entries.length >= limit) return entries;
        entries.push({ key: decodeKey(Buffer.from(keys[at], 'latin1')), value: this.#values.get(keys[at])!.slice() });
      }
    }
    return entries;
  }

  async commit(writes: readonly StoreWrite[]): Promise<void> {
    if (this.#closed) throw storeClosed();
    const copies = writes.map(
      ({ key, value }) => [entryKey(key).toString('latin1'), value && new Uint8Array(value)] as const,
    );
    for (const [key, value] of copies) {
      if (value && !this.#values.has(key)) this.#insert(key);
      if (value) this.#values.set(key, value);
      else if (this.#values.delete(key)) this.#remove(key);
    }
  }

  async close(): Promise<void> {
    this.#closed = true;
  }

  #find(key: string): [run: number, position: number] {
    const run = Math.max(0, search(this.#runs, `${key}\0`, (keys) => keys[0]) - 1);
    return [run, search(this.#runs[run] ?? [], key, (each) => each)];
  }

  #insert(key: string): void {
    const [run, at] = this.#find(key);
    const keys = (this.#runs[run] ??= []);
    keys.splice(at, 0, key);
    if (keys.length > MAX_RUN) this.#runs.splice(run + 1, 0, keys.splice(MAX_RUN / 2));
  }

  #remove(key: string): void {
    const [run, at] = this.#find(key);
    this.#runs[run].splice(at, 1);
    if (this.#runs[run].length === 0) this.#runs.splice(run, 1);
  }
}
