// Copies captured arrays into a kernel's constants, so that they can be indexed at run time.

import { layoutOf } from '../../schema/layout.js';
import { leavesIn } from '../../schema/codec.js';
import { defineShape, type Shape } from '../../schema/shape.js';
import { integerBounds, storageOf, type Storage } from '../../schema/storage.js';
import { getOrAdd } from '../maps.js';
import { hasOrdinaryIterator, hasOrdinaryMethod, isPlainObject } from '../source/ordinary.js';
import { LIMIT_BYTES, type Context, type Table } from './context.js';
import type { Refusal } from './mode.js';
import { packedPlace } from './places.js';
import { ARRAY_METHOD_NAMES } from './prelude/arrays.js';
import type { Place } from './values.js';

/** Up to this many objects or rows are reached by branches, which is cheap and lets them keep their identity. */
const MAX_BRANCHED_ELEMENTS = 32;
/** Bounds on flattening an array of objects or rows, which may share parts or be cyclic. */
export const MAX_FLATTENED = { values: 1 << 22, depth: 8, leaves: 256 };

export const CAPTURED: Refusal = {
  problem: 'This is captured from the host, where device code cannot change it.',
  remedy: "Keep what changes in the actor's state, in a kernel's array, or in a local copy.",
};

/** The place of a captured array's copy. Returns undefined unless its elements are all of one type. */
export const tableOf = (context: Context, array: ArrayLike<unknown>): Place | undefined =>
  getOrAdd(context.tables, array, () => buildTable(context, array))?.place;

function buildTable(context: Context, array: ArrayLike<unknown>): Table | undefined {
  // No element takes less than a byte, so this refuses the array without reading it.
  if (array.length > LIMIT_BYTES.constant) context.reserve('constant', array.length);
  if (array.length <= MAX_BRANCHED_ELEMENTS && typeof array[0] === 'object') return undefined;
  const packed = context.captures.once(array, PACKED, () => pack(context, array));
  if (!packed) return undefined;
  const offset = context.reserve('constant', packed.bytes.length);
  const { shape, bytes, redefined } = packed;
  return { place: { ...packedPlace(shape, 'constant', offset), frozen: CAPTURED, redefined }, offset, bytes };
}

/** Among a table's `redefined` names, says that some of its rows are typed arrays. */
export const TYPED_ROWS = 'typed rows';

export const PACKED = Symbol('packed');

/** What has been seen so far while flattening an array. */
interface Flattened {
  values: number;
  readonly redefined: Set<string>;
}

function pack(context: Context, array: ArrayLike<unknown>) {
  const columns: ArrayLike<unknown>[] = [];
  const redefined = new Set<string>();
  const of = commonShape(array, columns, { values: 0, redefined }, 0);
  if (!of) return undefined;
  const shape = defineShape({ kind: 'array', of, length: array.length });
  const layout = layoutOf(shape);
  if (layout.bytes > LIMIT_BYTES.constant) context.reserve('constant', layout.bytes);
  const bytes = new Uint8Array(layout.bytes);
  leavesIn(shape, bytes.buffer).forEach((leaf, i) => leaf.set(columns[i] as never));
  return { shape, bytes, redefined: redefined.size > 0 ? redefined : undefined };
}

/** The type of all the values, if they have one. Adds the values of each of its leaves to `columns`. */
function commonShape(
  values: ArrayLike<unknown>,
  columns: ArrayLike<unknown>[],
  copied: Flattened,
  depth: number,
): Shape | undefined {
  const all = storageOf(values) ? [] : Array.from(values);
  const storage = storageOf(values) ?? narrowestStorage(all);
  if (storage)
    return columns.push(values) > MAX_FLATTENED.leaves ? undefined : defineShape({ kind: 'scalar', storage });
  const inner = (count: number, gather: () => unknown[]): Shape | undefined =>
    depth < MAX_FLATTENED.depth && (copied.values += count) <= MAX_FLATTENED.values
      ? commonShape(gather(), columns, copied, depth + 1)
      : undefined;

  if (all.every(isArray)) {
    const { length } = all[0];
    if (length === 0 || all.some((row) => row.length !== length || !hasOrdinaryIterator(row))) return undefined;
    noteRedefined(all, copied.redefined);
    const of = inner(all.length * length, () => all.flatMap((row) => Array.from(row)));
    return of && defineShape({ kind: 'array', of, length });
  }
  if (!all.every(isPlainObject)) return undefined;
  const names = Object.keys(all[0]);
  const hasNames = (object: object): boolean =>
    Reflect.ownKeys(object).length === names.length &&
    names.every((name) => isPlainField(Object.getOwnPropertyDescriptor(object, name)));
  if (!all.every(hasNames)) return undefined;
  const fields = names.map((name) => [name, inner(all.length, () => all.map((object) => object[name]))] as const);
  if (!fields.every((field): field is [string, Shape] => field[1] !== undefined)) return undefined;
  return defineShape({ kind: 'struct', fields: Object.fromEntries(fields) });
}

function noteRedefined(rows: ArrayLike<unknown>[], redefined: Set<string>): void {
  // A row has the methods of the first with its prototype, unless it has its own.
  const prototypes = new Set<unknown>();
  for (const row of rows) {
    const hasOwn = Object.hasOwn(row, 'constructor') || ARRAY_METHOD_NAMES.some((name) => Object.hasOwn(row, name));
    if (!hasOwn && prototypes.has(Object.getPrototypeOf(row))) continue;
    if (!hasOwn) prototypes.add(Object.getPrototypeOf(row));
    if (storageOf(row)) redefined.add(TYPED_ROWS);
    for (const name of ARRAY_METHOD_NAMES) if (name in row && !hasOrdinaryMethod(row, name)) redefined.add(name);
  }
}

const isArray = (value: unknown): value is ArrayLike<unknown> => Array.isArray(value) || storageOf(value) !== undefined;

const isPlainField = (field?: PropertyDescriptor): boolean => Boolean(field?.enumerable && 'value' in field);

function narrowestStorage(elements: unknown[]): Storage | undefined {
  if (elements.every((element) => typeof element === 'boolean')) return 'bool';
  const integer = (['u8', 'i32', 'u32', 'i64', 'u64'] as const).find((storage) => {
    const { min, max } = integerBounds(storage)!;
    const whole = (element: unknown): boolean =>
      typeof min === 'bigint' ? typeof element === 'bigint' : Number.isInteger(element) && !Object.is(element, -0);
    return elements.every((element) => whole(element) && min <= (element as number) && (element as number) <= max);
  });
  return integer ?? (elements.every((element) => typeof element === 'number') ? 'f64' : undefined);
}
