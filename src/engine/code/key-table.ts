// The key table: open addressing with linear probing, with each actor's state beside its key so that a message costs
// one cache miss. Zeroed memory is an empty table, so key 0 has a slot of its own, after all the others.

import { assume, relaxed, unroll } from '../../compiler/intrinsics.js';
import { BYTES, LONG_WORDS, WORDS } from '../../device/routine.js';
import { structShape, type StructShape } from '../../schema/shape.js';
import { struct, u32, type Value } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import type { TypePlan } from '../plan.js';
import { bitsOf, keyCellAt, type Key, type KeyBits } from './slot.js';

/** One type's slots, as device code sees them. */
export const TABLE = struct({
  slots: BYTES,
  /** For each slot, how many random numbers its actor has drawn. */
  draws: LONG_WORDS,
  /** See `COUNTER`. */
  counters: WORDS,
  capacity: u32,
  /** The most keys that it takes. It is 0 while some actors are in host memory, so that the host sees every miss. */
  limit: u32,
  /** Randomises the hash, so that no one can choose keys that collide. */
  salt: u32,
});
export type Table = Value<typeof TABLE>;
export interface Store extends Table {
  tables: Record<string, View<unknown>>;
  /** Present if the type's state has collections. */
  heap?: View<number>;
}
/** Each type's store, by the type's id. */
export type Stores = Record<number, Store>;

/** The parameters through which turns and queries reach what is not in slots. */
export const sharedParametersOf = ({ actor, collections }: TypePlan): object => ({
  tables: actor.tables,
  ...(collections.length > 0 && { heap: BYTES }),
});

export const storeShapeOf = (type: TypePlan): StructShape =>
  structShape({ ...TABLE.fields, ...sharedParametersOf(type) }, 'store');

export const storesShapeOf = (types: readonly TypePlan[]): StructShape =>
  structShape(Object.fromEntries(types.map((type) => [type.id, storeShapeOf(type)])), 'stores');

/** The words of a table's `counters`. */
export const COUNTER = {
  words: 8,
  /** The slots that hold a key, whether or not its actor exists. */
  claimed: 0,
  /** Where the actors are counted before the table is rebuilt. */
  live: 1,
  /** Set when an actor is removed, and cleared by the host. */
  hasRemoved: 2,
  /** Set while the timers that fire are past `limits.rounds`, and so fail. */
  dropsTimers: 3,
  /** Two words each, for an earliness: the root of the timer index, and the greatest that was set when already due. */
  nextTimer: 4,
  overdueTimer: 6,
};

export function noteRemoval({ counters }: Table): void {
  // Load first: if every core stored, they would contend for the cache line.
  if (!relaxed.load(counters, COUNTER.hasRemoved)) relaxed.store(counters, COUNTER.hasRemoved, 1);
}

export const NO_SLOT = -1;
export const MAX_CAPACITY = 2 ** 31 - 2;

/** Maps a 32-bit hash evenly to the whole numbers below `count`. */
export const scale = (hash: number, count: number): number => Number((BigInt(hash) * BigInt(count)) >> 32n);

export function mix(word: number | bigint, salt: number): number {
  if (typeof word === 'bigint') {
    const once = BigInt.asUintN(64, (word ^ (word >> 32n) ^ BigInt(salt)) * 0x9e3779b97f4a7c15n);
    return Number(BigInt.asUintN(64, (once ^ (once >> 32n)) * 0xbf58476d1ce4e5b9n) >> 32n);
  }
  const salted = word ^ salt;
  const once = Math.imul(salted ^ (salted >>> 16), 0x85ebca6b);
  return Math.imul(once ^ (once >>> 15), 0x9e3779b1) >>> 0;
}

export function hashOf(bits: KeyBits, salt: number): number {
  if (bits.length === 1) return mix(bits[0], salt);
  // One wide multiplication takes in two words of text. The constants
  // keep a run of padding from shrinking the product to nothing.
  const words = bits as readonly number[];
  let [low, high] = [salt, Math.imul(salt, 0x9e3779b1) >>> 0];
  unroll(Math.ceil(words.length / 2), (pair) => {
    const second = 2 * pair + 1 < words.length ? words[2 * pair + 1] : 0;
    const product = BigInt((words[2 * pair] ^ 0x85ebca6b ^ low) >>> 0) * BigInt((second ^ 0xc2b2ae35 ^ high) >>> 0);
    low = Number(BigInt.asUintN(32, product));
    high = Number(product >> 32n);
  });
  return mix(high, mix(low, salt));
}

export const homeOf = (table: Table, bits: KeyBits): number => scale(hashOf(bits, table.salt), table.capacity);

/**
 * Matches or claims the rest of a key whose first word is in this slot. Each further word goes to the first lane that
 * asks for it, and a lane asks only while it has matched so far. So a slot gets one lane's whole key, and no lane
 * waits.
 */
function matchRest(cell: View<number | bigint>, bits: KeyBits, wonLast: () => void): boolean {
  let matches = true;
  unroll(bits.length - 1, (before) => {
    if (!matches) return;
    const word = before + 1;
    const found = relaxed.load(cell, word) || relaxed.compareExchange(cell, word, 0, bits[word]);
    if (!found && word === bits.length - 1) wonLast();
    matches = !found || found === bits[word];
  });
  return matches;
}

/** Finds a key's slot, or claims a free one unless the table is at its limit. Many lanes may do so at once. */
export function findOrClaim(type: TypePlan, table: Table, bits: KeyBits, home: number, onClaim = () => {}): number {
  const { capacity, counters } = table;
  const first = bits[0];
  if (!first) return assume(capacity, 0, MAX_CAPACITY);
  let slot = assume(home, 0, MAX_CAPACITY);
  for (let probes = 1; probes <= capacity; probes++) {
    const cell = keyCellAt(type, table.slots, slot);
    let found = relaxed.load(cell, 0);
    if (!found) {
      if (relaxed.load(counters, COUNTER.claimed) < table.limit) {
        found = relaxed.compareExchange(cell, 0, found, first);
        if (!found) relaxed.add(counters, COUNTER.claimed, 1);
        if (!found && bits.length === 1) onClaim();
      } else {
        // Another lane may just have taken the last place, for this very key.
        found = relaxed.load(cell, 0);
        if (!found) break;
      }
    }
    if ((!found || found === first) && matchRest(cell, bits, onClaim)) return slot;
    // Lanes that pass the limit together can fill the table. Give up early, or each would search all of it.
    if (probes % 64 === 0 && relaxed.load(counters, COUNTER.claimed) > capacity - (capacity >>> 4)) break;
    slot = slot + 1 === capacity ? 0 : assume(slot + 1, 0, MAX_CAPACITY);
  }
  return NO_SLOT;
}

export const isInRange = (type: TypePlan, key: Key): boolean =>
  type.denseCount === undefined || (key as number) < type.denseCount;

/** Finds or claims a key's slot. It gives `NO_SLOT` if the table is full, or a dense key is out of range. */
export function slotOf(type: TypePlan, table: Table, key: Key): number {
  if (!isInRange(type, key)) return NO_SLOT;
  if (!type.hashed) return key as number;
  const bits = bitsOf(key);
  return findOrClaim(type, table, bits, homeOf(table, bits));
}
