import { Encoder } from 'cbor-x';
import type { Store, StoreEntry, StoreKey, StoreWrite } from '../store.js';

/** Plain CBOR, which any decoder reads. */
const cbor = new Encoder({ useRecords: false, tagUint8Array: false, variableMapSize: true });

export const decoded = <T>(bytes: Uint8Array): T => cbor.decode(bytes) as T;

export const writeOf = (key: StoreKey, value: unknown): StoreWrite => ({ key, value: cbor.encode(value) });

export async function readValue<T>(store: Store, key: StoreKey): Promise<T | undefined> {
  const bytes = await store.get(key);
  return bytes && decoded<T>(bytes);
}

/** Deletes the keys that end in `first` and up to `end`. */
export const deletionsOf = (prefix: StoreKey, first: number, end: number): StoreWrite[] =>
  Array.from({ length: Math.max(0, end - first) }, (_, i) => ({ key: [...prefix, first + i] }));

const AT_ONCE = 16;

/** A range that may be too large to hold at once. */
export async function* entriesOf(store: Store, prefix: StoreKey): AsyncIterable<StoreEntry> {
  for (let after: StoreKey | undefined; ;) {
    const entries = await store.range(prefix, { after, limit: AT_ONCE });
    yield* entries;
    if (entries.length < AT_ONCE) return;
    after = entries.at(-1)!.key;
  }
}
