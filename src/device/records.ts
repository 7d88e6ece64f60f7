import { describe } from '../base/describe.js';
import { invalidArgument } from '../base/errors.js';
import { assembleColumn, rowBytesOf, splitColumn } from '../schema/columns.js';
import { layoutOf } from '../schema/layout.js';
import { packRows, unpackRows } from '../schema/rows.js';
import type { Column, SizedType, Value } from '../schema/types.js';
import type { Input, Output, Owned } from '../schema/value-types.js';
import { hostRowShapeOf } from './device.js';

/**
 * Turns a list of values, such as objects, into a column of their type. Every value is checked.
 *
 * @example
 * await points.write(toColumn(Point, [{ x: 1, y: 2 }]));
 */
export function toColumn<T extends SizedType>(type: T, rows: readonly Input<Value<T>>[]): Owned<Column<T>> {
  const row = hostRowShapeOf(type);
  if (!Array.isArray(rows)) throw invalidArgument(`toColumn() got ${describe(rows)}. Pass an array of values.`);
  return assembleColumn(row, packRows(row, rows, 'rows')) as never;
}

/** The bytes that one value of a type takes in a column. */
export const sizeOf = (type: SizedType): number =>
  layoutOf(hostRowShapeOf(type)).leaves.reduce((sum, leaf) => sum + rowBytesOf(leaf), 0);

/** Turns a column into a list of its values. */
export function toRows<T extends SizedType>(type: T, column: Column<T>): Output<Value<T>, Column<T>>[] {
  const row = hostRowShapeOf(type);
  const { arrays, rows } = splitColumn(row, column, 'The column');
  return unpackRows(row, arrays, rows) as never;
}
