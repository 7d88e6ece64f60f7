// Device code that remembers where keys were last found. The keys in use are often the newest, and those joined the table
// when it was fullest, so they have the longest searches.

import { assume, unroll } from '../../compiler/intrinsics.js';
import type { View } from '../../schema/value-types.js';
import { findOrClaim, MAX_CAPACITY, type Table } from '../code/key-table.js';
import { keyCellAt, type KeyBits } from '../code/slot.js';
import type { TypePlan } from '../plan.js';
import { skipOthers } from './touch.js';

export const RECENT_SLOTS = 4096;

/** As `findOrClaim`, for a lane that runs alone. Each word of `recent` is only a guess, so it may hold anything. */
export function findRecent(type: TypePlan, table: Table, recent: View<number>, bits: KeyBits, home: number): number {
  const place = home & (RECENT_SLOTS - 1);
  const guess = assume(Math.min(recent[place], table.capacity), 0, MAX_CAPACITY);
  const cell = keyCellAt(type, table.slots, guess);
  // An empty slot must not pass for that of key 0.
  let matches = Number(Boolean(bits[0]));
  unroll(bits.length, (word) => void (matches &= Number(cell[word] === bits[word])));
  if (matches) return guess;
  const slot = findOrClaim(type, table, bits, skipOthers(type, table, bits, home));
  recent[place] = slot >>> 0;
  return slot;
}
