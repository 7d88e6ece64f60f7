// The parts of text's operators and methods that work on its words, written in the kernel language. A word holds four
// bytes of UTF-8, each plus one, and zeros are padding. See `schema/text.ts`.

import type { View } from '../../../schema/value-types.js';
import { popcount } from '../../intrinsics.js';

/** Has the lowest bit set in each byte that is not padding. */
const usedBytes = (word: number): number => ((((word & 0x7f7f7f7f) + 0x7f7f7f7f) | word) >>> 7) & 0x01010101;

export const bytesIn = (word: number): number => popcount(usedBytes(word));

/** The UTF-16 units of the characters that start in a word. One of four bytes has two. */
export function unitsIn(word: number): number {
  const used = usedBytes(word);
  const bytes = (word - used) | 0;
  const continuations = (bytes & ~(bytes << 1)) >>> 7;
  const pairs = (bytes & (bytes << 1) & (bytes << 2) & (bytes << 3)) >>> 7;
  return popcount(used & ~continuations) + popcount(used & pairs);
}

/** Whether a word begins with the bytes of another. */
export const beginsWith = (word: number, start: number): boolean =>
  ((word ^ start) & Math.imul(usedBytes(start), 0xff)) === 0;

/** UTF-16 puts the characters from U+E000 to U+FFFF, which start with these two bytes, after all longer ones. */
const rankOf = (stored: number): number => (stored === 0xee + 1 || stored === 0xef + 1 ? stored + 16 : stored);

/** Negative, zero or positive as one text is before, equal to or after another, from the first words that differ. */
export function orderOfWords(a: number, b: number): number {
  const shift = 24 - (Math.clz32(a ^ b) & 24);
  return rankOf((a >>> shift) & 0xff) - rankOf((b >>> shift) & 0xff);
}

/** Whether `search` starts at a byte of `text` from `first` to `last`. The text has a word to spare at its end. */
export function occursBetween(text: View<number>, search: View<number>, first: number, last: number): boolean {
  let offset = Math.max(first, 0);
  while (offset <= last) {
    const shift = 8 * (offset & 3);
    let i = 0;
    while (true) {
      if (i === search.length || search[i] === 0) return true;
      const at = (offset >>> 2) + i;
      if (!beginsWith((text[at] << shift) | ((text[at + 1] >>> 1) >>> (31 - shift)), search[i])) break;
      i++;
    }
    offset++;
  }
  return false;
}

/** The byte of text for the hexadecimal digit that starts at a bit of a word. */
export function digitOf(word: number, shift: number): number {
  const digit = (word >>> shift) & 15;
  return digit + (digit < 10 ? 0x30 + 1 : 0x61 - 10 + 1);
}
