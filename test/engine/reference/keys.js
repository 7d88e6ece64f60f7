// Actors' keys, for the reference engine: which are the same, and their order.

import { copy, rowsOf } from './values.js';

const structs = new Map();

/** A key as it would be stored. Equal structs are one object, so that a `Map` finds them. */
export function keyOf(shape, given) {
  const key = copy(shape, given);
  if (typeof key !== 'object') return key;
  const name = JSON.stringify(key, (_, value) => (typeof value === 'bigint' ? { bigint: String(value) } : value));
  if (!structs.has(name)) structs.set(name, key);
  return structs.get(name);
}

const lengthOf = (column) => column.length ?? lengthOf(Object.values(column)[0]);

export function keysOf(shape, column) {
  const rows = shape.kind === 'struct' && !Array.isArray(column) ? rowsOf(shape, column, lengthOf(column)) : column;
  return Array.from(rows, (key) => keyOf(shape, key));
}

export function compareKeys(shape, a, b) {
  if (shape.kind === 'struct')
    return Object.entries(shape.fields).reduce(
      (order, [name, field]) => order || compareKeys(field, a[name], b[name]),
      0,
    );
  if (shape.kind === 'oneOf') return shape.names.indexOf(a) - shape.names.indexOf(b);
  return typeof a === 'string' ? Buffer.compare(Buffer.from(a), Buffer.from(b)) : Number(a > b) - Number(a < b);
}
