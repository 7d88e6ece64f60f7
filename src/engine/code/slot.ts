import { assume, recordAt } from '../../compiler/intrinsics.js';
import type { View } from '../../schema/value-types.js';
import type { TypePlan } from '../plan.js';

export type Key = number | bigint | string;

/** `life` is 0 while the slot has no actor, and then its state is all zeros. */
export interface Slot {
  life: number;
  state: object;
}

/** The `life` of an actor that has had no turn since it came back from host memory, and of one that has. */
export const [RESTING, ACTIVE] = [1, 2];

export const slotAt = (type: TypePlan, slots: View<number>, index: number): Slot =>
  recordAt(slots, index * type.slotBytes, type.slot);

/** A key's words as a table stores them. */
export const keyCellAt = (type: TypePlan, slots: View<number>, index: number): View<number | bigint> =>
  recordAt(slots, index * type.slotBytes + type.keyOffset, type.keyBits);

export function keyAt(type: TypePlan, slots: View<number>, index: number): Key {
  if (!type.hashed) return assume(index, 0, type.actor.key.count! - 1);
  return recordAt<View<Key>>(slots, index * type.slotBytes + type.keyOffset, type.key)[0];
}
