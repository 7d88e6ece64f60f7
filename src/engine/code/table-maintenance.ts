// The kernels that count, rebuild and fill a key table, and keep its timer index. No turn runs at the same time as one of them.

import { recordAt, relaxed, type Group } from '../../compiler/intrinsics.js';
import { BYTES, LONG_WORDS, pointerTo, Routine, WORDS } from '../../device/routine.js';
import { i32, u32, u64 } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import type { TypePlan } from '../plan.js';
import { ITEM_LANES, itemRoutine } from './item-kernel.js';
import { findOrClaim, homeOf, NO_SLOT, TABLE, type Table } from './key-table.js';
import { keyCellAt, slotAt, type KeyBits } from './slot.js';
import { indexSlot, walkFromRoot, walkShare } from './timer-index.js';

/** What `claim` gives for a key that was in the table already. */
export const PRESENT = -2;

const bitsIn = (cell: View<number | bigint>): KeyBits => Array.from(cell);

/** Copies into a claimed slot, all but the first word of its key: that is there already, and other lanes may read it. */
function copySlot(type: TypePlan, target: View<number>, to: number, source: View<number>, from: number): void {
  const into = recordAt<View<number>>(target, to * type.slotBytes, WORDS);
  const words = recordAt<View<number>>(source, from * type.slotBytes, WORDS);
  const afterClaim = type.keyOffset / 4 + (typeof keyCellAt(type, source, from)[0] === 'bigint' ? 2 : 1);
  for (let word = 0; word < type.keyOffset / 4; word++) into[word] = words[word];
  for (let word = afterClaim; word < type.slotBytes / 4; word++) into[word] = words[word];
}

/** The kernel that adds the number of actors, other than key 0, to `total`. It has a lane for each slot. */
export function countRoutine(type: TypePlan): Routine {
  function body(group: Group, { from, total }: { from: Table; total: View<number> }): void {
    const alive = group.shared(u32, ITEM_LANES);
    group.each((lane) => {
      const slot = group.index * ITEM_LANES + lane;
      alive[lane] = slot < from.capacity ? Number(slotAt(type, from.slots, slot).life !== 0) : 0;
    });
    group.each((lane) => {
      if (lane !== 0) return;
      const inGroup = alive.reduce((sum, each) => (sum + each) >>> 0, 0);
      relaxed.add(total, 0, inGroup);
    });
  }
  return new Routine({ parameters: { from: TABLE, total: WORDS }, groupSize: ITEM_LANES, body });
}

/** The kernel that moves every actor to a new, empty table. Keys with no actor are dropped. */
export function moveRoutine(type: TypePlan, drawsRandom: boolean): Routine {
  /** The keys are all different, so the first free slot will do. */
  function freeSlotFor(to: Table, bits: KeyBits): number {
    for (let slot = homeOf(to, bits); ; slot = slot + 1 === to.capacity ? 0 : (slot + 1) >>> 0) {
      if (!relaxed.compareExchange(keyCellAt(type, to.slots, slot), 0, typeof bits[0] === 'bigint' ? 0n : 0, bits[0]))
        return slot;
    }
  }
  return itemRoutine({ from: TABLE, to: TABLE }, (slot, { from, to }) => {
    if (!slotAt(type, from.slots, slot).life) return;
    const moved = slot === from.capacity ? to.capacity : freeSlotFor(to, bitsIn(keyCellAt(type, from.slots, slot)));
    copySlot(type, to.slots, moved, from.slots, slot);
    if (drawsRandom) to.draws[moved] = from.draws[slot];
    indexSlot(type, to, moved);
  });
}

/** The kernel that adds keys. `slots` first says whether each may be, and then has its new slot, `PRESENT` or `NO_SLOT`. */
export function claimRoutine(type: TypePlan): Routine {
  const parameters = { table: TABLE, keys: pointerTo(type.keyBits), slots: pointerTo(i32) };
  return itemRoutine(parameters, (item, { table, keys, slots }) => {
    const bits = bitsIn(keys[item] as View<number | bigint>);
    const limited = { ...table, limit: slots[item] ? table.limit : 0 };
    let added = false;
    const slot = findOrClaim(type, limited, bits, homeOf(table, bits), () => void (added = true));
    slots[item] = added || slot === NO_SLOT ? slot : PRESENT;
  });
}

/** The kernel that gives each key's slot, or `NO_SLOT`, and adds none. */
export function findRoutine(type: TypePlan): Routine {
  const parameters = { table: TABLE, keys: pointerTo(type.keyBits), slots: pointerTo(i32) };
  return itemRoutine(parameters, (item, { table, keys, slots }) => {
    const bits = bitsIn(keys[item] as View<number | bigint>);
    slots[item] = findOrClaim(type, { ...table, limit: 0 }, bits, homeOf(table, bits));
  });
}

/** The kernel that copies actors from host memory into the slots that were claimed for them. */
export function installRoutine(type: TypePlan, drawsRandom: boolean): Routine {
  const parameters = { table: TABLE, slots: WORDS, records: BYTES, draws: LONG_WORDS };
  return itemRoutine(parameters, (item, { table, slots, records, draws }) => {
    copySlot(type, table.slots, slots[item], records, item);
    if (drawsRandom) table.draws[slots[item]] = draws[item];
    indexSlot(type, table, slots[item]);
  });
}

/** The first step in making the timer index exact wherever it is `due`. It has a lane for each node of level 1. */
export const lowerIndexRoutine = (type: TypePlan): Routine =>
  itemRoutine({ table: TABLE, due: u64 }, (node, { table, due }) => walkShare(type, table, node, due));

/** The second step, which has one lane. */
export const upperIndexRoutine = (type: TypePlan): Routine =>
  itemRoutine({ table: TABLE, due: u64 }, (_, { table, due }) => walkFromRoot(type, table, due));
