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
  if (bytes > LOOPED_BYTES) target.set(new Uint8Array(source.buffer, source.byteOffset + from, bytes), to);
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

/** Is shown a row's block, which starts at byte `from` of `source`, and is there only during the call. */
export type BlockVisitor = (row: number, header: Header, source: Uint8Array, from: number) => void;

/** Blocks this near each other are read in one piece, of up to about this size. */
const [MAX_GAP_BYTES, PIECE_BYTES] = [4096, 1 << 20];
/** Rows are sorted by their blocks this many at a time. */
const BATCH_ROWS = 1 << 17;

/** Those of some rows that have a block on the device, in the order of their blocks. */
function rowsByBlock(headers: Uint32Array, first: number, end: number): Uint32Array {
  // Each pair of a row and its block is a 64-bit number that sorts by the block.
  const pairs = new Uint32Array(2 * (end - first));
  let count = 0;
  for (let row = first; row < end; row++) {
    const { block, length } = headerIn(headers, row * HEADER_WORDS);
    if (length === 0 || isCold(block)) continue;
    pairs[2 * count] = row;
    pairs[2 * count++ + 1] = block;
  }
  new BigUint64Array(pairs.buffer, 0, count).sort();
  for (let i = 0; i < count; i++) pairs[i] = pairs[2 * i];
  return pairs.subarray(0, count);
}

/** Reads the blocks of these headers from the heap at an address, in any order, but for those that are empty or cold. */
export async function visitBlocks(
  order: WorkOrder,
  heap: number,
  plan: CollectionPlan,
  headers: Uint32Array,
  visit: BlockVisitor,
): Promise<void> {
  const headerOf = (row: number): Header => headerIn(headers, row * HEADER_WORDS);
  const startOf = (row: number): number => headers[row * HEADER_WORDS] * UNIT_BYTES;
  const endOf = (row: number): number => startOf(row) + 4 * storedWordsOf(plan, headerOf(row));
  let buffer = new ArrayBuffer(0);

  /** How many of the rows make the next piece. */
  function countNear(rows: Uint32Array): number {
    let count = 1;
    for (let end = endOf(rows[0]); count < rows.length && startOf(rows[count]) - end <= MAX_GAP_BYTES; count++)
      if ((end = endOf(rows[count])) - startOf(rows[0]) > PIECE_BYTES) break;
    return count;
  }

  for (let first = 0, all = headers.length / HEADER_WORDS; first < all; first += BATCH_ROWS) {
    for (let rows = rowsByBlock(headers, first, Math.min(all, first + BATCH_ROWS)); rows.length > 0;) {
      const piece = rows.subarray(0, countNear(rows));
      const [start, end] = [startOf(piece[0]), endOf(piece.at(-1)!)];
      if (end - start > buffer.byteLength) buffer = new ArrayBuffer(end - start);
      const bytes = new Uint8Array(buffer, 0, end - start);
      await order.run((queue) => queue.read(bytes, heap + start));
      piece.forEach((row) => visit(row, headerOf(row), bytes, startOf(row) - start));
      rows = rows.subarray(piece.length);
    }
  }
}

/** An empty column for the collections of these headers, and the visitor that fills it. */
export function columnFor(plan: CollectionPlan, headers: Uint32Array): [CollectionColumn, BlockVisitor] {
  const lengths = new Uint32Array(headers.length / HEADER_WORDS).map((_, row) => headers[row * HEADER_WORDS + 3]);
  let bytes = 0;
  const starts = new Float64Array(lengths.length);
  for (let row = 0; row < lengths.length; bytes += lengths[row++] * plan.stride) starts[row] = bytes;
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
