// A durable silo that is crashed and reopened, on any device and with any placement, against one that never stops.

import fc from 'fast-check';
import { expect, test } from 'vitest';
import { actor, array, dense, f64, i16, struct, text, u16, u32, u64, u8 } from 'gpu-actors';
import { DEVICES } from '../../support/devices.js';
import { bulkOutcomeOf, outcomeOf, start, TINY } from '../../support/silo.js';
import { usualCases } from '../../support/sizes.js';
import { RESTLESS, testClock, TestStore } from './fixtures.js';

const [POKE, FAIL, REMOVE, RELAY] = [0, 1, 2, 3];

function typeOf(name, key, cells) {
  const Type = actor(name, {
    key,
    state: { small: u8, sum: f64, cells: array(struct({ wide: u32, narrow: u8 }), cells), middle: u16 },
    tables: { weights: array(struct({ low: u8, high: f64 })) },
    messages: {
      act: { args: { kind: u8, value: u32, other: key }, returns: f64 },
      peek: { readonly: true, returns: f64 },
    },
  });
  const handlers = {
    act({ state, tables, random, remove, send }, { kind, value, other }) {
      const cell = state.cells[value % cells];
      cell.wide = (cell.wide + value) >>> 0;
      if (value % 3 === 0) state.cells[(value >>> 3) % cells].narrow = value & 0xff;
      state.sum += random() + (tables.weights.length > 0 ? tables.weights[value % tables.weights.length].high : 0);
      state.small = value & 0xff;
      state.middle = value & 0xffff;
      if (kind === FAIL) throw new Error('no');
      if (kind === REMOVE) remove();
      if (kind === RELAY) send(Type, other).act({ kind: value % 4, value: (value >>> 2) | 2, other });
      return state.sum + cell.wide;
    },
    peek: ({ state }) => state.sum,
  };
  return Type.implement(handlers, { init: ({ state }) => void (state.cells[cells - 1].wide = 7) });
}

const CASES = [
  { name: 'dense', key: dense(400), cells: 2, keyOf: (i) => i, Keys: Uint32Array, tight: 5000 },
  { name: 'signed', key: i16, cells: 1, keyOf: (i) => i - 200, Keys: Int16Array, tight: 5000 },
  {
    name: 'long, paged',
    key: u64,
    cells: 700,
    keyOf: (i) => BigInt(i % 70) << 29n,
    Keys: BigUint64Array,
    tight: 150_000,
  },
  {
    name: 'text, paged',
    key: text(9),
    cells: 451,
    keyOf: (i) => 'k'.repeat(i % 7) + (i % 10 || ''),
    Keys: Array,
    tight: 100_000,
  },
];

const row = fc.tuple(fc.nat(399), fc.constantFrom(POKE, POKE, POKE, FAIL, REMOVE, RELAY), fc.nat(), fc.nat(399));
const step = fc.record({
  way: fc.constantFrom('single', 'single', 'single', 'bulk', 'set', 'patch'),
  rows: fc.oneof(
    fc.array(row, { minLength: 1, maxLength: 3 }),
    fc.array(row, { minLength: 1, maxLength: 90, size: 'max' }),
  ),
});

function perform(silo, Type, { keyOf, Keys }, { way, rows }) {
  const column = (Class, at, convert = (value) => value) => Class.from(rows, (each) => convert(each[at]));
  const weights = { low: column(Uint8Array, 1), high: column(Float64Array, 0) };
  if (way === 'set') return silo.setTables(Type, { weights });
  if (way === 'patch') return outcomeOf(silo.patchTable(Type, 'weights', column(Array, 1), weights));
  if (way === 'bulk') {
    const args = { kind: column(Uint8Array, 1), value: column(Uint32Array, 2), other: column(Keys, 3, keyOf) };
    return bulkOutcomeOf(silo.many(Type, column(Keys, 0, keyOf)).act(args));
  }
  const calls = rows.flatMap(([key, kind, value, other]) => [
    silo.get(Type, keyOf(key)).act({ kind, value, other: keyOf(other) }),
    silo.get(Type, keyOf(other)).peek(),
  ]);
  return Promise.all(calls.map(outcomeOf));
}

const digestOf = ({ keys, state: { cells, ...scalars } }) => ({
  keys,
  ...scalars,
  cells: [cells.wide, cells.narrow].map(({ buffer }) => Buffer.from(buffer).toString('base64')),
});

const OTHERS = DEVICES.filter((device) => device !== 'cpu');

/** A life on another device costs more than all the rest, so an ordinary run has one for a paged and an unpaged type. */
const ELSEWHERE = usualCases(
  CASES.map(({ name }) => `${name} keys on another device`),
  (_, position) => position % 2 === 1,
);

test.each(CASES)('$name keys survive crashes, snapshots, moves and changes of device', async (chosen) => {
  const implementation = typeOf('Thing', chosen.key, chosen.cells);
  const { type: Type } = implementation;
  const options = { actors: [implementation], device: 'cpu', limits: { rounds: 3 } };
  const twin = await start(options, { clock: testClock() });
  const turn = ELSEWHERE.indexOf(`${chosen.name} keys on another device`);
  const other = turn < 0 ? 'cpu' : OTHERS[turn % OTHERS.length];
  const lives = [
    { device: 'cpu', steps: 40 },
    { device: 'cpu', steps: 40, deviceBytes: chosen.tight },
    { device: other, steps: 5, deviceBytes: chosen.cells === 1 ? chosen.tight : undefined },
    { device: 'cpu', steps: 25 },
    { device: 'cpu', steps: 0 },
  ];
  let store = new TestStore();
  for (const [life, { device, steps, deviceBytes }] of lives.entries()) {
    const internals = { ...TINY, store, clock: testClock(), durability: RESTLESS };
    const silo = await start({ ...options, device, limits: { ...options.limits, deviceBytes } }, internals);
    expect(digestOf(await silo.scan(Type)), `life ${life}`).toEqual(digestOf(await twin.scan(Type)));
    for (const each of fc.sample(step, { seed: life, numRuns: steps || 1, unbiased: true }))
      expect(await perform(silo, Type, chosen, each)).toEqual(await perform(twin, Type, chosen, each));
    store = await store.copy();
    await silo.stop();
  }
  const [first] = await store.range(['actors', 'log'], { limit: 1 });
  expect(first.key.at(-1)).toBeGreaterThan(50);
});
