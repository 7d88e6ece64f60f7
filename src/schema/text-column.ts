// Converts many texts at once. Reading or making a string a character at a time is slow, so a block of rows is joined
// into one string, which Node converts to or from UTF-8 in a single call.

import { isShort, isWellFormed, packText, paddingOf, unpackText } from './text.js';

/** Blocks of this size stay in the fastest cache. */
const PACKED_BLOCK_BYTES = 8 << 10;
/** A string that is cut from a block keeps all of it alive, so these are smaller. */
const UNPACKED_BLOCK_BYTES = 2 << 10;
// These are not imported, since V8 would then load them again for each word.
const ONES = 0x01010101;
const HIGH_BITS = 0x80808080 | 0;

/** A UTF-16 unit takes at most three bytes, and a block's last word may be read whole. */
const bytes = Buffer.alloc(3 * PACKED_BLOCK_BYTES + 4);
const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
const encoder = new TextEncoder();
/** For each row of a block, its length in UTF-16 units or in bytes. */
const lengths = new Int32Array(PACKED_BLOCK_BYTES);

/**
 * Writes the strings from `first` to before `end` into their rows of `words`. Gives the first row
 * that is no string or does not fit, or else -1.
 */
export function packTexts(
  strings: readonly unknown[],
  maxBytes: number,
  words: Uint32Array,
  first: number,
  end: number,
): number {
  const [count, blockRows] = [(maxBytes + 3) >> 2, Math.floor(PACKED_BLOCK_BYTES / maxBytes)];
  for (let start = first; start < end; start += blockRows) {
    const rows = Math.min(blockRows, end - start);
    words.fill(0, start * count, (start + rows) * count);
    if (encodeBlock(strings, maxBytes, start, rows)) {
      storeBlock(words, count, start, rows);
      continue;
    }
    for (let row = start; row < start + rows; row++) {
      if (!packText(strings[row], maxBytes, words, row * count)) return row;
    }
  }
  return -1;
}

/** Puts some rows' UTF-8 end to end in `bytes`, and their sizes in `lengths`. Gives false if any row is wrong. */
function encodeBlock(strings: readonly unknown[], maxBytes: number, start: number, rows: number): boolean {
  let joined = '';
  for (let i = 0; i < rows; i++) {
    const value = strings[start + i];
    if (typeof value !== 'string' || value.length > maxBytes) return false;
    lengths[i] = value.length;
    joined += value;
  }
  // Any character but an ASCII one takes more bytes than units.
  if (encoder.encodeInto(joined, bytes).written === joined.length) return true;
  return isWellFormed(joined) && unitsToBytes(maxBytes, rows);
}

/** Turns `lengths` from units into bytes. Gives false if a row is too long, or ends in the middle of a surrogate pair. */
function unitsToBytes(maxBytes: number, rows: number): boolean {
  for (let i = 0, at = 0; i < rows; i++) {
    const start = at;
    let left = lengths[i];
    while (left > 0) {
      if (left >= 4 && (view.getInt32(at) & HIGH_BITS) === 0) {
        at += 4;
        left -= 4;
      } else {
        const lead = bytes[at];
        at += lead < 0x80 ? 1 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
        left -= lead < 0xf0 ? 1 : 2;
      }
    }
    if (left < 0 || at - start > maxBytes) return false;
    lengths[i] = at - start;
  }
  return true;
}

/** UTF-8 has no byte 0xff, so adding one to each byte of a word never carries. */
function storeBlock(words: Uint32Array, count: number, start: number, rows: number): void {
  for (let i = 0, at = 0; i < rows; i++) {
    const end = at + lengths[i];
    let to = (start + i) * count;
    for (; at + 4 <= end; at += 4) words[to++] = view.getInt32(at) + ONES;
    const padding = 32 - 8 * (end - at);
    if (at < end) words[to] = ((view.getInt32(at) >> padding) + ONES) << padding;
    at = end;
  }
}

/** How many rows are looked at to tell whether a column repeats itself. */
const SAMPLED_ROWS = 64;

/** Whether its first rows are short and often the same, so that `unpackText` will remember most. Either way gives the same strings. */
function repeatsShortTexts(words: Uint32Array, count: number): boolean {
  if (words.length < 4 * SAMPLED_ROWS * count) return false;
  const seen = new Set<string>();
  for (let at = 0; at < SAMPLED_ROWS * count; at += count) {
    if (!isShort(words, at, count)) return false;
    seen.add(unpackText(words, at, count));
  }
  return seen.size < (3 / 4) * SAMPLED_ROWS;
}

/** Reads rows of `count` words each into `strings`. */
export function unpackTexts(words: Uint32Array, count: number, strings: string[]): void {
  const total = words.length / count;
  let start = 0;
  if (repeatsShortTexts(words, count))
    for (; start < total; start++) strings[start] = unpackText(words, start * count, count);
  while (start < total) {
    let [rows, size] = [0, 0];
    for (; size < UNPACKED_BLOCK_BYTES && rows < lengths.length && start + rows < total; rows++)
      size = loadRow(words, (start + rows) * count, count, rows, size);
    const joined = bytes.toString('utf8', 0, size);
    // A native kernel can leave bytes that are not UTF-8, and they must not shift the rows after them.
    if (joined.includes('\ufffd'))
      for (let row = start; row < start + rows; row++) strings[row] = unpackText(words, row * count, count);
    else for (let i = 0, at = 0; i < rows; i++) strings[start + i] = joined.slice(at, (at += lengths[i]));
    start += rows;
  }
}

/** Puts a text's UTF-8 in `bytes` from `start` on, and its length in units in `lengths[row]`. Gives where it ends. */
function loadRow(words: Uint32Array, from: number, count: number, row: number, start: number): number {
  let at = start;
  let extraBytes = 0;
  for (let i = from; i < from + count; i++) {
    const word = words[i] | 0;
    if (word === 0) break;
    const padding = (word & 0xff) === 0 ? paddingOf(word) : 0;
    const plain = (word - (ONES << (8 * padding))) | 0;
    view.setInt32(at, plain);
    at += 4 - padding;
    if ((plain & HIGH_BITS) === 0) continue;
    // A byte that starts with the bits 10 adds no unit, and one that starts with 1111 adds two.
    extraBytes +=
      countHighBits(plain & ~(plain << 1)) - countHighBits(plain & (plain << 1) & (plain << 2) & (plain << 3));
  }
  lengths[row] = at - start - extraBytes;
  return at;
}

/** How many of a word's bytes have their top bit set. */
const countHighBits = (word: number): number => Math.imul((word & HIGH_BITS) >>> 7, ONES) >>> 24;
