// A row's rank is a string of byte-sized digits: those of its value, greatest first, and then those of its key.
// The device selects by it and the host sorts by it.

import { rowBytesOf } from '../../schema/columns.js';
import { layoutOf, type Leaf } from '../../schema/layout.js';
import { integerBounds, STORAGE } from '../../schema/storage.js';
import type { TypePlan } from '../plan.js';
import { BELOW, type Rows } from './rows.js';

export interface Digit {
  readonly ofValue: boolean;
  /** Its position in the value or the key, as memory holds them. */
  readonly byte: number;
  /** The bits of a key's byte that have to be inverted to put it in order. */
  readonly flip: number;
}

/** A value has eight bytes, and a ninth above them for BELOW. */
const VALUE_DIGITS: Digit[] = [8, 7, 6, 5, 4, 3, 2, 1, 0].map((byte) => ({ ofValue: true, byte, flip: 0 }));

/** An integer, or the words of a text. */
export const keyLeafOf = ({ actor }: TypePlan): Leaf => layoutOf(actor.key).leaves[0];

/** The most significant first. */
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

/** The two zeros tie, and so do all NaNs. */
export function valueDigit({ marks, values, holdsBigints }: Rows, row: number, byte: number): number {
  const below = marks[row] & BELOW;
  if (byte === 8 || (below && !holdsBigints)) return below;
  const low = values[2 * row];
  const high = values[2 * row + 1];
  let word = byte < 4 ? low : high;
  if (holdsBigints) word = ~word;
  else if (high >> 31 === 0 || (low | (high << 1)) === 0) word = byte < 4 ? ~word : ~word & 0x7fffffff;
  return (word >>> (byte << 3)) & 0xff;
}
