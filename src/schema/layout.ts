import { defineShape, type ScalarShape, type Shape, type TextShape } from './shape.js';
import { STORAGE } from './storage.js';
import { textWords } from './text.js';

/**
 * One scalar field of a type, with all its repeats side by side. A type is laid out as its leaves, so
 * `array(struct({ a, b }), 4)` is four `a` and then four `b`. A column of the type is one typed array per leaf.
 */
export interface Leaf {
  /** The field names that lead to it. Arrays add nothing. */
  readonly path: readonly string[];
  readonly scalar: ScalarShape;
  /** Set if the scalars are the words of texts. Those of one text are side by side. */
  readonly text?: TextShape;
  /** How many it has in one value: the product of the lengths of the arrays around it, and of a text's words. */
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

export const TEXT_WORD: ScalarShape = defineShape({ kind: 'scalar', storage: 'u32' });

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
  switch (shape.kind) {
    case 'scalar':
      return [{ path, scalar: shape, count, offset: 0 }];
    case 'text':
      return [{ path, scalar: TEXT_WORD, text: shape, count: count * textWords(shape), offset: 0 }];
    case 'array':
      return leavesOf(shape.of, path, count * (shape.length ?? 1));
    case 'struct':
      return Object.entries(shape.fields).flatMap(([name, field]) => leavesOf(field, [...path, name], count));
  }
}
