// The values that format 1 stores as CBOR. All others are encoded by base/codec.ts.

import { Encoder } from 'cbor-x';
import type { Store, StoreKey, StoreWrite } from './store.js';

/** Plain CBOR, which any decoder reads. */
const cbor = new Encoder({ useRecords: false, tagUint8Array: false, variableMapSize: true });

export const encoded = (value: unknown): Uint8Array => cbor.encode(value);

export const decoded = <T>(bytes: Uint8Array): T => cbor.decode(bytes) as T;

export const writeOf = (key: StoreKey, value: unknown): StoreWrite => ({ key, value: encoded(value) });

export async function readValue<T>(store: Store, key: StoreKey): Promise<T | undefined> {
  const bytes = await store.get(key);
  return bytes && decoded<T>(bytes);
}
