// Columns on the client, in the form that users see: a typed array or a list of strings for each leaf.

import { copyBytes } from '../../device/cpu/bytes.js';
import { plainPartOf } from '../../schema/arrow-column.js';
import { partAt } from '../../schema/columns.js';
import { layoutOf, valuesPerRow, type Leaf } from '../../schema/layout.js';
import type { Shape } from '../../schema/shape.js';
import { bytesOf, type TypedArray } from '../../schema/storage.js';

type Part = TypedArray | string[];

function columnFrom(shape: Shape, partOf: (leaf: Leaf) => unknown): unknown {
  const leaves = layoutOf(shape).leaves.values();
  const build = (type: Shape): unknown => {
    if (type.kind === 'array') return build(type.of);
    if (type.kind !== 'struct') return partOf(leaves.next().value!);
    return Object.fromEntries(Object.entries(type.fields).map(([name, field]) => [name, build(field)]));
  };
  return build(shape);
}

/** Gives the column with a plain array in place of each Arrow vector. */
export const plainColumnOf = (shape: Shape, column: unknown, what: string): unknown =>
  columnFrom(shape, (leaf) => plainPartOf(column, leaf, [what, ...leaf.path].join('.')));

/** Gives some rows of a checked column. Typed arrays are not copied. */
export const rowsOf = (shape: Shape, column: unknown, first: number, count: number): unknown =>
  columnFrom(shape, (leaf) => {
    const [part, width] = [partAt(column, leaf.path) as Part, valuesPerRow(leaf)];
    const range = [first * width, (first + count) * width];
    return Array.isArray(part) ? part.slice(...range) : part.subarray(...range);
  });

/** Copies one leaf's elements into another's, from the element `at`. */
export function storePart(target: Part, source: Part, at = 0): void {
  if (Array.isArray(target)) return (source as string[]).forEach((text, i) => (target[at + i] = text));
  const { buffer, byteOffset, BYTES_PER_ELEMENT } = target;
  if (at + source.length > target.length) throw new RangeError('it is longer than its target');
  const bytes = bytesOf(source as TypedArray);
  copyBytes(new Uint8Array(buffer, byteOffset + at * BYTES_PER_ELEMENT, bytes.length), bytes);
}

/** Copies `rows` into a column, from its row `first`. */
export function storeRows(shape: Shape, target: unknown, rows: unknown, first = 0): void {
  for (const leaf of layoutOf(shape).leaves)
    storePart(partAt(target, leaf.path) as Part, partAt(rows, leaf.path) as Part, first * valuesPerRow(leaf));
}

export const buffersOf = (shape: Shape, column: unknown): ArrayBufferLike[] =>
  layoutOf(shape).leaves.flatMap(({ path }) => (partAt(column, path) as Partial<TypedArray>).buffer ?? []);
