import { assume, recordAt, unroll } from '../../compiler/intrinsics.js';
import { BYTES } from '../../device/routine.js';
import type { View } from '../../schema/value-types.js';
import { MAX_CAPACITY, type Table } from '../code/key-table.js';
import { keyCellAt, type KeyBits } from '../code/slot.js';
import type { TypePlan } from '../plan.js';

const LINE_BYTES = 64;

/**
 * Prefetches what a turn will read, by loading the first and last bytes of its slot, or of a cache line's worth of
 * probes. WebAssembly has no prefetch, but these cache misses overlap in a loop that does nothing else. The caller has
 * to store the result, or the loads are optimised away.
 */
export function touch(type: TypePlan, { slots, capacity }: Table, home: number): number {
  if (type.keyWords > 2 && type.slotBytes <= 2 * LINE_BYTES) return touchProbes(type, slots, home, capacity);
  const further = type.hashed ? Math.floor(LINE_BYTES / type.slotBytes) : 0;
  const first = recordAt<View<number>>(slots, home * type.slotBytes, BYTES);
  const lastSlot = further > 0 ? Math.min(home + further, capacity) : home;
  const last = recordAt<View<number>>(slots, lastSlot * type.slotBytes, BYTES);
  return first[0] ^ last[type.slotBytes - 1];
}

/** Slots with long keys share a cache line with few others, so this loads every line of the first three probes. */
function touchProbes({ slotBytes }: TypePlan, slots: View<number>, home: number, capacity: number): number {
  let touched = recordAt<View<number>>(slots, home * slotBytes, BYTES)[0];
  unroll(3, (probe) => {
    const slot = recordAt<View<number>>(slots, Math.min(home + probe, capacity) * slotBytes, BYTES);
    touched ^= slot[slotBytes - 1];
    if (slotBytes > LINE_BYTES) touched ^= slot[slotBytes >> 1];
  });
  return touched;
}

/** Advances `home` past the first few slots that hold other keys, with no unpredictable branch. */
export function skipOthers(type: TypePlan, { slots, capacity }: Table, bits: KeyBits, home: number): number {
  let slot = assume(home, 0, MAX_CAPACITY);
  unroll(Math.min(3, Math.floor(LINE_BYTES / type.slotBytes) + 1), () => {
    const found = keyCellAt(type, slots, slot)[0];
    slot += Number(found !== bits[0]) & Number(Boolean(found)) & Number(slot + 1 < capacity);
  });
  return slot;
}
