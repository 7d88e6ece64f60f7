import { decodeValue, encodeValue } from '../../base/codec.js';
import { entriesOf, SMALL_ENTRIES } from '../../storage/ranges.js';
import type { Store, StoreKey, StoreWrite } from '../../storage/store.js';

/** The writes for a store's next commit, if there is a store. Values are serialised only then, so each is written once. */
export class Changes {
  readonly #byKey: Map<string, { key: StoreKey; value: unknown }> | undefined;

  constructor(store: Store | undefined) {
    this.#byKey = store && new Map();
  }

  /** With no value, it deletes the key. */
  set(key: StoreKey, value?: unknown): void {
    this.#byKey?.set(key.join(' '), { key, value });
  }

  take(): StoreWrite[] {
    const writes = Array.from(this.#byKey!.values(), ({ key, value }) => ({
      key,
      value: value === undefined ? undefined : encodeValue(value),
    }));
    this.#byKey!.clear();
    return writes;
  }
}

/** The values that `Changes` has stored under a prefix, each with the rest of its key. */
export async function* storedUnder<Rest extends StoreKey, T>(
  store: Store | undefined,
  prefix: StoreKey,
): AsyncGenerator<[Rest, T]> {
  if (!store) return;
  for await (const { key, value } of entriesOf(store, prefix, SMALL_ENTRIES))
    yield [key.slice(prefix.length) as unknown as Rest, decodeValue<T>(value)];
}
