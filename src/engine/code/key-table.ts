// Open addressing with linear probing, with each actor's state beside its key so that a message costs one cache miss.
// Zeroed memory is an empty table, so key 0 has a slot of its own, after all the others.

import { assume, recordAt, relaxed } from '../../compiler/intrinsics.js';
import { pointerTo } from '../../device/routine.js';
import { struct, u32, u64, u8 } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import type { TypePlan } from '../plan.js';

export type Key = number | bigint;

/** One type's memory, as device code sees it. */
export interface Store {
  slots: View<number>;
  /** For each slot, how many random numbers its actor has drawn. */
  draws: View<bigint>;
  /** One count: the slots that hold a key, whether or not its actor exists. */
  claimed: View<number>;
  capacity: number;
  /** Keeps anyone who chooses the keys from making them collide. */
  salt: number;
}
export const STORE = struct({
  slots: pointerTo(u8),
  draws: pointerTo(u64),
  claimed: pointerTo(u32),
  capacity: u32,
  salt: u32,
} as never);

export const NO_SLOT = -1;
export const MAX_CAPACITY = 2 ** 31 - 2;

/** How many keys a table takes before it has to grow. */
export const limitOf = (capacity: number): number => Math.floor(capacity / 5) * 4;

/** Maps a 32-bit hash evenly to the whole numbers below `count`. */
export const scale = (hash: number, count: number): number => Number((BigInt(hash) * BigInt(count)) >> 32n);

export const bitsOf = (key: Key): Key => (typeof key === 'bigint' ? BigInt.asUintN(64, key) : key >>> 0);

export function hashOf(bits: Key, salt: number): number {
  if (typeof bits === 'bigint') {
    const once = BigInt.asUintN(64, (bits ^ (bits >> 32n) ^ BigInt(salt)) * 0x9e3779b97f4a7c15n);
    return Number(BigInt.asUintN(64, (once ^ (once >> 32n)) * 0xbf58476d1ce4e5b9n) >> 32n);
  }
  const once = Math.imul(bits ^ (bits >>> 16) ^ salt, 0x85ebca6b);
  return Math.imul(once ^ (once >>> 15), 0x9e3779b1) >>> 0;
}

export const homeOf = (store: Store, key: Key): number => scale(hashOf(bitsOf(key), store.salt), store.capacity);

export const keyCell = (type: TypePlan, store: Store, slot: number): View<Key> =>
  recordAt(store.slots, slot * type.slotBytes + type.keyOffset, type.keyBits);

/** Finds a key's slot, or takes a free one for it unless the table is at its limit. Any number of lanes may at once. */
export function findOrClaim(type: TypePlan, store: Store, key: Key, home: number, onClaim = () => {}): number {
  const { capacity, claimed } = store;
  const bits = bitsOf(key);
  if (!bits) return assume(capacity, 0, MAX_CAPACITY);
  let slot = assume(home, 0, MAX_CAPACITY);
  for (let probes = 1; probes <= capacity; probes++) {
    const cell = keyCell(type, store, slot);
    const found = relaxed.load(cell, 0);
    if (found === bits) return slot;
    if (!found) {
      if (relaxed.load(claimed, 0) >= limitOf(capacity)) break;
      const winner = relaxed.compareExchange(cell, 0, found, bits);
      if (!winner) {
        relaxed.add(claimed, 0, 1);
        onClaim();
      }
      if (!winner || winner === bits) return slot;
    }
    // Lanes that pass the limit together can fill the table, and then each would search all of it.
    if (probes % 64 === 0 && relaxed.load(claimed, 0) > capacity - (capacity >>> 4)) break;
    slot = slot + 1 === capacity ? 0 : assume(slot + 1, 0, MAX_CAPACITY);
  }
  return NO_SLOT;
}

/** Gives `NO_SLOT` for a dense key that is out of range too. */
export function slotOf(type: TypePlan, store: Store, key: Key, onClaim = () => {}): number {
  if (type.hashed) return findOrClaim(type, store, key, homeOf(store, key), onClaim);
  return (key as number) < type.actor.key.count! ? (key as number) : NO_SLOT;
}
