import fc from 'fast-check';
import { actor, array, struct, testTurn, text, u8 } from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { decoderOf, encode } from '../../src/schema/codec.js';
import { assembleColumn, splitColumn } from '../../src/schema/columns.js';
import { layoutOf } from '../../src/schema/layout.js';
import { typeSeedOf, uniform } from '../../src/schema/random.js';

const SEEDED = { seed: 1, numRuns: 500 };
const strings = fc.oneof(
  fc.string({ unit: 'binary-ascii', maxLength: 20 }),
  fc.string({ unit: 'binary', maxLength: 5 }),
  fc.string({ unit: fc.constantFrom('\0', 'a', '\x7f', '\x80', '\ufeff', '\ufffd', '😀'), maxLength: 5 }),
);
const wordsIn = (type, value) => [...splitColumn(type, [value], 'column').arrays[0]];
const failure = (code, message) => expect.objectContaining({ code, message: expect.stringContaining(message) });

test('a long column that repeats itself comes back whole, as do its rows as structs', () => {
  const Row = struct({ 'a "name"': text(20), n: u8 });
  fc.assert(
    fc.property(fc.array(strings, { minLength: 1, maxLength: 30 }), (some) => {
      const column = Array.from({ length: 600 }, (_, row) => some[row < 100 ? 0 : row % some.length]);
      expect(assembleColumn(text(20), splitColumn(text(20), column, 'column').arrays)).toEqual(column);
      const [decode, rows] = [decoderOf(Row), column.map((value, n) => ({ 'a "name"': value, n: n & 255 }))];
      expect(rows.map((row) => decode(encode(Row, row, 'row'), 0))).toEqual(rows);
    }),
    { ...SEEDED, numRuns: 15 },
  );
});

describe('the type', () => {
  test.each([0, 1025, 1.5, '8', undefined])('refuses a size of %s', (size) => {
    expect(() => text(size)).toThrow(failure('INVALID_SCHEMA', 'from 1 to 1024'));
  });

  test('is a key up to 256 bytes', () => {
    const keyed = (key) => actor('Keyed', { key, state: {}, messages: {} });
    expect(keyed(text(256)).contract.key.maxBytes).toBe(256);
    expect(() => keyed(text(257))).toThrow(failure('INVALID_SCHEMA', 'text of at most 256 bytes'));
  });

  test('is one leaf of words', () => {
    const { leaves, bytes } = layoutOf(struct({ n: u8, tags: array(text(5), 3) }));
    expect(leaves[1]).toMatchObject({ scalar: { storage: 'u32' }, encoded: { maxBytes: 5 }, count: 6, offset: 0 });
    expect(bytes).toBe(28);
  });
});

describe('the words', () => {
  test('hold each byte plus one, big-endian, and then zeros', () => {
    expect(wordsIn(text(9), 'abcd\0')).toEqual([0x62636465, 0x01000000, 0]);
    expect(wordsIn(text(9), 'abcdé')).toEqual([0x62636465, 0xc4aa0000, 0]);
    expect(wordsIn(text(3), '')).toEqual([0]);
  });

  test('sort by code point', () => {
    const order = (a, b) => Math.sign(a.map((each, i) => each - (b[i] ?? -1)).find(Boolean) ?? a.length - b.length);
    const points = (value) => [...value].map((character) => character.codePointAt(0));
    const property = fc.property(strings, strings, (a, b) => {
      expect(order(wordsIn(text(20), a), wordsIn(text(20), b))).toBe(order(points(a), points(b)));
    });
    fc.assert(property, SEEDED);
  });

  test('give back every string that fits, in a record and in a column, and refuse the rest', () => {
    const property = fc.property(strings, fc.integer({ min: 1, max: 21 }), (value, maxBytes) => {
      const shape = array(text(maxBytes), 2);
      const pair = ['', value];
      const record = () => decoderOf(shape)(encode(shape, pair, 'value'), 0);
      const column = () => assembleColumn(shape, splitColumn(shape, pair, 'column').arrays);
      for (const trip of [record, column]) {
        if (new TextEncoder().encode(value).length <= maxBytes) expect(trip()).toEqual(pair);
        else expect(trip).toThrow(failure('INVALID_ARGUMENT', `at most ${maxBytes} bytes`));
      }
    });
    fc.assert(property, SEEDED);
  });

  test('hold the longest text', () => {
    const column = ['x'.repeat(1024), '😀'.repeat(256)];
    expect(assembleColumn(text(1024), splitColumn(text(1024), column, 'column').arrays)).toEqual(column);
    expect(() => wordsIn(text(1024), '€'.repeat(1024))).toThrow(failure('INVALID_ARGUMENT', 'at most 1024 bytes'));
  });

  test.each(['\ud800', 'a\udc00b', '\ude00\ud83d', 7, null, ['a']])('refuse %j, and name its row', (value) => {
    expect(() => splitColumn(text(16), ['ok', value], 'keys')).toThrow(failure('INVALID_ARGUMENT', 'keys[1] is'));
  });

  test('are not accepted in place of strings', () => {
    const split = () => splitColumn(text(4), new Uint32Array(1), 'keys');
    expect(split).toThrow(failure('INVALID_ARGUMENT', 'an array of strings'));
  });
});

describe('a column of many rows', () => {
  const PIECES = ['a', 'plain ', '\0', '\x7f', 'é', 'Ж', '€', '\ufeff', '😀', '\ufffd'];
  const fitting = (maxBytes, pieces) =>
    fc
      .string({ unit: fc.constantFrom(...pieces), maxLength: maxBytes, size: 'max' })
      .map((value) => value.slice(0, new TextEncoder().encodeInto(value, new Uint8Array(maxBytes)).read));
  const wordsAlone = (type, value) => [...new Uint32Array(encode(type, value, 'value').buffer)];

  test.each([1, 3, 4, 13, 36, 255, 1024])(
    'of text(%i) has the words of each row alone, and gives them back',
    (size) => {
      const type = text(size);
      for (const pieces of [PIECES.slice(0, 4), PIECES.slice(0, 5), PIECES.slice(0, -1), PIECES]) {
        const some = fc.sample(fitting(size, pieces), { seed: 1, numRuns: 41 });
        const column = Array.from({ length: Math.ceil(20_000 / size) }, (_, row) => some[row % some.length]);
        const { arrays } = splitColumn(type, column, 'column');
        const expected = some.map((value) => wordsAlone(type, value));
        expect(arrays[0].join()).toBe(column.flatMap((_, row) => expected[row % some.length]).join());
        expect(assembleColumn(type, arrays)).toEqual(column);
      }
    },
  );

  test('keeps bytes that are not UTF-8 to their own row', () => {
    const [words] = splitColumn(text(4), ['a', '', 'bcd', 'é'], 'column').arrays;
    words[1] = 0x81818100;
    expect(assembleColumn(text(4), [words])).toEqual(['a', '\ufffd'.repeat(3), 'bcd', 'é']);
  });

  test('may be all empty', () => {
    const column = Array(20_000).fill('');
    expect(assembleColumn(text(8), splitColumn(text(8), column, 'column').arrays)).toEqual(column);
  });

  test.each([
    ['123456789'],
    ['1234567é'],
    ['€€€'],
    ['\ud83d', '\ude00'],
    ['a\ud83d', '', '\ude00b'],
    ['\udc00'],
    [7],
    [undefined],
    [Object('a')],
  ])('refuses %j wherever it is, and names its row', (...wrong) => {
    for (const other of ['plain', 'Жé'])
      for (const row of [0, 700, 1023, 1024, 2500 - wrong.length]) {
        const column = Array(2500)
          .fill(other)
          .toSpliced(row, wrong.length, ...wrong);
        expect(() => splitColumn(text(8), column, 'keys')).toThrow(failure('INVALID_ARGUMENT', `keys[${row}] is`));
      }
  });
});

describe('testTurn', () => {
  const User = actor('User', {
    key: text(12),
    state: { name: text(4), tags: array(text(2), 2) },
    messages: {},
    tables: { cities: array(text(8)) },
  });

  test('starts text empty, and takes it in keys, state and tables', () => {
    expect(testTurn(User)).toMatchObject({ key: '', state: { name: '', tags: ['', ''] } });
    const values = { key: 'ada', state: { name: 'Ada', tags: ['a', 'b'] }, tables: { cities: ['Zürich'] } };
    expect(testTurn(User, values)).toMatchObject(values);
  });

  test.each(['abcde', 'abcé', '\ud800', 1])('fails to store %j in text(4)', (value) => {
    const { state } = testTurn(User);
    expect(() => (state.name = value)).toThrow(failure('VALUE_OUT_OF_RANGE', 'text(4)'));
  });

  test('draws by the key', () => {
    const keys = ['', '\0', 'a', 'a\0', 'abcd', 'abcd\0', 'efghabcd', 'abcdefgh'];
    const draws = keys.map((key) => testTurn(User, { key }).random());
    expect(new Set(draws).size).toBe(keys.length);
    expect(draws[2]).toBe(uniform(typeSeedOf(0, 'User'), 'a', 0n));
  });
});
