// Device code with which one lane finds the slots of a tile of rows. It remembers where keys were last found: the keys
// in use are often the newest, and those joined the table when it was fullest, so they have the longest searches.

import { assume, unroll } from '../../compiler/intrinsics.js';
import type { View } from '../../schema/value-types.js';
import { findOrClaim, hashOf, homeOf, MAX_CAPACITY, NO_SLOT, type Table } from '../code/key-table.js';
import { keyCellAt, type KeyBits } from '../code/slot.js';
import type { TypePlan } from '../plan.js';
import { skipOthers, touch } from './touch.js';

const RECENT_BITS = 12;
export const RECENT_SLOTS = 1 << RECENT_BITS;

/** How many rows have their slots found before their turns run. */
export const TILE = 128;

/** Where a key is remembered. One multiplication spreads ids that count up with hardly a collision. */
function placeOf(bits: KeyBits, { salt }: Table): number {
  const [first] = bits;
  const hash = bits.length === 1 && typeof first === 'number' ? Math.imul(first, 0x9e3779b1) : hashOf(bits, salt);
  return hash >>> (32 - RECENT_BITS);
}

/**
 * A tile's slots, and the means to find them. `recent` is a cache of slots by key. Each word of it is only a guess, so it may
 * hold anything, and `hits` counts the right ones. `touched` has to be stored: see `touch`.
 */
export function openTile(type: TypePlan, table: Table, recent: View<number>) {
  const [slots, unknown] = [new Uint32Array(TILE), new Uint32Array(TILE + 1)];
  const unknownAt = (position: number): number => assume(unknown[position], 0, TILE - 1);
  const tile = { slots, touched: 0, hits: 0, locate };

  /** Fills `slots` with guesses, and lists the rows for which those are wrong. It has no branch to mispredict. */
  function guess(count: number, bitsAt: (i: number) => KeyBits): number {
    let wrong = 0;
    for (let i = 0; i < count; i++) {
      const bits = bitsAt(i);
      const slot = assume(Math.min(recent[placeOf(bits, table)], table.capacity), 0, MAX_CAPACITY);
      const cell = keyCellAt(type, table.slots, slot);
      // Key 0 has a slot of its own, and an empty one must not pass for that.
      let differs = Number(Boolean(bits[0]) === (slot === table.capacity));
      unroll(bits.length, (word) => void (differs |= Number(cell[word] !== bits[word])));
      slots[i] = slot;
      unknown[wrong] = i;
      wrong = assume(wrong + differs, 0, TILE);
    }
    return wrong;
  }

  /** Finds or claims the slots of `count` rows, and gives how many come before the first that gets none. */
  function locate(count: number, bitsAt: (i: number) => KeyBits): number {
    const wrong = guess(count, bitsAt);
    tile.hits = (tile.hits + count - wrong) >>> 0;
    for (let position = 0; position < wrong; position++) {
      const i = unknownAt(position);
      slots[i] = homeOf(table, bitsAt(i));
      tile.touched ^= touch(type, table, slots[i]);
    }
    for (let position = 0; position < wrong; position++) {
      const i = unknownAt(position);
      const bits = bitsAt(i);
      const slot = findOrClaim(type, table, bits, skipOthers(type, table, bits, slots[i]));
      if (slot === NO_SLOT) return i;
      slots[i] = recent[placeOf(bits, table)] = slot >>> 0;
    }
    return count;
  }

  return tile;
}
