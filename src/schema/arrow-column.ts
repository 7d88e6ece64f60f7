// Apache Arrow's vectors and tables, known by their methods alone, so that nothing here loads that library.

import { invalidArgument } from '../base/errors.js';
import { valuesPerRow, type Leaf } from './layout.js';
import { isCollection, mapFields, typeName, type CollectionShape, type Shape } from './shape.js';

/** A column `C` as an Arrow vector, or with vectors for some of its fields. */
export type ArrowColumn<C> = C extends ArrayBufferView | readonly unknown[]
  ? ArrowVector<C>
  : C extends object
    ? ArrowVector<never> | ArrowTable | { [K in keyof C]: C[K] | ArrowColumn<C[K]> }
    : never;

/** An Arrow vector. Only one of numbers has a type that says what it holds, so the others are checked at run time. */
interface ArrowVector<C> {
  readonly nullCount: number;
  readonly stride: number;
  toArray(): C | unknown[];
}

/** A table or a record batch, whose columns are found by name. */
export interface ArrowTable {
  readonly numRows: number;
  readonly numCols: number;
  getChildAt(index: number): unknown;
}

interface Arrow {
  /** A vector's type. A table has none. */
  readonly type?: { typeId: number; precision?: number; listSize?: number; dictionary?: Arrow['type'] };
  readonly nullCount: number;
  getChild(name: string): Arrow | null;
  getChildAt(index: number): Arrow;
  toArray(): ArrayLike<unknown>;
}

/** Arrow's ids of types, from its Schema.fbs. */
const TYPE_IDS = {
  int: 2,
  float: 3,
  utf8: 5,
  bool: 6,
  timestamp: 10,
  list: 12,
  fixedSizeList: 16,
  map: 17,
  largeUtf8: 20,
  largeList: 21,
  utf8View: 24,
};
const HALF_PRECISION = 0;

export const isArrow = (value: unknown): value is Arrow => typeof (value as Arrow | null)?.getChild === 'function';

/** The leaf's part of a column, in which any Arrow vector has been replaced by its values. */
export function plainPartOf(column: unknown, leaf: Leaf, what: string): unknown {
  const count = valuesPerRow(leaf);
  let listed = 1;
  const unwrap = (part: unknown, depth: number): unknown => {
    const mayBeNull = leaf.encoded?.kind === 'optional' && depth === leaf.path.length;
    if (leaf.encoded && isCollection(leaf.encoded) && depth === leaf.path.length) return part;
    while (isArrow(part) && part.type) {
      if (mayBeNull && (listed === count || part.type.typeId !== TYPE_IDS.fixedSizeList)) break;
      if (part.nullCount > 0) throw invalidArgument(`${what} has nulls. Fill them, or filter their rows out.`);
      if (part.type.typeId !== TYPE_IDS.fixedSizeList) break;
      listed *= part.type.listSize!;
      part = part.getChildAt(0);
    }
    return part;
  };
  const part = leaf.path.reduce((parent, name, i) => unwrap(fieldOf(parent, name), i + 1), unwrap(column, 0));
  if (!isArrow(part)) return part;
  if (listed !== 1 && listed !== count)
    throw invalidArgument(
      `${what} has lists of ${listed} elements, where a row has ${count}. Pass lists of that size.`,
    );
  return valuesOf(part, leaf, what);
}

export const fieldOf = (parent: unknown, name: string): unknown =>
  isArrow(parent) ? (parent.getChild(name) ?? undefined) : (parent as Record<string, unknown> | null)?.[name];

/** A vector's values as a plain column. Numbers that lie in one chunk are not copied. */
function valuesOf(vector: Arrow, { scalar, encoded }: Leaf, what: string): unknown {
  if (encoded && isCollection(encoded)) return collectionsIn(vector, encoded, what);
  if (encoded?.kind === 'optional' && vector.type)
    return Array.from(vector as Arrow & Iterable<unknown>, (value) => plainValueOf(encoded, value));
  const { typeId, precision, dictionary } = vector.type ?? {};
  if (encoded) {
    if ([TYPE_IDS.utf8, TYPE_IDS.largeUtf8, TYPE_IDS.utf8View].includes(dictionary?.typeId ?? typeId!))
      return vector.toArray();
  } else if (scalar.storage === 'bool') {
    if (typeId === TYPE_IDS.bool) return Uint8Array.from(vector.toArray(), Number);
  } else if (
    typeId === TYPE_IDS.float ? precision !== HALF_PRECISION : [TYPE_IDS.int, TYPE_IDS.timestamp].includes(typeId!)
  ) {
    return vector.toArray();
  }
  const wanted = encoded ? (encoded.kind === 'text' ? 'text' : typeName(encoded)) : scalar.storage;
  throw invalidArgument(
    `${what} is an Arrow ${vector.type ?? 'table'}, which is no column of ${wanted}. Cast it first.`,
  );
}

/** The rows of a vector as a plain column of collections. Arrow has no sets, so a list stands for one. */
export function collectionsIn(vector: Arrow, shape: CollectionShape, what: string): unknown[] {
  const { list, largeList, fixedSizeList, map } = TYPE_IDS;
  if (!vector.type || !(shape.kind === 'map' ? [map] : [list, largeList, fixedSizeList]).includes(vector.type.typeId))
    throw invalidArgument(
      `${what} is an Arrow ${vector.type ?? 'table'}, which is no column of ${typeName(shape)}. Pass a ${shape.kind === 'map' ? 'Map' : 'List'} vector.`,
    );
  return Array.from(vector as Arrow & Iterable<unknown>, (value) => plainValueOf(shape, value));
}

/** One row of a vector, with plain arrays and objects in place of Arrow's own. */
function plainValueOf(shape: Shape, value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value ?? undefined;
  if (shape.kind === 'optional') return plainValueOf(shape.of, value);
  if (shape.kind === 'set') return Array.from(value as Iterable<unknown>);
  if (shape.kind === 'map')
    return Array.from(value as Iterable<[unknown, unknown]>, ([key, element]) => [
      key,
      plainValueOf(shape.of, element),
    ]);
  if (shape.kind === 'array' || shape.kind === 'list')
    return Array.from(value as Iterable<unknown>, (element) => plainValueOf(shape.of, element));
  if (shape.kind !== 'struct') return value;
  return Object.fromEntries(mapFields(shape, (field, name) => plainValueOf(field, Reflect.get(value, name))));
}

export function requireNoArrow(column: unknown, { path }: Pick<Leaf, 'path'>, what: string): void {
  for (let depth = 0; depth <= path.length; column = fieldOf(column, path[depth++] ?? '')) {
    if (isArrow(column))
      throw invalidArgument(`${what} is Arrow data, which cannot be written to. Pass a typed array.`);
  }
}
