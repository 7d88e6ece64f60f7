// Reading and deleting runs of keys.

import type { Store, StoreEntry, StoreKey, StoreWrite } from './store.js';

/** The size of a page of entries that are known to be small. */
export const SMALL_ENTRIES = 4096;

/** Reads the entries under a prefix a page at a time, since they may be too large to hold at once. */
export async function* entriesOf(store: Store, prefix: StoreKey, pageSize = 16): AsyncIterable<StoreEntry> {
  for (let after: StoreKey | undefined; ;) {
    const page = await store.range(prefix, { after, limit: pageSize });
    yield* page;
    if (page.length < pageSize) return;
    after = page.at(-1)!.key;
  }
}

/** Deletes the keys that are the prefix and then a number from `first` up to `end`. */
export const deletionsOf = (prefix: StoreKey, first: number, end: number): StoreWrite[] =>
  Array.from({ length: Math.max(0, end - first) }, (_, i) => ({ key: [...prefix, first + i] }));
