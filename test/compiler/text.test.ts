import { array, bool, f64, kernel, openDevice, struct, text, u32 } from 'gpu-actors';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { wordsOf } from '../../src/compiler/intrinsics.js';
import { definitionOf } from '../../src/device/kernel.js';
import { uniform } from '../../src/schema/random.js';
import { DEVICES } from '../support/devices.js';
import { deviceFor } from './language/harness.js';
import { seededRandom } from './math/samples.js';

const SHORT = ['', '\0', 'a', 'a\0', 'abc', 'abcd', 'abcde', 'é', '😀', '\u{10ffff}'];
const LONG = [...SHORT, 'abcdef', 'abcdefgh', 'abcdefgh\0', 'abcdeé', '😀😀😀'];
const PAIRS = { as: SHORT.flatMap((a) => LONG.map(() => a)), bs: SHORT.flatMap(() => LONG) };
const ROWS = PAIRS.as.length;
const NAMES = ['zero', 'one', '', 'thrée'];
const CAPTURED = 'abcdefgh';

const failure = (code, message = '') => expect.objectContaining({ code, message: expect.stringContaining(message) });
const longer = (a, b) => (a === '' ? b : a);

/** Each takes a text(5), a text(12) and the row. */
const PROGRAMS = {
  'compares texts of different sizes': [bool, (a, b) => a === b],
  'compares them the other way round': [bool, (a, b) => b !== a],
  'compares with literals that fill a word': [bool, (a, b) => a === 'abcd' || 'abcd' === b],
  'compares with captured and empty strings': [bool, (a, b) => b === CAPTURED || a === ''],
  'differs from what it cannot hold': [bool, (a) => a === CAPTURED || a === 'abcde\0' || a === '\ud83d' || a === 0],
  'compares with a choice of literals': [bool, (a, _, i) => a === NAMES[i % 4]],
  'looks in a captured array': [f64, (_, b) => LONG.indexOf(b)],
  'tests for truth': [f64, (a, b) => (a ? 1 : 0) + Number(!b) * 2 + Number(Boolean(a && b)) * 4],
  'has a typeof': [text(6), (a) => typeof a],
  'chooses among sizes and literals': [text(12), (a, b, i) => (i % 3 === 0 ? a : i % 3 === 1 ? b : NAMES[i % 4])],
  'falls back': [text(12), (a, b, i) => (i % 2 ? undefined : a) ?? (b || 'none')],
  'goes through helpers, objects and arrays': [text(13), (a, b, i) => [{ a }.a, longer(a, b)][i % 2]],
  switches: [
    f64,
    (a, b) => {
      switch (b) {
        case '':
          return 1;
        case '😀😀😀':
        case CAPTURED:
          return 2;
        case a:
          return 3;
        default:
          return 4;
      }
    },
  ],
  'is kept across iterations': [
    text(12),
    (a, b, i) => {
      let [first, second] = ['start', b];
      let kept = { name: a };
      for (let turn = 0; turn < i % 5; turn++) [first, second, kept] = [second, kept.name, { name: first }];
      return first;
    },
  ],
};

describe.each(DEVICES)('text on %s', (name) => {
  let device;
  beforeAll(async () => void (device = await openDevice(name)));
  afterAll(() => device.close());

  async function map(type, program) {
    using out = await device.allocate(type, ROWS);
    const params = { as: array(text(5)), bs: array(text(12)), out: array(type) };
    const mapper = kernel(params, (i, { as, bs, out }) => void (out[i] = program(as[i], bs[i], i)));
    await device.run(mapper, ROWS, { ...PAIRS, out });
    return Array.from(await out.read(), (value) => (type === bool ? value === 1 : value));
  }

  test.each(Object.entries(PROGRAMS))('%s', async (_, [type, program]) => {
    expect(await map(type, program)).toEqual(PAIRS.as.map((a, i) => program(a, PAIRS.bs[i], i)));
  });

  test('draws as on the host, whatever the size of its type', async () => {
    const program = (a, b, i) => uniform(7n, i % 2 ? a : b, 3n);
    expect(await map(f64, program)).toEqual(PAIRS.as.map((a, i) => program(a, PAIRS.bs[i], i)));
  });

  test('wordsOf gives as many words as the type has', async () => {
    const padded = PAIRS.bs.flatMap((b) => [...wordsOf(b), 0, 0, 0].slice(0, 3));
    expect(await map(array(u32, 3), (_, b) => [...wordsOf(b)])).toEqual(padded);
  });

  test.each([1, 3, 4, 5, 8, 11])('fits text(%i) if its bytes do', async (maxBytes) => {
    const narrow = kernel(
      { value: text(12), out: array(text(maxBytes)) },
      (i, { value, out }) => void (out[i] = value),
    );
    for (const value of LONG) {
      const out = ['?'];
      const fits = Buffer.byteLength(value) <= maxBytes;
      const code = await device.run(narrow, 1, { value, out }).catch((error) => error.code);
      expect([code, out]).toEqual(fits ? [undefined, [value]] : ['VALUE_OUT_OF_RANGE', ['?']]);
    }
  });

  test('is a value, which later writes leave alone', async () => {
    const swap = kernel({ pairs: array(array(text(7), 2)) }, (i, { pairs }) => {
      const first = pairs[i][0];
      pairs[i][0] = pairs[i][1];
      pairs[i][1] = first;
    });
    const pairs = ['a', 'bcdefgh', 'é', ''];
    await device.run(swap, 2, { pairs });
    expect(pairs).toEqual(['bcdefgh', 'a', '', 'é']);
  });

  test('is a field of parameters and of device arrays', async () => {
    const City = struct({ name: text(1024), size: u32 });
    const rename = kernel({ change: struct({ from: text(4), to: text(1024) }), cities: array(City) }, (i, args) => {
      if (args.cities[i].name === args.change.from) args.cities[i] = { name: args.change.to, size: 9 };
    });
    const to = 'ü'.repeat(512);
    using cities = await device.allocate(City, 3);
    await cities.write({ name: ['Bern', 'Berne'], size: Uint32Array.of(1, 2) }, 1);
    await device.run(rename, 3, { change: { from: 'Bern', to }, cities });
    expect(await cities.read()).toEqual({ name: ['', to, 'Berne'], size: Uint32Array.of(0, 9, 2) });
  });

  test('an array of strings that is passed twice is one array', async () => {
    const body = (i, { xs, ys }) => {
      xs[i] = 'new';
      ys[i] = ys[i] === 'new' ? 'same' : 'two';
    };
    const xs = ['old'];
    await device.run(kernel({ xs: array(text(4)), ys: array(text(4)) }, body), 1, { xs, ys: xs });
    expect(xs).toEqual(['same']);
    const mixed = kernel({ xs: array(text(3)), ys: array(text(4)) }, body);
    const empty = [''];
    await expect(device.run(mixed, 1, { xs: empty, ys: empty })).rejects.toEqual(failure('INVALID_ARGUMENT', 'a copy'));
  });

  test('refuses arrays that are not writable text of the right size', async () => {
    const fill = kernel({ xs: array(text(4)) }, (i, { xs }) => void (xs[i] = 'x'));
    using words = await device.allocate(u32, 1);
    using shorter = await device.allocate(text(3), 1);
    for (const xs of [words, shorter, Object.freeze(['']), new Uint32Array(1), 'x']) {
      await expect(device.run(fill, 1, { xs })).rejects.toEqual(failure('INVALID_ARGUMENT', 'args.xs'));
    }
  });
});

describe.each(DEVICES)('on %s, random text is measured, ordered and searched as in Node', (name) => {
  const device = deviceFor(name);
  // The first and the last of each size in UTF-8, and those that UTF-16 orders otherwise.
  const CHARACTERS = [...'aab\0\x7f\x80\u07ff\u0800\ud7ff\ue000\uf000\uffff\u{10000}😀\u{10ffff}'];
  const random = seededRandom(1);
  const below = (count) => Math.floor(random() * count);
  const draw = (most) => Array.from({ length: below(most + 1) }, () => CHARACTERS[below(1 + below(CHARACTERS.length))]);
  const pairs = Array.from({ length: name === 'cpu' ? 5000 : 100 }, () => {
    const [a, start] = [draw(8), below(3) * below(3)];
    const b = [...a.slice(start, start + below(5)), ...draw(below(2))];
    return [a.join(''), b.join('')];
  });
  const facts = (a, b) => [
    ...[a.length, b.length, a < b, a <= b, b < a, a >= '\ue000', '' < b, 'aa😀' > a, 'b' > 'a'],
    ...[a.startsWith(b), a.endsWith(b), a.includes(b), b.startsWith(a), b.endsWith(a)],
    ...[a.startsWith('aaaa'), a.endsWith(''), a.includes('ab'), 'baa\0aaa'.includes(b), 'ab'.endsWith('b')],
  ];
  const count = facts('', '').length;

  test.each(name === 'cpu' ? [false, true] : [false])('unchecked: %s', async (unchecked) => {
    const params = { as: array(text(32)), bs: array(text(21)), out: array(array(u32, count)) };
    const body = (i, { as, bs, out }) => void (out[i] = facts(as[i], bs[i]).map(Number));
    const args = { as: pairs.map(([a]) => a), bs: pairs.map(([, b]) => b), out: new Uint32Array(pairs.length * count) };
    await (await device()).run(kernel(params, body, { unchecked }), pairs.length, args);
    const got = (i) => args.out.subarray(i * count, (i + 1) * count).join();
    expect(pairs.filter(([a, b], i) => got(i) !== facts(a, b).map(Number).join())).toEqual([]);
  });
});

describe('what text cannot do is a compile error', () => {
  const ON_THE_HOST = 'Work this out on the host';
  test.each([
    ['storing a concatenation', ({ a, out }) => (out[0] = a + '!'), 'cannot build text at run time'],
    ['storing a template', ({ a, out }) => (out[0] = `${a}!`), 'cannot build text at run time'],
    ['another method', ({ a }) => a.indexOf('a'), ON_THE_HOST],
    ['a position', ({ a }) => a.startsWith('a', 1), 'takes no position'],
    ['searching for a number', ({ a, ns }) => a.includes(ns[0]), 'needs text, but gets a number'],
    ['searching for half a character', ({ a }) => a.endsWith('\ude00'), 'lone surrogate'],
    ['indexing', ({ a, ns }) => a[ns[0]], ON_THE_HOST],
    ['ordering it with a number', ({ a, ns }) => a < ns[0], ON_THE_HOST],
    ['a number from it', ({ a }) => Number(a), ON_THE_HOST],
    ['spreading', ({ a }) => [...a], 'gets text(8)'],
    ['naming a field', ({ a }) => ({ x: 1 })[a], 'declare the object outside'],
    ['storing it as a number', ({ a, ns }) => (ns[0] = a), 'u32 holds a number, but this is text(8)'],
    ['storing a number in it', ({ out }) => (out[0] = 1), 'text(4) holds a string, but this is a number'],
    ['a literal that is too long', ({ out }) => (out[0] = 'abcé'), 'can never fit text(4)'],
    ['a lone surrogate', ({ out }) => (out[0] = '\ud800'), 'lone surrogate'],
  ])('%s', (_, body, remedy) => {
    const refused = kernel({ a: text(8), out: array(text(4)), ns: array(u32) }, (_, args) => body(args));
    expect(() => definitionOf(refused).routine()).toThrow(failure('COMPILE_ERROR', remedy));
  });
});
