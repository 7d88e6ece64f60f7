import { inspect } from 'node:util';
import { expect, test, vi } from 'vitest';
import {
  actor,
  array,
  bool,
  dense,
  f32,
  f64,
  i16,
  i32,
  i64,
  i8,
  struct,
  testTurn,
  u16,
  u32,
  u64,
  u8,
} from 'gpu-actors';
import { typeSeedOf, uniform } from '../../src/schema/random.js';

const Book = actor('Book', {
  key: u64,
  state: { n: u8, open: bool, xs: array(u8, 3), orders: array(struct({ price: f32, fills: array(i64, 1) }), 2) },
  messages: { tick: { args: { by: u8 } } },
  timers: ['idle', 'close'],
  tables: { weights: array(f32), bias: array(u8, 2) },
  events: { high: { n: u8 }, low: {} },
});
const NO_ORDER = { price: 0, fills: [0n] };
const ZEROS = { n: 0, open: false, xs: [0, 0, 0], orders: [NO_ORDER, NO_ORDER] };

const failure = (code, text = '') => expect.objectContaining({ code, message: expect.stringContaining(text) });
const cellOf = (type) =>
  testTurn(actor('Cell', { key: u32, state: { one: type, many: array(type, 1) }, messages: {} })).state;

test('it starts as zeros, and compares and prints as plain data', () => {
  const { key, now, state, tables } = testTurn(Book);
  expect({ key, now, state, tables }).toStrictEqual({
    key: 0n,
    now: 0,
    state: ZEROS,
    tables: { weights: [], bias: [0, 0] },
  });
  expect(state).not.toEqual({ ...ZEROS, xs: [0, 0, 1] });
  expect(() => expect(state.xs).toEqual([0, 0, 0, 4])).toThrow(/deeply equal/);
  expect(inspect(state.xs)).toContain('[ 0, 0, 0 ]');
});

test('given values are copied in, and the rest are zero', () => {
  const xs = Uint8Array.of(1, 2);
  const { state, tables } = testTurn(Book, { state: { xs, orders: [{ price: 0.1 }] }, tables: { weights: [0.1] } });
  state.xs[0] = 9;
  expect(xs[0]).toBe(1);
  expect(state).toEqual({ ...ZEROS, xs: [9, 2, 0], orders: [{ price: Math.fround(0.1), fills: [0n] }, NO_ORDER] });
  expect(tables.weights).toEqual([Math.fround(0.1)]);
  expect(testTurn(Book, { state }).state).toEqual(state);
});

test.each([
  [{ stat: {} }, 'INVALID_SCHEMA', "unknown field 'stat'"],
  [{ emit: { hihg() {} } }, 'INVALID_SCHEMA', "unknown field 'hihg'"],
  [{ state: { orders: [{ prize: 1 }] } }, 'INVALID_ARGUMENT', "state.orders[0] has no field 'prize'"],
  [{ state: { xs: [1, 2, 3, 4] } }, 'VALUE_OUT_OF_RANGE', 'state.xs: [ 1, 2, 3, 4 ] is not array(u8, 3)'],
  [{ state: 1 }, 'VALUE_OUT_OF_RANGE', 'state: 1 is not struct'],
  [{ tables: { weights: {} } }, 'VALUE_OUT_OF_RANGE', 'tables.weights'],
  [{ timers: { idel: 1 } }, 'INVALID_SCHEMA', "unknown field 'idel'"],
  [{ timers: { idle: 1n } }, 'VALUE_OUT_OF_RANGE', 'timers.idle'],
  [{ key: 1 }, 'VALUE_OUT_OF_RANGE', 'key: 1 is not u64'],
])('refuses the values %o', (values, code, text) => {
  expect(() => testTurn(Book, values)).toThrow(failure(code, text));
});

test.each([
  [i8, [-128, 127], [-129, 128, 0.5, NaN, 1n, true]],
  [u8, [0, 255], [-1, 256]],
  [i16, [-32768, 32767], [-32769, 32768]],
  [u16, [0, 65535], [-1, 65536]],
  [i32, [-(2 ** 31), 2 ** 31 - 1], [-(2 ** 31) - 1, 2 ** 31, Infinity]],
  [u32, [0, 2 ** 32 - 1], [-1, 2 ** 32]],
  [dense(5), [0, 4], [-1, 5]],
  [i64, [-(2n ** 63n), 2n ** 63n - 1n], [-(2n ** 63n) - 1n, 2n ** 63n, 1]],
  [u64, [0n, 2n ** 64n - 1n], [-1n, 2n ** 64n]],
  [bool, [true, false], [1, 0, null]],
  [f32, [NaN, -0, Infinity, 0.5], ['1', 1n]],
  [f64, [0.1, -0, 1e300], [true]],
])('%o holds only what fits', (type, fitting, others) => {
  const cell = cellOf(type);
  for (const value of fitting) {
    cell.one = cell.many[0] = value;
    expect(cell).toEqual({ one: value, many: [value] });
  }
  for (const value of others) {
    expect(() => (cell.one = value)).toThrow(failure('VALUE_OUT_OF_RANGE', 'state.one'));
    expect(() => cell.many.fill(value)).toThrow(failure('VALUE_OUT_OF_RANGE', 'state.many[0]'));
  }
  expect(() => (cell.one = undefined)).toThrow(failure('UNDEFINED_VALUE'));
  expect(cell.one).toBe(fitting.at(-1));
});

test('f32 rounds, and an integer has no negative zero', () => {
  expect(Object.assign(cellOf(f32), { one: 0.1, many: [1e39] })).toEqual({ one: Math.fround(0.1), many: [Infinity] });
  expect(Object.assign(cellOf(i32), { one: -0, many: [-0] })).toEqual({ one: 0, many: [0] });
});

test.each([-1, 3, 0.5, NaN, Infinity])('the index %d fails', (index) => {
  const { xs } = testTurn(Book).state;
  expect(() => xs[index]).toThrow(failure('INDEX_OUT_OF_RANGE', `state.xs[${index}]: `));
  expect(() => (xs[index] = 1)).toThrow(failure('INDEX_OUT_OF_RANGE'));
});

test('reading gives a reference, which keeps the old value when its place is assigned', () => {
  const { state } = testTurn(Book);
  state.orders[0] = { price: 1, fills: [1n] };
  const [first] = state.orders;
  first.fills[0]++;
  state.orders[0] = { ...state.orders[1] };
  state.orders[1] = { ...first, fills: [...first.fills] };
  first.price = 9;
  expect(state.orders).toEqual([
    { price: 0, fills: [0n] },
    { price: 1, fills: [2n] },
  ]);
  expect(() => state.orders[1].fills[1]).toThrow(failure('INDEX_OUT_OF_RANGE'));
});

test('an assignment that fails writes nothing, and the layout is fixed', () => {
  const { state } = testTurn(Book);
  expect(() => (state.orders[0] = { price: 1 })).toThrow(failure('UNDEFINED_VALUE', 'state.orders[0].fills'));
  expect(() => (state.xs = [1, 2])).toThrow(failure('VALUE_OUT_OF_RANGE'));
  expect(() => state.xs.set([1, 256])).toThrow(failure('VALUE_OUT_OF_RANGE', 'state.xs[1]'));
  expect(() => state.xs.set([1, 2], 2)).toThrow(failure('INDEX_OUT_OF_RANGE'));
  expect(() => state.xs.set([1], -1)).toThrow(failure('INDEX_OUT_OF_RANGE'));
  expect(() => state.xs.push(1)).toThrow(failure('INDEX_OUT_OF_RANGE'));
  expect(() => state.xs.pop()).toThrow(failure('INVALID_ARGUMENT'));
  expect(() => state.xs.splice(0, 2, 9)).toThrow(failure('INVALID_ARGUMENT', 'fixed length'));
  expect(() => (state.xs.length = 0)).toThrow(failure('INVALID_ARGUMENT'));
  expect(() => (state.m = 1)).toThrow(failure('INVALID_ARGUMENT', "no field 'm'"));
  expect(state).toEqual(ZEROS);
});

test('arrays answer as typed arrays do', () => {
  const use = (xs) => {
    const seen = [];
    xs.fill(7, 1).set([5], 2.5);
    xs.set(xs);
    xs.forEach((x, index) => seen.push(x + index));
    const big = (x) => x > 4;
    const found = [xs.includes(5), xs.indexOf(7), xs.some(big), xs.every(big), xs.findIndex(big)];
    return [...xs, xs.length, xs.at(-1), xs.at(1.5), seen, found, xs.reduce((sum, x) => sum + x, 0)];
  };
  const { xs } = testTurn(Book).state;
  expect(use(xs)).toEqual(use(new Uint8Array(3)));
  for (const index of [3, -4])
    expect(() => xs.at(index)).toThrow(failure('INDEX_OUT_OF_RANGE', `xs[${index}]: the length is 3`));
});

test('tables cannot be written', () => {
  const { tables } = testTurn(Book);
  expect(() => tables.bias.fill(1)).toThrow(failure('INVALID_ARGUMENT', 'tables.bias is read-only'));
  expect(() => (tables.weights = [])).toThrow(failure('INVALID_ARGUMENT', 'tables is read-only'));
});

test('timers round, check and clear as on the device', () => {
  const { idle, close } = testTurn(Book, { timers: { idle: 4.5 } }).timers;
  expect([idle.atMs, close.atMs]).toEqual([5, Infinity]);
  const kept = [-0.5, -Infinity, 2 ** 53 - 1, 2 ** 53, 7].map((atMs) => (close.set(atMs), close.atMs));
  expect(kept).toEqual([0, Number.MIN_SAFE_INTEGER, 2 ** 53 - 1, Infinity, 7]);
  for (const atMs of [NaN, 1n]) expect(() => close.set(atMs)).toThrow(failure('VALUE_OUT_OF_RANGE', 'timers.close'));
  expect(() => close.set()).toThrow(failure('UNDEFINED_VALUE', 'timers.close'));
  expect(() => (close.atMs = 1)).toThrow(TypeError);
  idle.clear();
  expect([idle.atMs, close.atMs]).toEqual([Infinity, 7]);
});

test('one turn can be the values of the next', () => {
  const first = testTurn(Book, { timers: { close: 3 } });
  const next = testTurn(Book, { ...first, now: 3 });
  first.timers.close.clear();
  expect([next.timers.idle.atMs, next.timers.close.atMs]).toEqual([Infinity, 3]);
});

test('random draws as in a silo with seed 0', () => {
  const { random } = testTurn(Book, { key: 7n });
  expect([random(), random()]).toEqual([0n, 1n].map((draws) => uniform(typeSeedOf(0, 'Book'), 7n, draws)));
});

test('effects go to the spies that are given, and otherwise nowhere', () => {
  const { handlers } = Book.implement({
    tick({ key, state, now, send, emit, remove }, { by }) {
      send(Book, key + 1n).tick({ by });
      emit.high({ n: by });
      emit.low({});
      remove();
      state.n = now + by;
    },
    idle() {},
    close() {},
  });
  const [tick, high, remove] = [vi.fn(), vi.fn(), vi.fn()];
  const send = vi.fn(() => ({ tick }));
  const turns = [testTurn(Book), testTurn(Book, { now: 5, send, emit: { high }, remove })];
  for (const turn of turns) handlers.tick(turn, { by: 2 });
  expect(turns.map((turn) => turn.state.n)).toEqual([2, 7]);
  expect([send, tick, high, remove].map((spy) => spy.mock.calls)).toEqual([
    [[Book, 1n]],
    [[{ by: 2 }]],
    [[{ n: 2 }]],
    [[]],
  ]);
});
