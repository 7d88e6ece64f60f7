// Turns the plain arrays that a bulk call may be given into columns, which is all that ports and engines take.

import { invalidArgument } from '../base/errors.js';
import { reused } from '../engine/reuse.js';
import { fieldOf, isArrow } from '../schema/arrow-column.js';
import { assembleColumn, newArrays } from '../schema/columns.js';
import { packRows } from '../schema/rows.js';
import { declaredOf, mapFields, type Shape } from '../schema/shape.js';
import type { DeviceArrays } from './borrowed-columns.js';

/** Checks a value for each row, and copies them into a column. */
const columnOfRows = (shape: Shape, rows: readonly unknown[], what: string): object =>
  assembleColumn(shape, packRows(shape, rows, what));

/** Keys as a column. Only a plain array is changed, also as a field of a struct. */
export function keyColumnOf(key: Shape, keys: unknown, what: string): unknown {
  const shape = declaredOf(key);
  if (Array.isArray(keys)) return hasPlainColumn(shape) ? keys : columnOfRows(shape, keys, what);
  if (shape.kind !== 'struct' || !Object.keys(shape.fields).some((name) => fieldOf(keys, name))) return keys;
  return Object.fromEntries(
    mapFields(shape, (field, name) => keyColumnOf(field, fieldOf(keys, name), `${what}.${name}`)),
  );
}

export function requireRowForEachKey(given: number, rows: number, what: string): void {
  if (given !== rows)
    throw invalidArgument(
      `${what} has ${given} rows, but there are ${rows} keys. Give every column a row for each key.`,
    );
}

/** An argument, with columns in the place of any plain arrays that have a value for each row. One value is left as it is. */
export function withColumns(arrays: DeviceArrays, shape: Shape, given: unknown, rows: number, what: string): unknown {
  if (typeof given !== 'object' || given === null || ArrayBuffer.isView(given)) return given;
  if (Array.isArray(given)) return fromPlainArray(shape, given, rows, what);
  if (shape.kind !== 'struct' || arrays.isArray(given) || isArrow(given)) return given;
  const fields: Record<string, unknown> = {};
  for (const name in shape.fields)
    fields[name] = withColumns(arrays, shape.fields[name], (given as typeof fields)[name], rows, `${what}.${name}`);
  return fields;
}

function fromPlainArray(shape: Shape, given: readonly unknown[], rows: number, what: string): unknown {
  let [element, count] = [shape, 1];
  /** As deep in `given` as `element` is in the type. It is still an array only if `given` has a level for the rows. */
  let inner: unknown = given;
  for (; element.kind === 'array'; element = element.of) {
    count *= element.length!;
    inner = isList(inner) ? inner[0] : undefined;
  }
  if (isList(inner) || given.length === 0) {
    if (element === shape && hasPlainColumn(shape)) return given;
    requireRowForEachKey(given.length, rows, what);
    return columnOfRows(shape, given, what);
  }
  const isEndToEnd = rows > 1 && given.length === rows * count && !isList(given[0]) && !hasPlainColumn(element);
  return isEndToEnd ? columnOfRows(element, given, what) : given;
}

const isList = (value: unknown): value is ArrayLike<unknown> => Array.isArray(value) || ArrayBuffer.isView(value);

/** Whether a type's own column is a plain array, as that of text is. */
const hasPlainColumn = (shape: Shape): boolean =>
  reused([shape, hasPlainColumn], () => Array.isArray(assembleColumn(shape, newArrays(shape, 0))));
