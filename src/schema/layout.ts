import { keyLayoutOf } from './key-layout.js';
import {
  defineShape,
  isShape,
  structShape,
  type CollectionShape,
  type EncodedShape,
  type OptionalShape,
  type ScalarShape,
  type Shape,
  type StructShape,
} from './shape.js';
import { STORAGE } from './storage.js';
import { textWords } from './text.js';
import { UUID_WORDS } from './uuid.js';

/**
 * One scalar field of a type, with all its repeats side by side. A type is laid out as its leaves, so
 * `array(struct({ a, b }), 4)` is four `a` and then four `b`. A column of the type is one typed array per leaf.
 */
export interface Leaf {
  /** The field names that lead to it. Arrays add nothing. */
  readonly path: readonly string[];
  readonly scalar: ScalarShape;
  /** Set if the scalars are the units of encoded values, such as the words of texts. Those of one value are side by side. */
  readonly encoded?: EncodedShape;
  /** How many it has in one value: the product of the lengths of the arrays around it, and of an encoded value's units. */
  readonly count: number;
  /** Where they start in a packed record. */
  readonly offset: number;
}

export interface Layout {
  /** In the order declared. */
  readonly leaves: readonly Leaf[];
  /** The size of a packed record, a multiple of `align`. */
  readonly bytes: number;
  readonly align: number;
}

export const roundUp = (value: number, multiple: number): number => Math.ceil(value / multiple) * multiple;

/** The unsigned integers, by their size in bytes. */
const UNITS: Record<number, ScalarShape> = Object.fromEntries(
  (['u8', 'u16', 'u32', 'u64'] as const).map((storage) => [
    STORAGE[storage].bytes,
    defineShape({ kind: 'scalar', storage }),
  ]),
);
const FLAG: ScalarShape = defineShape({ kind: 'scalar', storage: 'bool' });

const records = new WeakMap<OptionalShape, StructShape>();

/** What an optional is stored as. */
export function recordOf(shape: OptionalShape): StructShape {
  if (!records.has(shape)) records.set(shape, { kind: 'struct', fields: { value: shape.of, isPresent: FLAG } });
  return records.get(shape)!;
}

const entries = new WeakMap<CollectionShape, StructShape>();

/** What a collection has for each element, packed one after another: a `key` unless it is a list, and a `value` unless it is a set. */
export function entryOf(shape: CollectionShape): StructShape {
  if (!entries.has(shape)) {
    const fields = { ...('key' in shape && { key: shape.key }), ...('of' in shape && { value: shape.of }) };
    // A shape that was stored or received is plain data, of which no type can be declared.
    entries.set(shape, isShape(shape) ? structShape(fields, 'entry') : { kind: 'struct', fields });
  }
  return entries.get(shape)!;
}

export const strideOf = (shape: CollectionShape): number => layoutOf(entryOf(shape)).bytes;

/** Where the entries of a flat collection start. Its length is the u32 before them. */
export const entriesOffsetOf = (shape: CollectionShape): number => Math.max(4, layoutOf(entryOf(shape)).align);

/** How many scalars one encoded value has. */
export const unitCountOf = (shape: EncodedShape): number => layoutOf(shape).leaves[0].count;

/** How many elements one row has in a leaf's part of a user's column. */
export const valuesPerRow = ({ count, encoded }: Leaf): number => (encoded ? count / unitCountOf(encoded) : count);

const layouts = new WeakMap<Shape, Layout>();

/** The layout of a type. An array with no length is laid out as one of its elements. */
export function layoutOf(shape: Shape): Layout {
  let layout = layouts.get(shape);
  if (!layout) layouts.set(shape, (layout = pack(shape)));
  return layout;
}

function pack(shape: Shape): Layout {
  const leaves = leavesOf(shape, [], 1);
  const width = (leaf: Leaf): number => STORAGE[leaf.scalar.storage].bytes;
  // Widest first, which needs no padding between leaves.
  const widestFirst = leaves.toSorted((a, b) => width(b) - width(a));
  let end = 0;
  for (const leaf of widestFirst) {
    leaf.offset = end;
    end += width(leaf) * leaf.count;
  }
  const align = leaves.length > 0 ? width(widestFirst[0]) : 1;
  return { leaves, bytes: roundUp(end, align), align };
}

function leavesOf(shape: Shape, path: string[], count: number): (Leaf & { offset: number })[] {
  const run = (encoded: EncodedShape, unitBytes: number, units: number) => [
    { path, scalar: UNITS[unitBytes], encoded, count: count * units, offset: 0 },
  ];
  switch (shape.kind) {
    case 'scalar':
      return [{ path, scalar: shape, count, offset: 0 }];
    case 'text':
      return run(shape, 4, textWords(shape));
    case 'oneOf':
      return run(shape, 1, 1);
    case 'uuid':
      return run(shape, 4, UUID_WORDS);
    case 'key':
      return run(shape, 4, keyLayoutOf(shape).marks.length);
    case 'optional': {
      const { bytes, align } = layoutOf(recordOf(shape));
      return run(shape, align, bytes / align);
    }
    case 'list':
    case 'map':
    case 'set': {
      const unitBytes = entriesOffsetOf(shape);
      return run(shape, unitBytes, 1 + Math.ceil((shape.max! * strideOf(shape)) / unitBytes));
    }
    case 'array':
      return leavesOf(shape.of, path, count * (shape.length ?? 1));
    case 'struct':
      return Object.entries(shape.fields).flatMap(([name, field]) => leavesOf(field, [...path, name], count));
  }
}
