// Text is stored as 32-bit words. They hold its UTF-8 bytes, each plus one, big-endian and padded with zeros. So zeroed
// memory is '', '\0' survives, equal texts have equal words, and the order of the words is that of the code points.

import type { TextShape } from './shape.js';

export const MAX_TEXT_BYTES = 1024;

export const textWords = ({ maxBytes }: TextShape): number => Math.ceil(maxBytes / 4);

const ONES = 0x01010101;
const HIGH_BITS = 0x80808080;
/** The most words that are decoded by joining strings. Past 12 characters V8 makes ropes, which are slow to use. */
const JOINED_WORDS = 3;

/** Room for the UTF-8 of any text, since a UTF-16 unit takes at most three bytes. */
const scratch = Buffer.alloc(3 * MAX_TEXT_BYTES);

/** Whether a string has no lone surrogate. Node 20 has this method, though it is of a later standard than the types. */
export const isWellFormed = (value: string): boolean => (value as string & { isWellFormed(): boolean }).isWellFormed();

/** The length in UTF-8. A string with a lone surrogate has none, and fits no text. */
export const utf8Length = (value: string): number => (isWellFormed(value) ? Buffer.byteLength(value) : Infinity);

/** Writes a string into zeroed words from `start` on. Returns false if it is no string or does not fit. */
export function packText(value: unknown, maxBytes: number, words: Uint32Array, start: number): boolean {
  if (typeof value !== 'string' || value.length > maxBytes) return false;
  const { length } = value;
  let word = 0;
  for (let i = 0; i < length; i++) {
    const unit = value.charCodeAt(i);
    if (unit > 0x7f) return packUtf8(value, maxBytes, words, start);
    word = (word << 8) | (unit + 1);
    if ((i & 3) === 3) words[start + (i >> 2)] = word;
  }
  if ((length & 3) !== 0) words[start + (length >> 2)] = word << (32 - 8 * (length & 3));
  return true;
}

function packUtf8(value: string, maxBytes: number, words: Uint32Array, start: number): boolean {
  const length = scratch.write(value);
  if (length > maxBytes || !isWellFormed(value)) return false;
  for (let i = 0; i < length; i++) words[start + (i >> 2)] |= (scratch[i] + 1) << (24 - 8 * (i & 3));
  return true;
}

/** Short texts that were decoded lately, by a hash of their words. Names and labels repeat, and making a string costs more than finding it. */
const RECENT_BITS = 14;
const recentWords = new Int32Array(JOINED_WORDS << RECENT_BITS);
const recentTexts = new Array<string>(1 << RECENT_BITS).fill('');

/** Whether the text in `count` words from `start` on is short enough to be remembered. */
export const isShort = (words: Uint32Array, start: number, count: number): boolean =>
  count <= JOINED_WORDS || words[start + JOINED_WORDS] === 0;

/** The string in `count` words from `start` on. */
export function unpackText(words: Uint32Array, start: number, count: number): string {
  if (!isShort(words, start, count)) return unpackUtf8(words, start, count);
  const first = words[start] | 0;
  const second = count > 1 ? words[start + 1] | 0 : 0;
  const third = count > 2 ? words[start + 2] | 0 : 0;
  const hash = Math.imul(
    Math.imul(first ^ Math.imul(second, 0x85ebca6b), 0xc2b2ae35) ^ third ^ (third >>> 15),
    0x9e3779b1,
  );
  const place = hash >>> (32 - RECENT_BITS);
  const at = 3 * place;
  if (recentWords[at] === first && recentWords[at + 1] === second && recentWords[at + 2] === third)
    return recentTexts[place];
  recentWords[at] = first;
  recentWords[at + 1] = second;
  recentWords[at + 2] = third;
  return (recentTexts[place] = joinWords(words, start, Math.min(count, JOINED_WORDS)));
}

function joinWords(words: Uint32Array, start: number, count: number): string {
  let value = '';
  for (let i = start; i < start + count && words[i] !== 0; i++) {
    const padding = paddingOf(words[i]);
    const bytes = ((words[i] >>> (8 * padding)) - (ONES >>> (8 * padding))) | 0;
    if ((bytes & HIGH_BITS) !== 0) return unpackUtf8(words, start, count);
    value += asciiOf(bytes, 4 - padding);
  }
  return value;
}

/** How many of a word's bytes are padding, given that some are not. */
export const paddingOf = (word: number): number => (31 - Math.clz32(word & -word)) >> 3;

function asciiOf(bytes: number, length: number): string {
  if (length === 4) return String.fromCharCode(bytes >> 24, (bytes >> 16) & 0xff, (bytes >> 8) & 0xff, bytes & 0xff);
  if (length === 3) return String.fromCharCode(bytes >> 16, (bytes >> 8) & 0xff, bytes & 0xff);
  return length === 2 ? String.fromCharCode(bytes >> 8, bytes & 0xff) : String.fromCharCode(bytes);
}

function unpackUtf8(words: Uint32Array, start: number, count: number): string {
  let length = 0;
  for (; length < 4 * count; length++) {
    const stored = (words[start + (length >> 2)] >>> (24 - 8 * (length & 3))) & 0xff;
    if (stored === 0) break;
    scratch[length] = stored - 1;
  }
  return scratch.toString('utf8', 0, length);
}

/** The words of a text that fits some type. In device code, zeros follow them, up to the size of the value's type. */
export function wordsOf(value: string): number[] {
  const words = new Uint32Array(Math.ceil(Buffer.byteLength(value) / 4));
  packText(value, MAX_TEXT_BYTES, words, 0);
  return Array.from(words);
}
