// Reads the start of a collection, however long it is.

import type { CollectionColumn } from '../../schema/collection-column.js';
import type { Header } from '../../schema/collections.js';
import { blockLayoutOf, type CollectionPlan } from './layout.js';

/** Fills each target from a block, starting at that byte of it. */
export type BlockReader = (pieces: readonly (readonly [target: Uint8Array, from: number])[]) => Promise<unknown>;

/** Fewer entries are read if they would take more than this, though never none. */
const MAX_BYTES = 64 << 10;
/** The bits that mark deleted entries are read this many words at a time. */
const MARK_WORDS = 4096;

/** Gives up to `most` of a collection's entries, in order, as a column of one row. */
export async function readFirstEntries(
  plan: CollectionPlan,
  header: Header,
  most: number,
  read: BlockReader,
): Promise<CollectionColumn> {
  const { stride } = plan;
  const count = Math.min(header.length, most, Math.ceil(MAX_BYTES / stride));
  const positions = plan.isKeyed
    ? await keptPositions(plan, header, count, read)
    : Array.from({ length: count }, (_, i) => (header.edge + i) % header.capacity);
  const entries = new Uint8Array(count * stride);
  await read(positions.map((position, i) => [entries.subarray(i * stride, (i + 1) * stride), position * stride]));
  return { lengths: Uint32Array.of(count), entries };
}

/** The positions of the first entries of a map or a set that have not been deleted. */
async function keptPositions(plan: CollectionPlan, { capacity, edge }: Header, count: number, read: BlockReader) {
  const positions: number[] = [];
  for (let first = 0; positions.length < count && 32 * first < edge; first += MARK_WORDS) {
    const marks = new Int32Array(Math.min(MARK_WORDS, Math.ceil(edge / 32) - first));
    await read([[new Uint8Array(marks.buffer), 4 * (blockLayoutOf(plan, capacity).deleted + first)]]);
    for (const [i, deleted] of marks.entries()) {
      for (let kept = ~deleted; kept !== 0 && positions.length < count; kept &= kept - 1)
        positions.push(32 * (first + i) + 31 - Math.clz32(kept & -kept));
    }
  }
  return positions;
}
