import { damaged } from '../../storage/errors.js';
import { entriesOf } from '../../storage/ranges.js';
import type { Store, StoreKey } from '../../storage/store.js';

/** The row of a summary that has this name. It is added if it is new. */
export function rowFor<Row extends { name: string }>(
  rows: Row[],
  name: StoreKey[number],
  blank: NoInfer<Omit<Row, 'name'>>,
): Row {
  const known = rows.findLast((row) => row.name === name);
  return known ?? rows[rows.push({ name, ...blank } as Row) - 1];
}

/** Gives the values whose keys are the prefix and then a number from `first` up to `end`. It throws if one is missing. */
export async function* numbered(
  store: Store,
  prefix: StoreKey,
  [first, end]: [number, number],
  what: string,
): AsyncIterable<Uint8Array> {
  let next = first;
  for await (const { key, value } of entriesOf(store, prefix)) {
    if (key.at(-1) !== next) continue;
    if (next === end) break;
    next++;
    yield value;
  }
  if (next !== end) throw damaged(`part ${next} of ${what} is missing`);
}
