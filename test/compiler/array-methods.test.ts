// The methods of arrays in state and in parameters. The random programs cover local arrays.

import { actor, array, f32, f64, groupKernel, i64, kernel, struct, testTurn, text, u32 } from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { DEVICES } from '../support/devices.js';
import { start } from '../support/silo.js';
import { usualCases } from '../support/sizes.js';
import { deviceFor, expectAgreement, rejection } from './language/harness.js';
import { breadthFirstSearch, objectsStayInOrder } from './language/temporaries.js';
import { seededRandom } from './math/samples.js';

const device = deviceFor('cpu');

const FEES = new Map(Array.from({ length: 12 }, (_, i) => [`plan-${'é'.repeat(i)}`, i]));
const LIMITS = { free: 1, pro: 5, '': 7 };
const NAMES = [...FEES.keys(), 'free', 'pro', '', 'plan', 'plan-e', '😀', '\uffff'];

const Order = struct({ price: u32, owner: text(28), fills: array(i64, 2) });
const Book = actor('Book', {
  key: u32,
  state: { orders: array(Order, 20), prices: array(u32, 40), names: array(text(28), 3) },
  messages: {
    place: { args: { price: u32, owner: text(28) }, returns: array(f64, 4) },
    read: { returns: struct({ orders: array(Order, 20), names: array(text(28), 3) }) },
    limit: { args: { owner: text(28) }, returns: u32 },
  },
});
const books = Book.implement({
  place({ state }, { price, owner }) {
    state.orders[0] = { price, owner, fills: [BigInt(price), -1n] };
    state.orders.sort((a, b) => a.price - b.price);
    const own = state.orders.filter((order) => order.owner === owner);
    for (const order of own) order.fills[1]--;
    state.prices.copyWithin(1, 0)[0] = price;
    state.names[0] = owner;
    state.names.sort();
    if (price === 3) throw new Error('All of that is undone');
    const median = [...state.prices].sort((a, b) => a - b)[30];
    const half = Math.max(...state.prices.map((each) => each / 2).slice(own.length));
    return [median, half, FEES.get(owner) ?? -1, own.findLast((order) => order.price < 5)?.price ?? -1];
  },
  read: ({ state }) => state,
  limit: (_, { owner }) => LIMITS[owner] ?? Number(owner in LIMITS),
});

test.each(usualCases(DEVICES, (name) => name === 'cpu'))(
  'on %s, a handler does what it does with testTurn',
  async (name) => {
    const silo = await start({ actors: [books], device: name });
    const [book, random] = [silo.get(Book, 1), seededRandom(2)];
    let { state } = testTurn(Book);
    for (let i = 0; i < (name === 'cpu' ? 60 : 8); i++) {
      const args = { price: i % 9, owner: NAMES[Math.floor(random() * NAMES.length)] };
      const turn = testTurn(Book, { state });
      if (args.price === 3) {
        expect(await rejection(book.place(args))).toMatchObject({ code: 'HANDLER_THREW' });
        continue;
      }
      expect([...(await book.place(args))]).toEqual(books.handlers.place(turn, args));
      expect(await book.limit({ owner: args.owner })).toBe(books.handlers.limit(turn, args));
      ({ state } = turn);
    }
    const { orders, names } = await book.read();
    expect([orders.map((order) => ({ ...order, fills: [...order.fills] })), names]).toEqual([
      state.orders,
      state.names,
    ]);
    expect(await rejection(book.limit({ owner: 'constructor' }))).toMatchObject({
      code: 'INDEX_OUT_OF_RANGE',
      message: expect.stringContaining('all objects inherit'),
    });
  },
);

describe('in a kernel, an array of numbers is a typed array', () => {
  const body = (_, { xs, ids, out }) => {
    ids.sort((a, b) => (a % 7) - (b % 7));
    xs.sort();
    out.set(xs.slice(-3).map((x) => x / 3));
  };
  const sorter = kernel({ xs: array(f32), ids: array(u32), out: array(f64) }, body);
  const VALUES = [NaN, -0, 0, 10, 9, -Infinity, 0.1, -1];

  test.each([0, 1, 16, 17, 33, 100, 3001])('of %i elements', async (length) => {
    const make = (random = seededRandom(length)) => ({
      xs: Float32Array.from({ length }, () => VALUES[Math.floor(random() * 16)] ?? random()),
      ids: Uint32Array.from({ length }, () => random() * 1e6),
      out: new Float64Array(3),
    });
    const [got, expected] = [make(), make()];
    await (await device()).run(sorter, 1, got);
    body(0, expected);
    expect(got).toEqual(expected);
  });
});

test('temporary arrays agree with Node in unchecked code, and in a phase, whose loops are unrolled', async () => {
  await expectAgreement(await device(), { breadthFirstSearch, objectsStayInOrder }, { unchecked: true });
  const f = (lane) => {
    const [small, kept] = [new Int32Array([lane, 3, 1]).sort(), []];
    for (let i = 0; i < 3; i++) if (small[i] !== 2) kept.push({ value: small[i] });
    return kept.reduce((total, { value }) => 10 * total + value, small.filter((x) => x > 1).length);
  };
  const phased = groupKernel({ out: array(f64) }, (group, { out }) => group.each((lane) => (out[lane] = f(lane))), {
    groupSize: 5,
  });
  const out = new Float64Array(5);
  await (await device()).run(phased, 1, { out });
  expect(out).toEqual(out.map((_, lane) => f(lane)));
});

describe('fails just past what it can answer', () => {
  const TOO_LONG = ['INDEX_OUT_OF_RANGE', 'up to 256, which is the most that this temporary array can hold'];
  const NO_ORDER = ['VALUE_OUT_OF_RANGE', 'defines no order'];
  const withArray = (use) => new Function('x', `const xs = [1, 2]; ${use}; return xs.length;`);
  /** Each gives Node's answer for 0, and fails for 1. */
  const CASES = [
    [TOO_LONG, withArray('for (let i = 0; i < 254 + x; i++) xs.push(i)')],
    [TOO_LONG, (x) => new Uint8Array(256 + x).length],
    [TOO_LONG, (x) => Array.from({ length: x / 2 }).length],
    [['INDEX_OUT_OF_RANGE', 'would leave holes'], withArray('xs.length = 2 + x')],
    [['INDEX_OUT_OF_RANGE', 'but the length is'], withArray('xs.forEach(() => x && xs.pop())')],
    [NO_ORDER, (x) => [3, x ? NaN : 2, 1].sort((a, b) => a - b)[0]],
    [NO_ORDER, (x) => [{ k: x }, { k: 1 }].sort((a, b) => (a.k > b.k ? 1 : -1))[0].k],
    [NO_ORDER, (x) => [1, 1 + x, 1].sort((a, b) => (a > b ? 1 : 0))[0]],
  ];
  const probe = kernel({ which: u32, xs: array(f64) }, (_, { which, xs }) => (xs[0] = CASES[which][1](xs[0])));

  test.each(CASES.map(([[code, problem], f], which) => [code, problem, which, f]))(
    '%s: %s',
    async (code, problem, which, f) => {
      const xs = Float64Array.of(0);
      await (await device()).run(probe, 1, { which, xs });
      expect(xs[0]).toBe(f(0));
      const error = await rejection((await device()).run(probe, 1, { which, xs: Float64Array.of(1) }));
      expect(error).toMatchObject({ code, message: expect.stringContaining(problem) });
    },
  );
});
