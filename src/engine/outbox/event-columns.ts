// Transposes event records into a column for each field, on the device, so that the host only has to copy them.

import { assume, integerRemainder, recordAt } from '../../compiler/intrinsics.js';
import { BYTES, pointerTo, WORDS } from '../../device/routine.js';
import { PREFIX_SUMS, prefixAt, prefixSumBytes, queuePrefixSums } from '../../kernels/prefix-sum.js';
import { newArrays, rowBytesOf } from '../../schema/columns.js';
import { layoutOf, type Leaf } from '../../schema/layout.js';
import { bytesOf, STORAGE, type TypedArray } from '../../schema/storage.js';
import { bool, u32, u8, type Type } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import type { RecordFormat } from '../analysis.js';
import { groupsFor, itemRoutine } from '../code/item-kernel.js';
import { recordTag, tagOf } from '../code/outbox.js';
import type { EngineDevice } from '../engine-device.js';
import type { RecordType } from '../plan.js';
import { lazily } from '../reuse.js';
import { SCRATCH_ALIGNMENT, unlessOutOfMemory, type Scratch } from '../scratch.js';

/** `readEventColumns` takes about this many bytes of records at most, which bounds its scratch memory. */
export const MAX_SLICE_BYTES = 64 << 20;
const MAX_BYTES = 2 ** 30;

const RECORDS = { records: BYTES, stride: u32, tag: u32 };

const offsetOf = (row: number, stride: number): number => assume(row * stride, 0, MAX_BYTES);

const flagRoutine = lazily(() =>
  itemRoutine({ ...RECORDS, flags: WORDS }, (row, { records, stride, tag, flags }) => {
    flags[row] = Number(recordTag(records, offsetOf(row, stride)) === tag);
  }),
);

/** Copies one field of the records that have a tag, with a lane for each word or byte. Unless `isMixed`, all have it. */
const copyRoutine = lazily((unit: Type<number>) => {
  const units = pointerTo(unit);
  const parameters = { ...RECORDS, isMixed: bool, places: PREFIX_SUMS, offset: u32, unitsPerRow: u32, column: units };
  return itemRoutine(parameters, (i, copy) => {
    const { records, stride, tag, isMixed, places, offset, column } = copy;
    const unitsPerRow = assume(copy.unitsPerRow, 1, MAX_BYTES);
    const part = unitsPerRow === 1 ? 0 : integerRemainder(i, unitsPerRow);
    const row = unitsPerRow === 1 ? i : (i / unitsPerRow) >>> 0;
    if (isMixed && recordTag(records, offsetOf(row, stride)) !== tag) return;
    const place = isMixed ? offsetOf(prefixAt(places, row) >>> 0, unitsPerRow) + part : i;
    column[place] = recordAt<View<number>>(records, offsetOf(row, stride) + offset, units)[part];
  });
});

/** The leaves of an event's key and then of its values, with their offsets in its record. */
export function eventLeavesOf({ type, name, outboxArgsOffset }: RecordType): Leaf[] {
  const at = (start: number) => (leaf: Leaf) => ({ ...leaf, offset: start + leaf.offset });
  return [
    ...layoutOf(type.actor.key).leaves.map(at(type.outboxKeyOffset)),
    ...layoutOf(type.actor.events[name]).leaves.map(at(outboxArgsOffset)),
  ];
}

export const newEventArrays = ({ type, name }: RecordType, rows: number): TypedArray[] =>
  [type.actor.key, type.actor.events[name]].flatMap((shape) => newArrays(shape, rows));

/** Reserves the scratch memory for transposing `count` records, and gives whether the device had room. */
export async function reserveForColumns(
  scratch: Scratch,
  { recordTypes, stride }: RecordFormat,
  count: number,
): Promise<boolean> {
  const parts = 2 + Math.max(...recordTypes.map((recordType) => eventLeavesOf(recordType).length));
  const bytes = count * (stride + 4) + prefixSumBytes(count) + parts * SCRATCH_ALIGNMENT;
  return (await unlessOutOfMemory(scratch.reserve(bytes))) !== undefined;
}

/** Reads one type's events from records on the device, as an array for each leaf. Call `reserveForColumns` first. */
export async function readEventColumns(
  device: EngineDevice,
  scratch: Scratch,
  { format, records, count }: { format: RecordFormat; records: number; count: number },
  recordType: RecordType,
): Promise<TypedArray[]> {
  const { recordTypes, stride } = format;
  const leaves = eventLeavesOf(recordType);
  const isMixed = recordTypes.length > 1;
  const at = await scratch.carve((take) => ({
    flags: take(isMixed ? 4 * count : 0),
    sums: take(isMixed ? prefixSumBytes(count) : 0),
    columns: leaves.map((leaf) => take(count * rowBytesOf(leaf))),
  }));
  const common = { records, stride, tag: tagOf(recordTypes, recordType), isMixed };
  const found = Uint32Array.of(count);
  let places = { withinTile: records, beforeTile: records };
  if (isMixed)
    await device.run(count * stride, (launch, queue) => {
      launch(flagRoutine(), groupsFor(count), { ...common, count, flags: at.flags });
      const { sums, total } = queuePrefixSums(launch, at.flags, count, at.sums);
      places = sums;
      queue.read(bytesOf(found), total);
    });

  const arrays = newEventArrays(recordType, found[0]);
  if (found[0] === 0) return arrays;
  await device.run(count * stride, (launch, queue) => {
    leaves.forEach((leaf, i) => {
      const [unit, unitBytes] = STORAGE[leaf.scalar.storage].bytes >= 4 ? [u32, 4] : [u8, 1];
      const unitsPerRow = rowBytesOf(leaf) / unitBytes;
      const units = count * unitsPerRow;
      const values = { ...common, count: units, places, offset: leaf.offset, unitsPerRow, column: at.columns[i] };
      launch(copyRoutine(unit), groupsFor(units), values);
    });
    arrays.forEach((array, i) => queue.read(bytesOf(array), at.columns[i]));
  });
  return arrays;
}
