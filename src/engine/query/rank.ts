// A row's rank is a string of byte-sized digits: those of its value, greatest first, and then those of its key.
// The device selects by it and the host sorts by it.

import { rowBytesOf } from '../../schema/columns.js';
import { layoutOf, type Leaf } from '../../schema/layout.js';
import { integerBounds, STORAGE } from '../../schema/storage.js';
import type { TypePlan } from '../plan.js';
import { BELOW, type Rows } from './rows.js';

export interface Digit {
  readonly ofValue: boolean;
  /** The byte's position in the value or the key, as memory holds them. */
  readonly byte: number;
  /** The bits of a key's byte that have to be inverted to put it in order. */
  readonly flip: number;
}

/** A value has eight bytes, and a ninth above them for BELOW. */
const VALUE_DIGITS: Digit[] = [8, 7, 6, 5, 4, 3, 2, 1, 0].map((byte) => ({ ofValue: true, byte, flip: 0 }));

/** A cutoff that rules nothing out: no rank prefix is greater. */
export const NO_CUTOFF = 2 ** 32 - 1;

/** The key's only leaf: an integer, or the words of a text. */
export const keyLeafOf = ({ actor }: TypePlan): Leaf => layoutOf(actor.key).leaves[0];

/** The digits of a type's ranks, the most significant first. */
export function digitsOf(type: TypePlan, byValue: boolean): Digit[] {
  const leaf = keyLeafOf(type);
  const last = STORAGE[leaf.scalar.storage].bytes - 1;
  const signed = integerBounds(leaf.scalar.storage)!.min < 0;
  const keyDigits = Array.from({ length: rowBytesOf(leaf) }, (_, position) => ({
    ofValue: false,
    byte: position ^ last,
    flip: signed && position === 0 ? 0x80 : 0,
  }));
  return byValue ? [...VALUE_DIGITS, ...keyDigits] : keyDigits;
}

/** One half of a value's bits, changed so that a greater value sorts first. The two zeros tie, and so do all NaNs. */
function rankWord({ marks, values, holdsBigints }: Rows, row: number, isHigh: boolean): number {
  const low = values[2 * row];
  const high = values[2 * row + 1];
  const word = isHigh ? high : low;
  if (holdsBigints) return ~word >>> 0;
  if (marks[row] & BELOW) return 0;
  if (high >> 31 !== 0 && (low | (high << 1)) !== 0) return word;
  return (isHigh ? ~word & 0x7fffffff : ~word) >>> 0;
}

export const valueDigit = (rows: Rows, row: number, byte: number): number =>
  byte === 8 ? rows.marks[row] & BELOW : (rankWord(rows, row, byte >= 4) >>> (byte << 3)) & 0xff;

/** A 32-bit summary of a row's rank: of two rows whose prefixes differ, the one with the lower prefix ranks first. */
export function rankPrefixOf(rows: Rows, row: number): number {
  if (rows.marks[row] & BELOW) return NO_CUTOFF;
  const high = rankWord(rows, row, true);
  // Most bigints are small, so their high words tell nothing.
  if (!rows.holdsBigints) return high;
  return high === NO_CUTOFF ? (0x80000000 | (rankWord(rows, row, false) >>> 1)) >>> 0 : high >>> 1;
}
