import { rowBytesOf } from '../../schema/columns.js';
import type { ActorShape } from '../../schema/contract.js';
import { layoutOf } from '../../schema/layout.js';
import type { Shape, StructShape } from '../../schema/shape.js';
import { geometryOf, lastWordMaskOf, PAGE_WORDS, type Geometry } from './record.js';

/** The layout of a durable type's slot, which starts with the packed state, except for a gap that holds the key. */
export interface Tracking extends Geometry {
  readonly gapStart: number;
  readonly gapWords: number;
  /** The bits that the state has in its last word. */
  readonly lastWordMask: number;
  readonly lifeOffset: number;
  /** The pages that hold scalars. Writes to those are not tracked, so the pages always count as changed. */
  readonly scalarPages: readonly number[];
  readonly blockShift: number;
}

const BLOCK_BYTES = 512;
const MAX_BLOCK_SHIFT = 5;

export function trackingOf(actor: ActorShape, slot: StructShape, slotBytes: number): Tracking {
  const geometry = geometryOf(actor);
  const leafOf = (name: string) => layoutOf(slot).leaves.find(({ path }) => path[0] === name);
  const key = leafOf('key');
  const scalars = layoutOf(actor.state).leaves.filter(({ path }) => isScalarAt(actor.state, path));
  return {
    ...geometry,
    gapStart: (key?.offset ?? 0) / 4,
    gapWords: key ? rowBytesOf(key) / 4 : 0,
    lastWordMask: lastWordMaskOf(geometry) >>> 0,
    lifeOffset: leafOf('life')!.offset,
    scalarPages: [...new Set(scalars.map(({ offset }) => Math.floor(offset / (4 * PAGE_WORDS))))],
    blockShift: Math.max(0, Math.min(MAX_BLOCK_SHIFT, Math.floor(Math.log2(BLOCK_BYTES / slotBytes)))),
  };
}

const isScalarAt = (shape: Shape, [name, ...rest]: readonly string[]): boolean =>
  shape.kind === 'struct' ? isScalarAt(shape.fields[name], rest) : shape.kind === 'scalar';
