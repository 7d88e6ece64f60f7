import { expect, test } from 'vitest';
import { decodeParts, encodeParts } from '../../src/base/codec-parts.js';
import { decodeValue } from '../../src/base/codec.js';

const numbered = (length) => new Uint32Array(length).map((_, i) => Math.imul(i + length, 0x9e3779b1));

/** Arrays of each kind of view, small and large, after text that sets their alignment. */
function valueOf(padding, length) {
  const words = numbered(length);
  const bytes = Buffer.from(numbered(length + 1).buffer).subarray(1);
  const map = new Map([[1n, new BigUint64Array(numbered(2 * length).buffer)]]);
  return { text: 'x'.repeat(padding), words, again: words, bytes, wide: '✓', map, view: new DataView(bytes.buffer, 3) };
}

const bytesIn = (view) => Buffer.from(view.buffer, view.byteOffset, view.byteLength);
const summaryOf = ({ text, wide, words, again, bytes, map, view }) => [
  [text, wide, again === words],
  [words, bytes, map.get(1n), view].map((each) => [each.constructor.name, bytesIn(each).toString('base64')]),
];

function cut(bytes, size) {
  return Array.from({ length: Math.ceil(bytes.length / size) }, (_, i) => bytes.subarray(i * size, (i + 1) * size));
}

test.each([1, 4095, 4096, 20_000, 250_000])('parts with arrays of %i words are the plain encoding', (length) => {
  for (let padding = 0; padding < (length > 100_000 ? 1 : 8); padding++) {
    const value = valueOf(padding, length);
    const whole = Buffer.concat(encodeParts(value));
    expect(summaryOf(decodeValue(whole))).toEqual(summaryOf(value));
    const decoded = decodeParts(cut(whole, 7 + length));
    // A later value must not write over it.
    decodeParts(cut(Buffer.concat(encodeParts(new Uint8Array(500_000))), 100_000));
    expect(summaryOf(decoded)).toEqual(summaryOf(value));
  }
});

test('a large array is not copied, and no part is empty', () => {
  const words = numbered(5000);
  expect(encodeParts(words).map(({ buffer }) => buffer === words.buffer)).toEqual([false, true]);
});
