import { decoderOf, encoderOf, invalidArgument } from '../schema/codec.js';
import { assembleColumn, rowBytesOf, splitColumn } from '../schema/columns.js';
import { describe } from '../schema/describe.js';
import { layoutOf } from '../schema/layout.js';
import { defineShape, type Shape } from '../schema/shape.js';
import { bytesOf, columnClass } from '../schema/storage.js';
import type { Column, SizedType, Value } from '../schema/types.js';
import type { Input, Output, Owned } from '../schema/value-types.js';
import { rowShapeOf } from './device.js';

/** A packed array has each leaf's values side by side, which is what a column is. */
const arrayOf = (of: Shape, length: number): Shape => defineShape({ kind: 'array', of, length });

/**
 * Turns a list of values, such as objects, into a column of their type. Every value is checked.
 *
 * @example
 * await points.write(toColumn(Point, [{ x: 1, y: 2 }]));
 */
export function toColumn<T extends SizedType>(type: T, rows: readonly Input<Value<T>>[]): Owned<Column<T>> {
  const row = rowShapeOf(type);
  if (!Array.isArray(rows)) throw invalidArgument(`toColumn() got ${describe(rows)}. Pass an array of values.`);
  const shape = arrayOf(row, rows.length);
  const { bytes, leaves } = layoutOf(shape);
  const view = new DataView(new ArrayBuffer(bytes));
  encoderOf(shape, 'rows')(view, 0, rows);
  const arrays = leaves.map(
    ({ scalar, offset, count }) => new (columnClass(scalar.storage))(view.buffer, offset, count),
  );
  return assembleColumn(row, arrays) as never;
}

/** The bytes that one value of a type takes in a column. */
export const sizeOf = (type: SizedType): number =>
  layoutOf(rowShapeOf(type)).leaves.reduce((sum, leaf) => sum + rowBytesOf(leaf), 0);

/** Turns a column into a list of its values. */
export function toRows<T extends SizedType>(type: T, column: Column<T>): Output<Value<T>, Column<T>>[] {
  const row = rowShapeOf(type);
  const { arrays, rows } = splitColumn(row, column, 'The column');
  const shape = arrayOf(row, rows);
  const { bytes, leaves } = layoutOf(shape);
  const packed = new Uint8Array(bytes);
  leaves.forEach(({ offset }, leaf) => packed.set(bytesOf(arrays[leaf]), offset));
  return Array.from(decoderOf(shape)(new DataView(packed.buffer), 0) as Iterable<never>);
}
