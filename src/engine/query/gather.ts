// Copies parts of listed slots or rows into columns.

import { assume, integerRemainder, recordAt } from '../../compiler/intrinsics.js';
import type { Queue } from '../../device/backend.js';
import { BYTES, pointerTo, WORDS } from '../../device/routine.js';
import { rowBytesOf } from '../../schema/columns.js';
import type { Leaf } from '../../schema/layout.js';
import { bytesOf, STORAGE, type TypedArray } from '../../schema/storage.js';
import { u16, u32, u64, u8, type Type } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import { groupsFor, itemRoutine } from '../code/item-kernel.js';
import type { TypePlan } from '../plan.js';
import { lazily } from '../reuse.js';
import { MAX_SLOT_BYTES, MAX_SLOT_INDEX } from './rows.js';
import type { QueryRun } from './scan.js';
import { Slices } from './slices.js';
import { Workspace } from './workspace.js';

const BATCH_BYTES = 4 << 20;
const UNSIGNED: Record<number, Type> = { 1: u8, 2: u16, 4: u32, 8: u64 };

/** One field of an array of records. */
export interface Source {
  /** The address of that field in record `first`. */
  readonly source: number;
  readonly first: number;
  readonly strideBytes: number;
  readonly elementBytes: number;
  readonly elementsPerRow: number;
}

const COPY = { indices: WORDS, source: BYTES, first: u32, strideBytes: u32, elementsPerRow: u32 };

/** The copying kernel. It has a lane for each element, so that a few long arrays are as quick as many scalars. */
const copyRoutine = lazily((element: Type) => {
  const elements = pointerTo(element);
  return itemRoutine(
    { ...COPY, target: elements },
    (i, { indices, source, first, strideBytes, elementsPerRow, target }) => {
      const part = elementsPerRow === 1 ? 0 : integerRemainder(i, assume(elementsPerRow, 1, MAX_SLOT_BYTES));
      const row = elementsPerRow === 1 ? i : (i / elementsPerRow) >>> 0;
      const offset = assume(indices[row] - first, 0, MAX_SLOT_INDEX) * assume(strideBytes, 1, MAX_SLOT_BYTES);
      target[i] = recordAt<View<unknown>>(source, offset, elements)[part];
    },
  );
});

/** One leaf of every slot in a segment. */
export const leafSource = (type: TypePlan, slots: number, { offset, scalar, count }: Leaf): Source => ({
  source: slots + offset,
  first: 0,
  strideBytes: type.slotBytes,
  elementBytes: STORAGE[scalar.storage].bytes,
  elementsPerRow: count,
});

/** Fills `target` from the records whose numbers are at `indices`. `staging` is device memory of the same size. */
export async function gather(
  workspace: Workspace,
  queue: Queue,
  { indices, staging }: { indices: number; staging: number },
  source: Source,
  target: Uint8Array,
): Promise<void> {
  const count = target.length / source.elementBytes;
  const routine = copyRoutine(UNSIGNED[source.elementBytes]);
  const values = { ...source, indices, count, target: staging };
  await workspace.launch(queue, routine, groupsFor(count), values, count);
  queue.read(target, staging);
}

/** Fills a column for each of `leaves` from the slots at `positions`, which are counted through all segments. */
export async function gatherState(
  { population, signal }: QueryRun,
  positions: Float64Array,
  leaves: readonly Leaf[],
  columns: readonly TypedArray[],
): Promise<void> {
  if (leaves.length === 0 || positions.length === 0) return;
  const { order, type } = population;
  const workspace = Workspace.of(order.backend);
  const widestBytes = Math.max(4, ...leaves.map(rowBytesOf));
  const batchRows = Math.ceil(BATCH_BYTES / widestBytes);

  async function readBatch(queue: Queue, slots: number, rows: Uint32Array, origin: number): Promise<void> {
    const memory = await workspace.carve('gathered', (take) => ({
      indices: take(rows.length * 4),
      staging: take(rows.length * widestBytes),
    }));
    const indices = new Uint32Array(rows.length);
    for (let i = 0; i < rows.length; i++) indices[i] = positions[rows[i]] - origin;
    queue.write(memory.indices, bytesOf(indices));
    const consecutive = rows.at(-1)! - rows[0] === rows.length - 1;
    for (const [i, leaf] of leaves.entries()) {
      const rowBytes = rowBytesOf(leaf);
      const { buffer } = columns[i];
      const length = rows.length * rowBytes;
      const target = consecutive ? new Uint8Array(buffer, rows[0] * rowBytes, length) : new Uint8Array(length);
      await gather(workspace, queue, memory, leafSource(type, slots, leaf), target);
      if (consecutive) continue;
      await queue.finished();
      scatterRows(new Uint8Array(buffer), rows, target, rowBytes);
    }
  }

  const listed = new Uint32Array(positions.length);
  const slices = new Slices();
  let origin = 0;
  let remaining = positions.length;
  for await (const { slots, count } of population.segments()) {
    let found = 0;
    await slices.run(0, positions.length, 1, (first, end) => {
      for (let row = first; row < end; row++)
        if (positions[row] >= origin && positions[row] < origin + count) listed[found++] = row;
    });
    for (let start = 0; start < found; start += batchRows) {
      signal?.throwIfAborted();
      const rows = listed.subarray(start, Math.min(found, start + batchRows));
      await order.run((queue) => readBatch(queue, slots, rows, origin));
    }
    origin += count;
    if ((remaining -= found) === 0) return;
  }
}

function scatterRows(target: Uint8Array, rows: Uint32Array, source: Uint8Array, rowBytes: number): void {
  for (let i = 0; i < rows.length; i++) {
    for (let byte = 0; byte < rowBytes; byte++) target[rows[i] * rowBytes + byte] = source[i * rowBytes + byte];
  }
}
