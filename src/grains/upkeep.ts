// Helpers for background work that is kept in the store: reminders and subscriptions.

import type { Store, StoreEntry, StoreKey } from '../storage/store.js';

const PAGE = 4096;

/** Reads a range a page at a time. */
export async function* entriesUnder(store: Store, prefix: StoreKey): AsyncGenerator<StoreEntry> {
  for (let after: StoreKey | undefined; ;) {
    const page = await store.range(prefix, { after, limit: PAGE });
    yield* page;
    if (page.length < PAGE) return;
    after = page[PAGE - 1].key;
  }
}

/** The wait before another try: from 100 ms, doubling up to a minute. */
export const retryDelayMs = (failures: number): number => Math.min(60_000, 50 * 2 ** failures);
