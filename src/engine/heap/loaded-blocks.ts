// Gives a heap the collections of a `load`.

import type { CollectionColumn } from '../../schema/collection-column.js';
import type { Chunk } from '../row-job.js';
import { unlessOutOfMemory } from '../scratch.js';
import type { Heap } from './heap.js';
import { layOutBlocks, unitsOfNew } from './host-blocks.js';
import { CONTROL, UNIT_BYTES } from './layout.js';

/** A column for each of a state's collections, in their order. */
type Columns = readonly CollectionColumn[];

/** Cuts a load into parts that the heap can hold one after another, which is one part if it can hold all. Each is to be loaded before the next is asked for. */
export async function* partsToLoad(heap: Heap, columns: Columns): AsyncGenerator<Chunk & { columns: Columns }> {
  const [{ type }, rows] = [heap.holders, columns[0].lengths.length];
  const unitsOfRow = (row: number): number =>
    type.collections.reduce((sum, plan) => sum + unitsOfNew(plan, columns[plan.id].lengths[row]), 0);
  let growth = 0;
  for (let row = 0; row < rows; row++) growth += unitsOfRow(row);
  const need = { growth, fetched: 0, room: growth + heap.room.usualRoom(growth) };
  if ((await hasRoom(heap, growth)) || (await unlessOutOfMemory(heap.room.compact(need).then(() => true))))
    return yield { first: 0, rows, columns };
  if (heap.cold.room < growth + (await heap.memory.readControl())[CONTROL.live]) {
    await heap.room.secure(need);
    return yield { first: 0, rows, columns };
  }
  const starts = columns.map(() => 0);
  for (let first = 0, end = 1; first < rows; first = end++) {
    for (let units = unitsOfRow(first); end < rows && (units += unitsOfRow(end)) <= heap.memory.end / 2;) end++;
    const cut = columns.map(({ lengths, entries }, id) => {
      const some = lengths.subarray(first, end);
      const bytes = some.reduce((sum, length) => sum + length, 0) * type.collections[id].stride;
      return { lengths: some, entries: entries.subarray(starts[id], (starts[id] += bytes)) };
    });
    yield { first, rows: end - first, columns: cut };
  }
}

async function hasRoom({ memory }: Heap, units: number): Promise<boolean> {
  const control = await memory.readControl();
  return control[CONTROL.top] + units <= control[CONTROL.limit];
}

/** Copies columns to blocks, and gives their headers. Those are valid until the heap is next compacted. */
export async function writeBlocks(heap: Heap, columns: Columns): Promise<Uint32Array[]> {
  const laidOut = heap.holders.type.collections.map((plan) => layOutBlocks(plan, columns[plan.id]));
  const growth = laidOut.reduce((sum, each) => sum + each.units, 0);
  if (!(await hasRoom(heap, growth))) await heap.room.secure({ growth, fetched: 0, room: 2 * growth });
  const control = await heap.memory.readControl();
  let top = control[CONTROL.top];
  await heap.memory.writeControl({ top: top + growth });
  heap.room.peak = Math.max(heap.room.peak, control[CONTROL.live] + growth);
  const headers = [];
  for (const each of laidOut) {
    const blocks = each.at(top);
    if (each.units > 0) await heap.device.write(heap.address + top * UNIT_BYTES, blocks.bytes);
    headers.push(blocks.headers);
    top += each.units;
  }
  return headers;
}
