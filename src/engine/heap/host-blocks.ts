// Blocks in host memory: making them from columns of collections, and reading such columns out of them.

import { GpuActorsError } from '../../base/errors.js';
import type { WorkOrder } from '../../device/work-order.js';
import type { CollectionColumn } from '../../schema/collection-column.js';
import type { Header } from '../../schema/collections.js';
import { blockLayoutOf, isCold, UNIT_BYTES, type CollectionPlan } from './layout.js';

export const HEADER_WORDS = 4;

export const headerIn = (words: Uint32Array, at: number): Header => ({
  block: words[at],
  capacity: words[at + 1],
  edge: words[at + 2],
  length: words[at + 3],
});

/** The words of the header of a block that starts with this many entries. */
export function newHeader({ firstCapacity, isKeyed }: CollectionPlan, block: number, length: number): number[] {
  return length === 0 ? [0, 0, 0, 0] : [block, Math.max(firstCapacity, length), isKeyed ? length : 0, length];
}

/** Up to this many bytes are copied in a loop, which is quicker than making a view of them. */
const LOOPED_BYTES = 64;

function copy(target: Uint8Array, to: number, source: Uint8Array, from: number, bytes: number): void {
  if (bytes > LOOPED_BYTES) target.set(source.subarray(from, from + bytes), to);
  else for (let i = 0; i < bytes; i++) target[to + i] = source[from + i];
}

/** The size of the block that starts with this many entries. */
export const unitsOfNew = (plan: CollectionPlan, length: number): number =>
  blockLayoutOf(plan, newHeader(plan, 0, length)[1]).units;

/** The size of a column's blocks, and a function that makes them for a place in the heap. Their indexes are empty. */
export function layOutBlocks(plan: CollectionPlan, { lengths, entries }: CollectionColumn) {
  const units = lengths.reduce((sum, length) => sum + unitsOfNew(plan, length), 0);
  function at(first: number) {
    const [bytes, headers] = [new Uint8Array(units * UNIT_BYTES), new Uint32Array(lengths.length * HEADER_WORDS)];
    for (let row = 0, unit = 0, from = 0; row < lengths.length; row++) {
      headers.set(newHeader(plan, first + unit, lengths[row]), row * HEADER_WORDS);
      copy(bytes, unit * UNIT_BYTES, entries, from, lengths[row] * plan.stride);
      unit += unitsOfNew(plan, lengths[row]);
      from += lengths[row] * plan.stride;
    }
    return { bytes, headers };
  }
  return { units, at };
}

/** Copies a collection's entries, in order and with no gaps, from its block at byte `from` of `source`. */
export function copyEntries(
  plan: CollectionPlan,
  header: Header,
  source: Uint8Array,
  from: number,
  target: Uint8Array,
  to: number,
): void {
  const [{ stride }, { capacity, edge, length }] = [plan, header];
  if (!plan.isKeyed) {
    const beforeWrap = Math.min(length, capacity - edge);
    copy(target, to, source, from + edge * stride, beforeWrap * stride);
    return copy(target, to + beforeWrap * stride, source, from, (length - beforeWrap) * stride);
  }
  const deleted = from + 4 * blockLayoutOf(plan, capacity).deleted;
  for (let position = 0, start = 0; position <= edge; position++) {
    if (position < edge && !((source[deleted + (position >>> 3)] >>> (position & 7)) & 1)) continue;
    copy(target, to, source, from + start * stride, (position - start) * stride);
    to += (position - start) * stride;
    start = position + 1;
  }
}

/** The size of the part of a block that comes before its index. The rest can be built from that. */
export const storedWordsOf = (plan: CollectionPlan, { capacity }: Header): number =>
  blockLayoutOf(plan, capacity).index;

/** Is shown a row's block, which starts at byte `from` of `source`. */
export type BlockVisitor = (row: number, header: Header, source: Uint8Array, from: number) => void;

/** Blocks this near each other are read in one piece, of up to about this size. */
const [MAX_GAP_BYTES, PIECE_BYTES] = [4096, 1 << 20];
/** Rows are sorted by their blocks this many at a time. */
const BATCH_ROWS = 1 << 16;

/** Reads the blocks of these headers from the heap at an address, in any order, but for those that are empty or cold. */
export async function visitBlocks(
  order: WorkOrder,
  heap: number,
  plan: CollectionPlan,
  headers: Uint32Array,
  visit: BlockVisitor,
): Promise<void> {
  for (let first = 0, all = headers.length / HEADER_WORDS; first < all; first += BATCH_ROWS) {
    const headerOf = (i: number): Header => headerIn(headers, (first + i) * HEADER_WORDS);
    const batch = new Float64Array(Math.min(BATCH_ROWS, all - first));
    const sorted = batch.map((_, i) => headerOf(i).block * BATCH_ROWS + i).sort();
    const isHere = (i: number): boolean => headerOf(i).length > 0 && !isCold(headerOf(i).block);
    const rows = Array.from(sorted, (key) => key % BATCH_ROWS).filter(isHere);
    const startOf = (i: number): number => headerOf(i).block * UNIT_BYTES;
    const endOf = (i: number): number => startOf(i) + 4 * storedWordsOf(plan, headerOf(i));
    for (let next = 0; next < rows.length;) {
      const [piece, start] = [[rows[next++]], startOf(rows[next - 1])];
      const isNear = (i: number): boolean =>
        startOf(i) - endOf(piece.at(-1)!) <= MAX_GAP_BYTES && endOf(i) - start <= PIECE_BYTES;
      while (next < rows.length && isNear(rows[next])) piece.push(rows[next++]);
      const bytes = new Uint8Array(endOf(piece.at(-1)!) - start);
      await order.run((queue) => queue.read(bytes, heap + start));
      for (const i of piece) visit(first + i, headerOf(i), bytes, startOf(i) - start);
    }
  }
}

/** An empty column for the collections of these headers, and the visitor that fills it. */
export function columnFor(plan: CollectionPlan, headers: Uint32Array): [CollectionColumn, BlockVisitor] {
  const lengths = new Uint32Array(headers.length / HEADER_WORDS).map((_, row) => headers[row * HEADER_WORDS + 3]);
  let bytes = 0;
  const starts = Float64Array.from(lengths, (length) => (bytes += length * plan.stride) - length * plan.stride);
  const entries = newEntries(bytes);
  return [
    { lengths, entries },
    (row, header, source, from) => copyEntries(plan, header, source, from, entries, starts[row]),
  ];
}

function newEntries(bytes: number): Uint8Array {
  try {
    return new Uint8Array(bytes);
  } catch (cause) {
    const message = `The host has no room for ${bytes} bytes of collections. Ask for fewer actors or fewer fields.`;
    throw new GpuActorsError('OUT_OF_MEMORY', message, { cause });
  }
}
