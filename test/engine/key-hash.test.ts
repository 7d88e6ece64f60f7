import { expect, test, vi } from 'vitest';
import { hashOf, scale } from '../../src/engine/code/key-table.js';
import { EMPTY_WORD } from '../../src/engine/code/slot.js';
import { wordsOf } from '../../src/schema/text.js';

// With this, the hash runs as plain JavaScript.
vi.mock('../../src/compiler/intrinsics.js', async (importOriginal) => ({
  ...(await importOriginal()),
  unroll: (count, body) => Array.from({ length: count }, (_, index) => body(index)),
}));

const KEYS = 4096;
const digits = (n) => String(n).padStart(4, '0');

test.each([
  ['a number', 2, (n) => `${n}`],
  ['a number and much padding', 64, (n) => `${n}`],
  ['a long prefix', 9, (n) => 'x'.repeat(32) + digits(n)],
  ['two words that trade places', 4, (n) => digits(n & 63) + digits(n >> 6)],
  ['two pairs of words that trade places', 4, (n) => `${digits(n & 63)}----${digits(n >> 6)}----`],
])('text keys with %s spread over a table as random ones would', (_, length, keyOf) => {
  for (const salt of [0, 1, 0x8000_0000, 0x3c6e_f372]) {
    const hashes = Array.from({ length: KEYS }, (_, n) => {
      const words = wordsOf(keyOf(n));
      return hashOf(
        Array.from({ length }, (_, i) => words[i] ?? EMPTY_WORD),
        salt,
      );
    });
    expect(new Set(hashes).size).toBeGreaterThan(KEYS - 3);
    // Random keys have 1 - 1/e of the slots as their homes.
    expect(new Set(hashes.map((hash) => scale(hash, KEYS))).size / KEYS).toBeGreaterThan(0.61);
  }
});
