import { recordAt, relaxed, type Group } from '../../compiler/intrinsics.js';
import { pointerTo, Routine } from '../../device/routine.js';
import { u32 } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import type { TypePlan } from '../plan.js';
import type { Slot } from './activation.js';
import { homeOf, keyCell, STORE, type Store } from './key-table.js';

const GROUP_SIZE = 256;
const WORDS = pointerTo(u32);

/** Each has a lane for every slot of `from`. */
export interface Rehash {
  /** Adds the number of actors that exist, other than key 0, to `count`. */
  readonly count: Routine;
  /** Moves them and key 0 to an empty table, leaving behind the keys that have no actor. */
  readonly move: Routine;
}

export function rehashRoutines(type: TypePlan, drawsRandom: boolean): Rehash {
  const isAlive = (store: Store, slot: number): boolean =>
    recordAt<Slot>(store.slots, slot * type.slotBytes, type.slot).life !== 0;

  function count(group: Group, { from, count }: { from: Store; count: View<number> }): void {
    const alive = group.shared(u32, GROUP_SIZE);
    group.each((lane) => {
      const slot = group.index * GROUP_SIZE + lane;
      alive[lane] = slot < from.capacity ? Number(isAlive(from, slot)) : 0;
    });
    group.each((lane) => {
      if (lane === 0)
        relaxed.add(
          count,
          0,
          alive.reduce((total, each) => (total + each) >>> 0, 0),
        );
    });
  }

  /** The keys are all different and there is room for them, so the first free slot will do. */
  function freeSlotFor(to: Store, bits: number | bigint): number {
    for (let slot = homeOf(to, bits); ; slot = slot + 1 === to.capacity ? 0 : (slot + 1) >>> 0) {
      if (!relaxed.compareExchange(keyCell(type, to, slot), 0, type.wideKeys ? 0n : 0, bits)) return slot;
    }
  }

  function move(group: Group, { from, to }: { from: Store; to: Store }): void {
    group.each((lane) => {
      const slot = group.index * GROUP_SIZE + lane;
      if (slot > from.capacity || !isAlive(from, slot)) return;
      const moved = slot === from.capacity ? to.capacity : freeSlotFor(to, keyCell(type, from, slot)[0]);
      const source = recordAt<View<number>>(from.slots, slot * type.slotBytes, WORDS);
      const target = recordAt<View<number>>(to.slots, moved * type.slotBytes, WORDS);
      for (let word = 0; word < type.slotBytes / 4; word++) target[word] = source[word];
      if (drawsRandom) to.draws[moved] = from.draws[slot];
    });
  }

  return {
    count: new Routine({ parameters: { from: STORE, count: WORDS }, groupSize: GROUP_SIZE, body: count }),
    move: new Routine({ parameters: { from: STORE, to: STORE }, groupSize: GROUP_SIZE, body: move }),
  };
}
