import { expect, test } from 'vitest';
import { actor, array, bool, dense, f32, f64, i8, struct, u8 } from 'gpu-actors';
import { typeSeedOf, uniform } from '../../../src/schema/random.js';
import { ReferenceSilo } from './engine.js';

const Till = actor('Till', {
  key: dense(4),
  state: { total: u8, born: f64, log: array(u8, 2) },
  messages: {
    add: { args: { amount: u8, slot: i8 }, returns: u8 },
    look: { returns: struct({ total: u8, born: f64, log: array(u8, 2) }), readonly: true },
    draw: { args: { fail: bool }, returns: f64 },
    preview: { returns: f64, readonly: true },
    half: { returns: u8 },
    close: {},
  },
});
const handlers = {
  add({ state }, { amount, slot }) {
    state.log[0]++;
    state.log[slot] += 1;
    if (amount === 13) throw new Error('unlucky');
    return (state.total += amount);
  },
  look: ({ state }) => state,
  draw({ random }, { fail }) {
    const drawn = random();
    if (!fail) return drawn;
  },
  preview: ({ random }) => random(),
  half: ({ state }) => ++state.total / 2,
  close: ({ remove }) => remove(),
};
function init({ state, now }) {
  state.total = 10;
  state.born = now;
}
const open = (seed = 0) => new ReferenceSilo({ seed }).add(Till, handlers, { init });
const look = (silo, now = 0) => silo.call(Till, 1, 'look', {}, now).value;

test('an actor exists from its first committed turn until it removes itself', () => {
  const silo = open();
  expect(look(silo, 1)).toEqual({ total: 10, born: 1, log: Uint8Array.of(0, 0) });
  silo.call(Till, 1, 'add', { amount: 13, slot: 1 }, 2);
  silo.call(Till, 1, 'add', { amount: 5, slot: 1 }, 3);
  expect(look(silo, 4)).toEqual({ total: 15, born: 3, log: Uint8Array.of(1, 1) });
  expect(silo.call(Till, 1, 'close')).toEqual({ value: undefined });
  expect(look(silo, 5)).toEqual({ total: 10, born: 5, log: Uint8Array.of(0, 0) });
});

test('rows run in order, and one that fails changes nothing and fails alone', () => {
  const silo = open();
  const args = { amount: Uint8Array.of(1, 13, 2, 255, 3, 4), slot: Int8Array.of(1, 1, 1, 1, 2, 1) };
  expect(silo.many(Till, Uint32Array.of(1, 1, 2, 1, 1, 1), 'add', args)).toStrictEqual({
    values: Uint8Array.of(11, 0, 12, 0, 0, 15),
    failedSends: 0,
    errors: [
      { index: 1, code: 'HANDLER_THREW', reason: 'unlucky' },
      { index: 3, code: 'VALUE_OUT_OF_RANGE' },
      { index: 4, code: 'INDEX_OUT_OF_RANGE' },
    ],
  });
  expect(look(silo)).toMatchObject({ total: 15, log: Uint8Array.of(2, 2) });
});

test('a reply that does not fit undoes its turn', () => {
  const silo = open();
  expect(silo.call(Till, 1, 'half')).toEqual({ error: { code: 'VALUE_OUT_OF_RANGE' } });
  expect(look(silo).total).toBe(10);
});

test('a key or an argument that does not fit stops the whole call', () => {
  const silo = open();
  const refused = { error: { code: 'INVALID_ARGUMENT' } };
  expect(silo.many(Till, [1, 4], 'add', { amount: 1, slot: 0 })).toEqual(refused);
  expect(silo.call(Till, 1, 'add', { amount: 256, slot: 0 })).toEqual(refused);
  expect(look(silo).total).toBe(10);
});

test('draws count only in committed turns of messages that are not readonly', () => {
  const silo = open(9);
  const draw = (number) => ({ value: uniform(typeSeedOf(9, 'Till'), 1, number) });
  expect(silo.call(Till, 1, 'draw', { fail: false })).toEqual(draw(0n));
  expect(silo.call(Till, 1, 'draw', { fail: true })).toEqual({ error: { code: 'UNDEFINED_VALUE' } });
  expect(silo.call(Till, 1, 'preview')).toEqual(draw(1n));
  expect(silo.call(Till, 1, 'draw', { fail: false })).toEqual(draw(1n));
  expect(silo.call(Till, 1, 'draw', { fail: false })).toEqual(draw(2n));
});

test('structs and arrays round, copy, and travel as values or as flat columns', () => {
  const Pair = array(struct({ x: f32, on: bool }), 2);
  const Swap = actor('Swap', {
    key: u8,
    state: { pair: Pair },
    messages: { swap: { args: { pair: Pair }, returns: Pair } },
  });
  const silo = new ReferenceSilo().add(Swap, {
    swap({ state }, { pair }) {
      const before = state.pair.at(-2);
      state.pair.set([pair[1]]);
      before.x = 99;
      const first = state.pair.at(-2);
      state.pair[1] = { ...pair[0], x: pair[0].x + first.x };
      return state.pair;
    },
  });
  const pair = [
    { x: 1, on: true },
    { x: 0.1, on: false },
  ];
  const [tenth, sum] = [Math.fround(0.1), Math.fround(1 + Math.fround(0.1))];
  expect(silo.call(Swap, 0, 'swap', { pair }).value).toEqual([
    { x: tenth, on: false },
    { x: sum, on: true },
  ]);
  expect(silo.many(Swap, [0, 1], 'swap', { pair }).values.x).toEqual(Float32Array.of(tenth, sum, tenth, sum));
  const column = { x: Float32Array.of(1, 2, 3, 4), on: Uint8Array.of(1, 0, 0, 1) };
  expect(silo.many(Swap, [0, 1], 'swap', { pair: column }).values).toEqual({
    x: Float32Array.of(2, 3, 4, 7),
    on: Uint8Array.of(0, 1, 1, 0),
  });
});
