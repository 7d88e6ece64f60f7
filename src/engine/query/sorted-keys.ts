// Lists a table's keys in ascending order without taking them off the device.

import { assume, recordAt } from '../../compiler/intrinsics.js';
import { BYTES, pointerTo, WORDS, type Routine } from '../../device/routine.js';
import { queueSort, sortInput, sortScratchBytes } from '../../kernels/radix-sort.js';
import { integerBounds } from '../../schema/storage.js';
import { u32, type Values } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import { groupsFor, itemRoutine } from '../code/item-kernel.js';
import { keyAt } from '../code/slot.js';
import type { TypePlan } from '../plan.js';
import type { Population } from '../population.js';
import { lazily } from '../reuse.js';
import { countMarked, listMarked } from './compact.js';
import { QueryPass } from './query-pass.js';
import { keyLeafOf } from './rank.js';
import { MAX_SLOT_BYTES, MAX_SLOT_INDEX } from './rows.js';
import { scanSlots } from './scan.js';
import { Workspace } from './workspace.js';

/** Slot numbers, `step` words apart: in a plain list, or as the low halves of the items that are sorted. */
const LISTED = { slots: BYTES, indices: WORDS, step: u32 };

const slotIn = ({ indices, step }: Values<typeof LISTED>, row: number): number =>
  assume(indices[row * assume(step, 1, 2)], 0, MAX_SLOT_INDEX);

/** The kernel that makes a sort item from each slot's number and one word of its key. */
const sortItemRoutine = lazily(() => {
  const parameters = { ...LISTED, slotBytes: u32, wordOffset: u32, flip: u32, items: WORDS };
  return itemRoutine(parameters, (row, values) => {
    const [{ slots, slotBytes, wordOffset, flip, items }, slot] = [values, slotIn(values, row)];
    const offset = slot * assume(slotBytes, 1, MAX_SLOT_BYTES) + wordOffset;
    items[2 * row] = slot;
    items[2 * row + 1] = (recordAt<View<number>>(slots, offset, WORDS)[0] ^ flip) >>> 0;
  });
});

const keyRoutine = lazily((type: TypePlan) =>
  itemRoutine({ ...LISTED, keys: pointerTo(type.actor.key) }, (row, values) => {
    values.keys[row] = keyAt(type, values.slots, slotIn(values, row));
  }),
);

/** The words of a stored key, the least significant first, each with the bits that put it in unsigned order. */
function wordsByRank(type: TypePlan): { wordOffset: number; flip: number }[] {
  const offsets = Array.from({ length: type.keyWords }, (_, word) => type.keyOffset + 4 * word);
  if (type.actor.key.kind !== 'scalar') offsets.reverse();
  const isSigned = integerBounds(keyLeafOf(type).scalar.storage)!.min < 0;
  return offsets.map((wordOffset, i) => ({ wordOffset, flip: isSigned && i === offsets.length - 1 ? 2 ** 31 : 0 }));
}

/** Writes the sorted keys to `keys`. All `count` actors have to be on the device, and at most `MAX_PASS_ITEMS`. */
export function writeSortedKeys(population: Population, slots: number, count: number, keys: number): Promise<void> {
  const { type, order } = population;
  const workspace = Workspace.of(order.backend);
  return workspace.use(async () => {
    if (!type.hashed) return listSlots(population, keys, count);
    const at = await workspace.carve('picked', (take) => ({
      indices: take(4 * count),
      target: take(8 * count),
      scratch: take(sortScratchBytes(count)),
    }));
    await listSlots(population, at.indices, count);
    await order.run(async (queue) => {
      const sort = { ...at, count, bits: 32 };
      const launch = (routine: Routine, values: object): Promise<void> =>
        workspace.launch(queue, routine, groupsFor(count), { ...values, slots, count }, count);
      let listed = { indices: at.indices, step: 1 };
      for (const word of wordsByRank(type)) {
        await launch(sortItemRoutine(), { ...listed, ...word, slotBytes: type.slotBytes, items: sortInput(sort) });
        queueSort(order.backend, queue, sort);
        listed = { indices: at.target, step: 2 };
      }
      await launch(keyRoutine(type), { ...listed, keys });
    });
  });
}

/** Writes the numbers of the slots that hold an actor, in ascending order. */
function listSlots(population: Population, target: number, count: number): Promise<void> {
  let listed = 0;
  return scanSlots({ population, pass: QueryPass.ofLiving(population.type) }, async (chunk) => {
    const { total, starts } = await countMarked(chunk);
    await listMarked(chunk, starts, target + 4 * listed, count - listed);
    listed += total;
  });
}
