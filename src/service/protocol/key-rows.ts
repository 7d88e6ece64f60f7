import { declaredOf, type Shape } from '../../schema/shape.js';
import type { Fields } from './definitions.js';

/** How many rows a column of keys has, if it is valid. A silo refuses any other before it builds anything. */
export function rowsIn(key: Shape, keys: unknown): number {
  const shape = declaredOf(key);
  if (shape.kind !== 'struct' || Array.isArray(keys)) return Number((keys as unknown[] | undefined)?.length) || 0;
  const [[name, field]] = Object.entries(shape.fields);
  return rowsIn(field, (keys as Fields | undefined)?.[name]);
}
