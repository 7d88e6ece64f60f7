import * as arrow from 'apache-arrow';
import { describe } from '../../base/describe.js';
import { invalidArgument } from '../../base/errors.js';
import type { Actor, Contract, Replies } from '../../index.js';
import { dataOf, toVector } from './vector.js';

type Vectors = [name: string, vector: arrow.Vector][];

/** Makes a table through a record batch, since an object would reorder columns whose names are numbers. */
function tableOf(vectors: Vectors): arrow.Table {
  const fields = vectors.map(([name, vector]) => new arrow.Field(name, vector.type, true));
  const children = vectors.map(([, vector]) => vector.data[0]);
  const rows = arrow.makeData({ type: new arrow.Struct(fields), length: children[0].length, children });
  return new arrow.Table(new arrow.RecordBatch(new arrow.Schema(fields), rows));
}

/**
 * Turns what `scan` or `top` gave into a table, with the columns `key`, then `value` for `top`, then the fields of
 * state. Those two names get a leading underscore if a field has them.
 */
export function scanToTable<C extends Contract>(
  type: Actor<C>,
  scanned: { keys: unknown; state: object; values?: Float64Array | BigInt64Array | BigUint64Array },
): arrow.Table {
  const { key, state } = type.contract;
  const fields = Object.entries(scanned?.state ?? {});
  if (!scanned?.keys || fields.some(([name]) => !Object.hasOwn(state, name)))
    throw invalidArgument(`scanToTable() got ${describe(scanned)}. Pass the result of a scan of ${type.name}.`);
  const unused = (name: string): string => (Object.hasOwn(state, name) ? unused(`_${name}`) : name);
  const vectors: Vectors = [[unused('key'), toVector(key, scanned.keys)]];
  if (scanned.values) vectors.push([unused('value'), arrow.makeVector(scanned.values)]);
  for (const [name, column] of fields) vectors.push([name, toVector(state[name], column)]);
  return tableOf(vectors);
}

/**
 * Turns what `many` or `all` gave into a table, with the columns `key` for `all`, `value` and `error`. A row that
 * failed has a null value, and its error's code.
 */
export function repliesToTable<C extends Contract>(
  type: Actor<C>,
  message: keyof C['messages'] & string,
  replies: Replies<unknown, unknown> & { keys?: unknown },
): arrow.Table {
  const returns = type.contract.messages[message]?.returns;
  if (!returns)
    throw invalidArgument(`${type.name} has no message ${describe(message)} with a reply. Name one that has.`);
  if (!Array.isArray(replies?.errors))
    throw invalidArgument(`repliesToTable() got ${describe(replies)}. Pass the result of many() or all().`);
  let values = toVector(returns, replies.values);
  const codes = new arrow.Utf8Builder({ type: new arrow.Utf8(), nullValues: [null] });
  const valid = new Uint8Array(Math.ceil(values.length / 8)).fill(0xff);
  const failed = new Map(replies.errors.map(({ index, error }) => [index, error.code]));
  for (const index of failed.keys()) valid[index >> 3] &= ~(1 << (index & 7));
  for (let row = 0; row < values.length; row++) codes.append(failed.get(row) ?? null);
  if (failed.size > 0) values = new arrow.Vector([dataOf(returns, replies.values, valid)]);
  const keys: Vectors = replies.keys ? [['key', toVector(type.contract.key, replies.keys)]] : [];
  return tableOf([...keys, ['value', values], ['error', codes.finish().toVector()]]);
}
