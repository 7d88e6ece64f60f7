// A UUID is stored as four 32-bit words, the most significant first. So the order of the words is that of the strings.

export const UUID_WORDS = 4;
export const NIL_UUID = '00000000-0000-0000-0000-000000000000';

const LENGTH = NIL_UUID.length;
const DASH = 0x2d;
/** Blocks of this many rows stay in the fastest cache. */
const PACKED_BLOCK_ROWS = 224;
/** A string that is cut from a block keeps all of it alive, so these are smaller. */
const UNPACKED_BLOCK_ROWS = 56;

const bytes = Buffer.alloc(LENGTH * PACKED_BLOCK_ROWS);
const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
const encoder = new TextEncoder();

const IS_HEX = 0x100;
/** By two characters: the byte that they spell plus `IS_HEX`, or 0 if they are not both digits. */
const BYTES = new Uint16Array(1 << 16);
/** By byte: its two digits in lower case. */
const DIGITS = new Uint16Array(256);
for (const high of 'ABCDEFabcdef0123456789') {
  for (const low of 'ABCDEFabcdef0123456789') {
    const [pair, byte] = [high.charCodeAt(0) | (low.charCodeAt(0) << 8), parseInt(high + low, 16)];
    BYTES[pair] = byte | IS_HEX;
    DIGITS[byte] = pair;
  }
}

export const isUuid = (value: unknown): value is string =>
  typeof value === 'string' && /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i.test(value);

/** The two bytes that four digits spell. It is negative if they are not all digits. */
function halfAt(at: number): number {
  const digits = view.getInt32(at, true);
  const high = BYTES[digits & 0xffff];
  const low = BYTES[digits >>> 16];
  return ((high & 0xff) << 8) | (low & 0xff) | ((high & low & IS_HEX) - IS_HEX);
}

/** Converts the characters in `bytes` from `at` on, and gives false if they are no UUID. */
function parse(at: number, words: Uint32Array, to: number): boolean {
  let wrong = (bytes[at + 8] ^ DASH) | (bytes[at + 13] ^ DASH) | (bytes[at + 18] ^ DASH) | (bytes[at + 23] ^ DASH);
  for (let word = 0; word < UUID_WORDS; word++) {
    const high = halfAt(at + HALVES[2 * word]);
    const low = halfAt(at + HALVES[2 * word + 1]);
    words[to + word] = (high << 16) | low;
    wrong |= (high | low) >> 31;
  }
  return wrong === 0;
}

/** Where each group of four digits starts. */
const HALVES = Uint8Array.of(0, 4, 9, 14, 19, 24, 28, 32);

/** Writes one UUID into the first words. Gives false if it is none. */
export function packUuid(value: unknown, words: Uint32Array): boolean {
  if (typeof value !== 'string' || value.length !== LENGTH) return false;
  for (let i = 0; i < LENGTH; i++) bytes[i] = Math.min(value.charCodeAt(i), 0xff);
  return parse(0, words, 0);
}

/**
 * Writes the strings from `first` to before `end` into `words`, from its start. Gives the first row that is no UUID, or
 * else -1. A block of rows is joined into one string, which Node converts to bytes in a single call.
 */
export function packUuids(strings: readonly unknown[], words: Uint32Array, first: number, end: number): number {
  for (let start = first; start < end; start += PACKED_BLOCK_ROWS) {
    const rows = Math.min(PACKED_BLOCK_ROWS, end - start);
    let isRight = encodeBlock(strings, start, rows);
    for (let i = 0; isRight && i < rows; i++) isRight = parse(i * LENGTH, words, (start - first + i) * UUID_WORDS);
    if (!isRight) return strings.findIndex((value, row) => row >= start && !isUuid(value));
  }
  return -1;
}

function encodeBlock(strings: readonly unknown[], start: number, rows: number): boolean {
  let joined = '';
  for (let i = 0; i < rows; i++) {
    const value = strings[start + i];
    if (typeof value !== 'string' || value.length !== LENGTH) return false;
    joined += value;
  }
  // A character that is not ASCII leaves bytes that are no digits, or does not fit.
  return encoder.encodeInto(joined, bytes).read === joined.length;
}

/** Reads all the rows of `words` into `strings`, in lower case. */
export function unpackUuids(words: Uint32Array, strings: unknown[]): void {
  const total = words.length / UUID_WORDS;
  for (let start = 0; start < total; start += UNPACKED_BLOCK_ROWS) {
    const rows = Math.min(UNPACKED_BLOCK_ROWS, total - start);
    for (let i = 0, at = 0; i < rows; i++, at += LENGTH) {
      bytes[at + 8] = bytes[at + 13] = bytes[at + 18] = bytes[at + 23] = DASH;
      for (let half = 0; half < HALVES.length; half++) {
        const bits = words[(start + i) * UUID_WORDS + (half >> 1)] >>> (half & 1 ? 0 : 16);
        view.setInt32(at + HALVES[half], DIGITS[(bits >> 8) & 0xff] | (DIGITS[bits & 0xff] << 16), true);
      }
    }
    const joined = bytes.toString('latin1', 0, rows * LENGTH);
    for (let i = 0; i < rows; i++) strings[start + i] = joined.slice(i * LENGTH, (i + 1) * LENGTH);
  }
}
