import { assume } from '../compiler/intrinsics.js';
import { rowBytesOf } from '../schema/columns.js';
import { layoutOf } from '../schema/layout.js';
import type { Shape } from '../schema/shape.js';
import { bytesOf } from '../schema/storage.js';
import { u32, u8 } from '../schema/types.js';
import type { View } from '../schema/value-types.js';
import type { Memory, Queue } from './backend.js';
import type { CLayout } from './c-layout.js';
import { pointerTo, Routine } from './routine.js';
import type { WorkOrder } from './work-order.js';

const LANES = 256;
const MAX_GROUPS = 2 ** 22;

/** The arguments for moving one leaf out of every record: `perRecord` values of `width` bytes each, at `offsets`. */
interface LeafMove {
  records: View<number>;
  column: View<number>;
  offsets: View<number>;
  recordBytes: number;
  perRecord: number;
  width: number;
  values: number;
}
const parameters = {
  ...{ records: pointerTo(u8), column: pointerTo(u8), offsets: pointerTo(u32) },
  ...{ recordBytes: u32, perRecord: u32, width: u32, values: u32 },
};

function pickLeaf(group: { index: number; each(phase: (lane: number) => void): void }, pick: LeafMove): void {
  group.each((lane) => {
    const value = assume(group.index, 0, MAX_GROUPS) * LANES + lane;
    if (value >= pick.values) return;
    const from = Math.floor(value / pick.perRecord) * pick.recordBytes + pick.offsets[value % pick.perRecord];
    for (let byte = 0; byte < pick.width; byte++) pick.column[value * pick.width + byte] = pick.records[from + byte];
  });
}

let routine: Routine | undefined;

/** Device memory for records that are laid out as in C, and the kernel that moves their fields to a column. */
export class RecordSplitter implements Disposable {
  readonly recordsAddress: number;
  readonly #order: WorkOrder;
  readonly #shape: Shape;
  readonly #layout: CLayout;
  /** All the leaves' offsets in a record. On the device they follow the records. */
  readonly #offsets: Uint32Array;
  readonly #memory: Memory;

  constructor(order: WorkOrder, shape: Shape, layout: CLayout, maxRows: number) {
    this.#order = order;
    this.#shape = shape;
    this.#layout = layout;
    this.#offsets = Uint32Array.from(layout.offsets.flat());
    const recordsBytes = Math.ceil((maxRows * layout.bytes) / 4) * 4;
    this.#memory = order.temporary(recordsBytes + this.#offsets.byteLength, 'records of a file');
    this.recordsAddress = this.#memory.address;
  }

  /** Queues the move of the first `rows` records to a column, from `firstRow` on. It has one address for each leaf. */
  split(queue: Queue, column: readonly number[], firstRow: number, rows: number): void {
    routine ??= new Routine({ parameters, groupSize: LANES, body: pickLeaf });
    const program = routine.programOn(this.#order.backend);
    let offsets = this.#memory.address + this.#memory.byteLength - this.#offsets.byteLength;
    queue.write(offsets, bytesOf(this.#offsets));
    for (const [index, leaf] of layoutOf(this.#shape).leaves.entries()) {
      const values = rows * leaf.count;
      const args = routine.arguments({
        records: this.recordsAddress,
        column: column[index] + firstRow * rowBytesOf(leaf),
        offsets,
        recordBytes: this.#layout.bytes,
        perRecord: leaf.count,
        width: rowBytesOf(leaf) / leaf.count,
        values,
      });
      queue.launch(program, Math.ceil(values / LANES), args);
      offsets += leaf.count * Uint32Array.BYTES_PER_ELEMENT;
    }
  }

  [Symbol.dispose](): void {
    this.#memory.free();
  }
}
