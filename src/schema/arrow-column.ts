// Apache Arrow's vectors and tables, known by their methods alone, so that nothing here loads that library.

import { invalidArgument } from '../base/errors.js';
import type { Leaf } from './layout.js';
import { textWords } from './text.js';

/** A column `C` as an Arrow vector, or with vectors for some of its fields. */
export type ArrowColumn<C> = C extends ArrayBufferView | readonly string[]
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
const TYPE_IDS = { int: 2, float: 3, utf8: 5, bool: 6, timestamp: 10, fixedSizeList: 16, largeUtf8: 20, utf8View: 24 };
const HALF_PRECISION = 0;

export const isArrow = (value: unknown): value is Arrow => typeof (value as Arrow | null)?.getChild === 'function';

/** The leaf's part of a column, in which any Arrow vector has been replaced by its values. */
export function plainPartOf(column: unknown, leaf: Leaf, what: string): unknown {
  let listed = 1;
  const unwrap = (part: unknown): unknown => {
    while (isArrow(part) && part.type) {
      if (part.nullCount > 0) throw invalidArgument(`${what} has nulls. Fill them, or filter their rows out.`);
      if (part.type.typeId !== TYPE_IDS.fixedSizeList) break;
      listed *= part.type.listSize!;
      part = part.getChildAt(0);
    }
    return part;
  };
  const part = leaf.path.reduce((parent, name) => unwrap(fieldOf(parent, name)), unwrap(column));
  if (!isArrow(part)) return part;
  const count = leaf.text ? leaf.count / textWords(leaf.text) : leaf.count;
  if (listed !== 1 && listed !== count)
    throw invalidArgument(
      `${what} has lists of ${listed} elements, where a row has ${count}. Pass lists of that size.`,
    );
  return valuesOf(part, leaf, what);
}

export const fieldOf = (parent: unknown, name: string): unknown =>
  isArrow(parent) ? (parent.getChild(name) ?? undefined) : (parent as Record<string, unknown> | null)?.[name];

/** A vector's values as a plain column. Numbers that lie in one chunk are not copied. */
function valuesOf(vector: Arrow, { scalar, text }: Leaf, what: string): unknown {
  const { typeId, precision, dictionary } = vector.type ?? {};
  if (text) {
    if ([TYPE_IDS.utf8, TYPE_IDS.largeUtf8, TYPE_IDS.utf8View].includes(dictionary?.typeId ?? typeId!))
      return vector.toArray();
  } else if (scalar.storage === 'bool') {
    if (typeId === TYPE_IDS.bool) return Uint8Array.from(vector.toArray(), Number);
  } else if (
    typeId === TYPE_IDS.float ? precision !== HALF_PRECISION : [TYPE_IDS.int, TYPE_IDS.timestamp].includes(typeId!)
  ) {
    return vector.toArray();
  }
  const wanted = text ? 'text' : scalar.storage;
  throw invalidArgument(
    `${what} is an Arrow ${vector.type ?? 'table'}, which is no column of ${wanted}. Cast it first.`,
  );
}

export function requireNoArrow(column: unknown, { path }: Pick<Leaf, 'path'>, what: string): void {
  for (let depth = 0; depth <= path.length; column = fieldOf(column, path[depth++] ?? '')) {
    if (isArrow(column))
      throw invalidArgument(`${what} is Arrow data, which cannot be written to. Pass a typed array.`);
  }
}
