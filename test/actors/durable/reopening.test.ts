import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { actor, array, bool, dense, f32, f64, i64, startSilo, struct, text, u16, u32, u64, u8 } from 'gpu-actors';
import { writeOf } from '../../../src/storage/cbor.js';
import { Counter, counters, expectRejection, upTo } from '../fixtures.js';
import { contentsOf, temporaryFolder } from '../../support/folder.js';
import { start } from '../../support/silo.js';
import { TestStore } from './fixtures.js';

const open = (store, actors, options = {}, durability = {}) =>
  start({ actors, device: 'cpu', ...options }, { store, durability });

/** Runs `use` in one life of a silo. */
async function life(store, actors, use = () => {}, options = {}) {
  const silo = await open(store, actors, options);
  const result = await use(silo);
  await silo.stop();
  return result;
}

test('keeps state in a folder, which one silo has at a time', async () => {
  const options = { actors: [counters], device: 'cpu', storage: join(temporaryFolder(), 'data') };
  const first = await start(options);
  await first.get(Counter, 7).add({ amount: 5 });
  await expectRejection(startSilo(options), 'STORAGE_LOCKED');
  await first.stop();

  const before = contentsOf(options.storage);
  const Changed = actor('Counter', { key: u32, state: { total: f32 }, messages: {} });
  await expectRejection(
    startSilo({ ...options, actors: [Changed.implement({})] }),
    'STORAGE_INCOMPATIBLE',
    'version to 2',
  );
  expect(contentsOf(options.storage)).toEqual(before);
  expect(await (await start(options)).get(Counter, 7).add({ amount: 1 })).toBe(6);
});

test('refuses bad options before it makes a folder', async () => {
  const storage = join(temporaryFolder(), 'data');
  for (const options of [{ storage: '' }, { storage: 7 }, { storage, seed: 0.5 }])
    await expectRejection(startSilo({ actors: [], ...options }), 'INVALID_ARGUMENT');
  expect(existsSync(storage)).toBe(false);
});

const Die = actor('Die', { key: u32, state: {}, messages: { roll: { returns: f64 } } });
const dice = Die.implement({ roll: ({ random }) => random() });

test('loses nothing to another seed, to handlers that do not draw, or to a type not being listed', async () => {
  const roll = (silo) => silo.get(Die, 1).roll();
  const [, , third] = await life(undefined, [dice], (silo) => Promise.all(upTo(3, () => roll(silo))));
  const store = new TestStore();
  await life(store, [counters, Die.implement({ roll: () => 0 })], async (silo) => {
    await silo.get(Counter, 1).add({ amount: 4 });
    await silo.replace(dice);
    await roll(silo);
  });
  await life(store, [dice], roll, { seed: 9 });
  await life(store, [Die.implement({ roll: () => 0 })], roll);
  const last = await life(store, [dice, counters], (silo) => Promise.all([roll(silo), silo.get(Counter, 1).read()]));
  expect(last).toEqual([third, 4]);
});

test('keeps its log bounded while traffic goes on', async () => {
  const store = new TestStore();
  const silo = await open(store, [counters], {}, { minLogBytes: 0, minSweepBytes: 4096 });
  await silo.many(Counter, Uint32Array.from(upTo(5000))).add({ amount: 1 });
  const stateBytes = 5000 * 12;
  for (let round = 0; round < 400; round++) {
    await silo.many(Counter, Uint32Array.from(upTo(200, (i) => (round * 200 + i) % 5000))).add({ amount: 1 });
    expect(await store.bytes()).toBeLessThan(5 * stateBytes);
    expect(store.commits.at(-1)).toBeLessThan(stateBytes / 2);
  }
  expect(await life(store, [counters], (next) => next.sum(Counter, ({ state }) => state.total))).toBe(85_000);
});

test('stores only the changed pages of a large state, and the changed rows of a large table', async () => {
  const Sheet = actor('Sheet', {
    key: dense(2),
    state: { cells: array(u32, 600_000) },
    tables: { rates: array(u16) },
    messages: { fill: { args: { first: u32, end: u32 } }, total: { readonly: true, returns: f64 } },
  });
  const sheets = Sheet.implement({
    fill({ state }, { first, end }) {
      for (let i = first; i < end; i++) state.cells[i] += 1;
    },
    total: ({ state, tables }) =>
      state.cells.reduce((sum, cell) => sum + cell, tables.rates.length + tables.rates[77_777]),
  });
  const store = new TestStore();
  await life(store, [sheets], async (silo) => {
    await silo.setTables(Sheet, { rates: new Uint16Array(200_000) });
    await silo.setTables(Sheet, { rates: new Uint16Array(100_000) });
    await silo.get(Sheet, 1).fill({ first: 0, end: 600_000 });
    await silo.get(Sheet, 1).fill({ first: 5, end: 8 });
    expect(store.commits.at(-1)).toBeLessThan(1300);
    await silo.patchTable(Sheet, 'rates', [77_777], Uint16Array.of(20));
    expect(store.commits.at(-1)).toBeLessThan(17_000);
  });
  expect(await life(store, [sheets], (silo) => silo.get(Sheet, 1).total())).toBe(700_023);
});

test.each([
  ['a missing record', 'STORAGE_DAMAGED', (log) => ({ key: log[1].key })],
  ['a missing last record', 'STORAGE_DAMAGED', (log) => ({ key: log[2].key })],
  ['a record out of place', 'STORAGE_DAMAGED', (log) => ({ key: log[1].key, value: log[0].value })],
  ['a missing head', 'STORAGE_DAMAGED', () => ({ key: ['actors', 'head', 'Counter'] })],
  ['a newer record', 'STORAGE_INCOMPATIBLE', (log) => ({ key: log[1].key, value: log[1].value.with(0, 99) })],
  ['a newer format', 'STORAGE_INCOMPATIBLE', () => writeOf(['format'], 99)],
])('refuses %s', async (_, code, spoil) => {
  const store = new TestStore();
  await life(store, [counters], async (silo) => {
    for (const key of [1, 2, 3]) await silo.get(Counter, key).add({ amount: 1 });
  });
  await store.commit([spoil(await store.range(['actors', 'log']))]);
  store.commits = [];
  await expectRejection(open(store, [counters]), code);
  expect(store.commits).toEqual([]);
});

const First = actor('Item', {
  key: text(6),
  state: { gone: u8, count: u16, flag: bool, marks: array(struct({ at: u32, by: text(3) }), 300) },
  tables: { prices: array(struct({ net: u8 })) },
  messages: { set: { args: { count: u16 } }, drop: {} },
});
const firsts = First.implement({
  set({ state }, { count }) {
    state.count = count;
    state.flag = true;
    state.marks[1] = { at: count, by: 'me' };
  },
  drop: ({ remove }) => remove(),
});
async function storedItems() {
  const store = new TestStore();
  await life(store, [firsts], async (silo) => {
    await silo.setTables(First, { prices: { net: Uint8Array.of(3, 4) } });
    await silo.many(First, ['', 'a', 'abcdef', 'z']).set({ count: Uint16Array.of(1, 2, 300, 60_000) });
    await silo.get(First, 'z').drop();
  });
  return store;
}
const items = (changes, upgrade = undefined) =>
  actor('Item', { ...First.contract, messages: {}, version: 2, ...changes }).implement(
    {},
    { upgrade, dropped: ['gone', 'flag', 'marks'] },
  );

test('upgrades each stored actor once, matching fields by name', async () => {
  const store = await storedItems();
  const next = items(
    {
      key: text(20),
      version: 5,
      state: { extra: f64, marks: array(struct({ by: text(9), fresh: u8, at: u64 }), 2), flag: u8, count: i64 },
      tables: { prices: array(struct({ tax: u32, net: f64 })) },
    },
    ({ state, tables }, fromVersion) => void (state.extra += Number(state.count) * tables.prices[1].net + fromVersion),
  );
  for (let i = 0; i < 2; i++) {
    expect(await life(store, [next], (silo) => silo.scan(next.type))).toEqual({
      keys: ['', 'a', 'abcdef'],
      state: {
        extra: Float64Array.of(5, 9, 1201),
        marks: {
          by: ['', 'me', '', 'me', '', 'me'],
          fresh: new Uint8Array(6),
          at: BigUint64Array.of(0n, 1n, 0n, 2n, 0n, 300n),
        },
        flag: Uint8Array.of(1, 1, 1),
        count: BigInt64Array.of(1n, 2n, 300n),
      },
    });
  }
  await expectRejection(open(store, [firsts]), 'STORAGE_INCOMPATIBLE', 'stored at version 5');
});

test('leaves the old data whole when it cannot upgrade', async () => {
  const store = await storedItems();
  const before = await store.range([]);
  const refuse = ({ state }) => {
    if (state.count === 300) throw new Error('too many');
    state.count++;
  };
  for (const [next, code, message] of [
    [items({ state: { count: u8 } }), 'UPGRADE_FAILED', 'Item.state.count is stored as 300'],
    [items({ state: { count: text(4) } }), 'UPGRADE_FAILED', 'another name'],
    [items({ key: text(2) }), 'UPGRADE_FAILED', 'A key of Item'],
    [items({}, refuse), 'UPGRADE_FAILED', 'abcdef.*too many'],
    [items({ version: 1, tables: { prices: array(f32) } }), 'STORAGE_INCOMPATIBLE', 'Item.prices'],
  ])
    await expectRejection(open(store, [next]), code, message);
  store.fillDisk();
  await expectRejection(open(store, [items({})]), 'STORAGE_ERROR');
  expect(await store.range([])).toEqual(before);

  store.mend();
  store.commits = [];
  // An actor that has been removed need not fit.
  await life(store, [items({ state: { count: dense(301) } })]);
  expect(store.commits).toHaveLength(1);
});
