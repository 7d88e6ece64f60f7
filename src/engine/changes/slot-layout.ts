import { rowBytesOf } from '../../schema/columns.js';
import { layoutOf } from '../../schema/layout.js';
import { fitsRegister, type Shape, type StructShape } from '../../schema/shape.js';
import { contentsOf, geometryOf, PAGE_WORDS, type StoredShape } from './record.js';

const BLOCK_BYTES = 512;
const MAX_BLOCK_SHIFT = 5;

/** The layout of a durable type's slot, which starts with the packed state, except for a gap that holds the key. */
export function trackingOf(stored: StoredShape, slot: StructShape, slotBytes: number) {
  const key = layoutOf(slot).leaves.find(({ path }) => path[0] === 'key');
  const contents = contentsOf(stored);
  const scalars = layoutOf(contents).leaves.filter(({ path }) => isScalarAt(contents, path));
  return {
    ...geometryOf(stored),
    gapStart: (key?.offset ?? 0) / 4,
    gapWords: key ? rowBytesOf(key) / 4 : 0,
    /** The pages that hold scalars. Writes to those are not tracked, so the pages always count as changed. */
    scalarPages: [...new Set(scalars.map(({ offset }) => Math.floor(offset / (4 * PAGE_WORDS))))],
    blockShift: Math.max(0, Math.min(MAX_BLOCK_SHIFT, Math.floor(Math.log2(BLOCK_BYTES / slotBytes)))),
  };
}
export type Tracking = Readonly<ReturnType<typeof trackingOf>>;

const isScalarAt = (shape: Shape, [name, ...rest]: readonly string[]): boolean =>
  shape.kind === 'struct' ? isScalarAt(shape.fields[name], rest) : fitsRegister(shape);
