import { invalidArgument, mismatch } from './codec.js';
import { describe } from './describe.js';
import { layoutOf, type Leaf } from './layout.js';
import { typeName, type ScalarShape, type Shape } from './shape.js';
import { columnClass, STORAGE, storageOf, type TypedArray } from './storage.js';

/** The bytes that one row has in a leaf's typed array. */
export const rowBytesOf = (leaf: Leaf): number => STORAGE[leaf.scalar.storage].bytes * leaf.count;

/** Puts a typed array for each leaf in the form that users see: the array itself, or an object of columns. */
export function assembleColumn(shape: Shape, arrays: readonly TypedArray[]): object {
  let next = 0;
  const build = (part: Shape): object => {
    if (part.kind === 'scalar') return arrays[next++];
    if (part.kind === 'array') return build(part.of);
    return Object.fromEntries(Object.entries(part.fields).map(([name, field]) => [name, build(field)]));
  };
  return build(shape);
}

export function newArrays(shape: Shape, rows: number): TypedArray[] {
  return layoutOf(shape).leaves.map((leaf) => new (columnClass(leaf.scalar.storage))(rows * leaf.count));
}

export const partAt = (column: unknown, path: readonly string[]): unknown =>
  path.reduce((part, name) => (part as Record<string, unknown> | null | undefined)?.[name], column);

/** A user's column, checked: a typed array for each leaf, all with the same number of rows. */
export function splitColumn(shape: Shape, column: unknown, what: string): { arrays: TypedArray[]; rows: number } {
  let rows: number | undefined;
  const arrays = layoutOf(shape).leaves.map(({ path, scalar, count }) => {
    const name = [what, ...path].join('.');
    const array = partAt(column, path) as TypedArray;
    const storage = storageOf(array);
    const wanted = columnClass(scalar.storage);
    if (!storage || columnClass(storage) !== wanted) {
      throw invalidArgument(
        `${name} is ${describe(array)}, but a column of ${typeName(scalar)} is a ${wanted.name}. ` +
          `Pass one, for instance from ${wanted.name}.from(values).`,
      );
    }
    rows ??= Math.floor(array.length / count);
    if (array.length !== rows * count) {
      throw invalidArgument(
        `${name} has ${array.length} elements, where ${rows} rows of ${typeName(shape)} need ${rows * count}. ` +
          'Give every field the same whole number of rows.',
      );
    }
    return array;
  });
  return { arrays, rows: rows ?? 0 };
}

/** `dense` is the one type that its typed array does not enforce. */
export function requireBelowCount(scalar: ScalarShape, array: TypedArray, what: string): void {
  const { count } = scalar;
  if (count === undefined) return;
  const row = firstAtLeast(array as Uint32Array, count);
  if (row >= 0) throw mismatch(scalar, `${what}[${row}]`, array[row]);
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
