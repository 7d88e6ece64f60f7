// Converts between the columns that users see and one typed array for each leaf of their type.

import { describe } from '../base/describe.js';
import { invalidArgument } from '../base/errors.js';
import { fieldOf, plainPartOf, requireNoArrow } from './arrow-column.js';
import { mismatch } from './codec.js';
import { newUnits, packColumn, unpackColumn, unpackKeys } from './encoded-column.js';
import { KeyPacker } from './key-packer.js';
import { layoutOf, valuesPerRow, type Leaf } from './layout.js';
import {
  isCollection,
  isEncoded,
  mapFields,
  typeName,
  type EncodedShape,
  type KeyShape,
  type ScalarShape,
  type Shape,
} from './shape.js';
import { bytesOf, columnClass, STORAGE, storageOf, type TypedArray } from './storage.js';

/** The bytes that one row has in a leaf's typed array. */
export const rowBytesOf = (leaf: Leaf): number => STORAGE[leaf.scalar.storage].bytes * leaf.count;

/**
 * Puts a typed array for each leaf in the form that users see: the array itself, or an object of columns. Encoded values
 * become a plain array, so they have to be filled in already.
 */
export function assembleColumn(shape: Shape, arrays: readonly TypedArray[]): object {
  if (isStructKey(shape)) return assembleColumn(shape.of, unpackKeys(shape, arrays[0]));
  let next = 0;
  const build = (part: Shape): object => {
    if (part.kind === 'scalar') return arrays[next++];
    if (isEncoded(part)) return unpackColumn(part, arrays[next++]);
    if (part.kind === 'array') return build(part.of);
    return Object.fromEntries(mapFields(part, build));
  };
  return build(shape);
}

/** Whether a type is one leaf, though its column has a part for each field. */
export const isStructKey = (shape: Shape): shape is KeyShape & { of: { kind: 'struct' } } =>
  shape.kind === 'key' && shape.of.kind === 'struct';

function packStructKeys(key: KeyShape, column: unknown, what: string): { arrays: TypedArray[]; rows: number } {
  const { arrays, rows } = splitColumn(key.of, column, what);
  layoutOf(key.of).leaves.forEach(({ scalar, path }, i) =>
    requireBelowCount(scalar, arrays[i], [what, ...path].join('.')),
  );
  const words = newUnits(key, rows) as Uint32Array;
  new KeyPacker(key, arrays).pack(words, 0, rows);
  return { arrays: [words], rows };
}

/** Copies the encoded values among `arrays`, which `splitColumn` made from `column`, back into its plain arrays. */
export function copyTextBack(shape: Shape, arrays: readonly TypedArray[], column: unknown): void {
  layoutOf(shape).leaves.forEach(({ encoded, path }, i) => {
    if (encoded) unpackColumn(encoded, arrays[i], partAt(column, path) as unknown[]);
  });
}

export function newArrays(shape: Shape, rows: number): TypedArray[] {
  return layoutOf(shape).leaves.map((leaf) => new (columnClass(leaf.scalar.storage))(rows * leaf.count));
}

/** Concatenates columns of one type. */
export function joinColumns(columns: readonly unknown[]): unknown {
  const [first] = columns;
  if (columns.length === 1) return first;
  if (Array.isArray(first)) return columns.flat();
  if (storageOf(first)) return joinArrays(columns as TypedArray[]);
  const joined = (name: string): unknown => joinColumns(columns.map((column) => partAt(column, [name])));
  return Object.fromEntries(Object.keys(first as object).map((name) => [name, joined(name)]));
}

/** Concatenates the bytes of typed arrays into a new array of the first one's kind. */
export function joinArrays(arrays: readonly TypedArray[]): TypedArray {
  const whole = new (columnClass(storageOf(arrays[0])!))(arrays.reduce((sum, { length }) => sum + length, 0));
  arrays.reduce((at, array) => (bytesOf(whole).set(bytesOf(array), at), at + array.byteLength), 0);
  return whole;
}

export const partAt = (column: unknown, path: readonly string[]): unknown => path.reduce(fieldOf, column);

/**
 * Checks a user's column, and returns a typed array for each leaf, all with the same number of rows. Encoded values are
 * packed into new arrays by `pack`, except in an `output`, whose contents do not matter.
 */
export function splitColumn(
  shape: Shape,
  column: unknown,
  what: string,
  output = false,
  pack = packColumn,
): { arrays: TypedArray[]; rows: number } {
  if (isStructKey(shape) && !Array.isArray(column)) return packStructKeys(shape, column, what);
  let rows: number | undefined;
  const arrays = layoutOf(shape).leaves.map((leaf) => {
    const { path, encoded } = leaf;
    const name = [what, ...path].join('.');
    if (output) requireNoArrow(column, leaf, name);
    const part = requireColumn(leaf, plainPartOf(column, leaf, name), name);
    const count = valuesPerRow(leaf);
    rows ??= Math.floor(part.length / count);
    if (part.length !== rows * count) {
      throw invalidArgument(
        `${name} has ${part.length} elements, where ${rows} rows of ${typeName(shape)} need ${rows * count}. ` +
          'Give every field the same whole number of rows.',
      );
    }
    if (!encoded) return part as TypedArray;
    if (!output) return pack({ shape: encoded, values: part as unknown[], what: name });
    requireWritable(part as unknown[], name);
    return newUnits(encoded, part.length);
  });
  return { arrays, rows: rows ?? 0 };
}

export function requireWritable(strings: readonly unknown[], what: string): void {
  if (strings.length > 0 && Object.isFrozen(strings))
    throw invalidArgument(`${what} is frozen, but is written to. Pass a copy.`);
}

function requireColumn({ scalar, encoded }: Leaf, part: unknown, what: string): TypedArray | unknown[] {
  if (encoded) {
    if (Array.isArray(part)) return part;
    throw invalidArgument(
      `${what} is ${describe(part)}, but a column of ${typeName(encoded)} is an array of ${encoded.kind === 'optional' || isCollection(encoded) ? 'values' : 'strings'}. Pass one.`,
    );
  }
  const storage = storageOf(part);
  const wanted = columnClass(scalar.storage);
  if (storage && columnClass(storage) === wanted) return part as TypedArray;
  throw invalidArgument(
    `${what} is ${describe(part)}, but a column of ${typeName(scalar)} is a ${wanted.name}. ` +
      `Pass one, for instance from ${wanted.name}.from(values).`,
  );
}

/** Checks the values of a `dense` column, the one type whose range its typed array does not enforce. */
export function requireBelowCount(shape: ScalarShape | EncodedShape, array: TypedArray, what: string): void {
  if (shape.kind !== 'scalar' || shape.count === undefined) return;
  const row = firstAtLeast(array as Uint32Array, shape.count);
  if (row >= 0) throw mismatch(shape, `${what}[${row}]`, array[row]);
}

function firstAtLeast(values: Uint32Array, limit: number): number {
  for (let i = 0; i < values.length; i++) if (values[i] >= limit) return i;
  return -1;
}

export const overlap = (a: ArrayBufferView, b: ArrayBufferView): boolean =>
  a.buffer === b.buffer && a.byteOffset < b.byteOffset + b.byteLength && b.byteOffset < a.byteOffset + a.byteLength;

export function requireCount(value: unknown, what: string, max: number): number {
  if (Number.isInteger(value) && (value as number) >= 0 && (value as number) <= max) return value as number;
  throw invalidArgument(`${what} is ${describe(value)}. Pass a whole number from 0 to ${max}.`);
}
