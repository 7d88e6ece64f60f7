// How device code finds a slot, and the key in it.

import { assume, recordAt, wordsOf } from '../../compiler/intrinsics.js';
import type { View } from '../../schema/value-types.js';
import type { TypePlan } from '../plan.js';

/** A packed key is a string here, whose words are the packed ones. `declaredKey` gives what the user sees. */
export type Key = number | bigint | string;

/** A key as a table stores it. Only the key 0 has a word that is zero. */
export type KeyBits = readonly (number | bigint)[];

/** One actor's memory. `life` is 0 while the slot has no actor, and then its state is all zeros. */
export interface Slot {
  life: number;
  state: object;
  /** Only if its type has timers: the earliness of each. */
  timers: Record<string, bigint>;
  /** Durable types only: see `changes/tracking.ts`. */
  changed: number;
  pages: View<number>;
}

/** Values of `life`: an actor that has had no turn since it came back from host memory, and one that has. */
export const [RESTING, ACTIVE] = [1, 2];

/** Replaces a zero word of a text key in the table. No real word of text starts with a zero byte, as this one does. */
export const EMPTY_WORD = 1;

export const slotAt = (type: TypePlan, slots: View<number>, index: number): Slot =>
  recordAt(slots, index * type.slotBytes, type.slot);

export const keyCellAt = (type: TypePlan, slots: View<number>, index: number): View<number | bigint> =>
  recordAt(slots, index * type.slotBytes + type.keyOffset, type.keyBits);

export function bitsOf(key: Key): KeyBits {
  if (typeof key === 'string') return Array.from(wordsOf(key), (word) => word || EMPTY_WORD);
  return [typeof key === 'bigint' ? BigInt.asUintN(64, key) : key >>> 0];
}

export function keyAt(type: TypePlan, slots: View<number>, index: number): Key {
  if (!type.hashed) return assume(index, 0, type.denseCount! - 1);
  if (type.actor.key.kind === 'scalar')
    return recordAt<View<Key>>(slots, index * type.slotBytes + type.keyOffset, type.key)[0];
  const cell = keyCellAt(type, slots, index) as View<number>;
  const words = new Uint32Array(type.keyWords);
  for (let i = 0; i < words.length; i++) words[i] = cell[i] === EMPTY_WORD ? 0 : cell[i];
  return recordAt<View<Key>>(words, 0, type.key)[0];
}
