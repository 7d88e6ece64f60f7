import { assume, type Group } from '../compiler/intrinsics.js';
import { rowBytesOf } from '../schema/columns.js';
import { layoutOf, roundUp } from '../schema/layout.js';
import type { Shape } from '../schema/shape.js';
import { bytesOf } from '../schema/storage.js';
import { u32, u8 } from '../schema/types.js';
import type { View } from '../schema/value-types.js';
import type { Queue } from './backend.js';
import type { CLayout } from './c-layout.js';
import { pointerTo, Routine } from './routine.js';
import type { WorkOrder } from './work-order.js';

const LANES = 256;
const MAX_GROUPS = 2 ** 22;

/** The parameters for moving one leaf out of every record: `perRecord` values of `width` bytes each, at `offsets`. */
const ARRAYS = { records: pointerTo(u8), column: pointerTo(u8), offsets: pointerTo(u32) };
const SIZES = { recordBytes: u32, perRecord: u32, width: u32, values: u32 };
type LeafMove = Record<keyof typeof ARRAYS, View<number>> & Record<keyof typeof SIZES, number>;

function pickLeaf(group: Group, pick: LeafMove): void {
  group.each((lane) => {
    const value = assume(group.index, 0, MAX_GROUPS) * LANES + lane;
    if (value >= pick.values) return;
    const from = Math.floor(value / pick.perRecord) * pick.recordBytes + pick.offsets[value % pick.perRecord];
    for (let byte = 0; byte < pick.width; byte++) pick.column[value * pick.width + byte] = pick.records[from + byte];
  });
}

let routine: Routine | undefined;

/** Device memory for records that are laid out as in C, and the kernel that moves their fields to a column. */
export function recordSplitter(order: WorkOrder, shape: Shape, layout: CLayout, maxRows: number) {
  // All the leaves' offsets in a record follow the records.
  const [recordsBytes, allOffsets] = [roundUp(maxRows * layout.bytes, 4), Uint32Array.from(layout.offsets.flat())];
  const { address: records, free } = order.temporary(recordsBytes + allOffsets.byteLength, 'records of a file');

  /** Queues the move of the first `rows` records to a column, from `firstRow` on. It has one address for each leaf. */
  function split(queue: Queue, leaves: readonly number[], firstRow: number, rows: number): void {
    routine ??= new Routine({ parameters: { ...ARRAYS, ...SIZES }, groupSize: LANES, body: pickLeaf });
    const program = routine.programOn(order.backend);
    let offsets = records + recordsBytes;
    queue.write(offsets, bytesOf(allOffsets));
    for (const [index, leaf] of layoutOf(shape).leaves.entries()) {
      const [column, values] = [leaves[index] + firstRow * rowBytesOf(leaf), rows * leaf.count];
      const sizes = { recordBytes: layout.bytes, perRecord: leaf.count, width: rowBytesOf(leaf) / leaf.count, values };
      queue.launch(program, Math.ceil(values / LANES), routine.arguments({ records, column, offsets, ...sizes }));
      offsets += leaf.count * Uint32Array.BYTES_PER_ELEMENT;
    }
  }
  return { recordsAddress: records, split, [Symbol.dispose]: free };
}
