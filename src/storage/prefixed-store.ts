import type { Store, StoreKey } from './store.js';

/** The part of a store under a prefix, as a store. Closing it leaves the whole open. */
export function prefixedStore(store: Store, prefix: StoreKey): Store {
  const inWhole = (key: StoreKey): StoreKey => [...prefix, ...key];
  return {
    scratchPath: store.scratchPath && `${store.scratchPath}-${prefix.join('-')}`,
    get: (key) => store.get(inWhole(key)),
    async range(start, { after, limit } = {}) {
      const entries = await store.range(inWhole(start), { after: after && inWhole(after), limit });
      return entries.map(({ key, value }) => ({ key: key.slice(prefix.length), value }));
    },
    commit: (writes) => store.commit(writes.map(({ key, value }) => ({ key: inWhole(key), value }))),
    close: async () => {},
  };
}
