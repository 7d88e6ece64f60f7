import {
  actor,
  array,
  f32,
  f64,
  i64,
  list,
  map,
  oneOf,
  optional,
  set,
  struct,
  text,
  u16,
  u32,
  u8,
  uuid,
} from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { DEVICES } from '../../support/devices.js';
import { start, TINY } from '../../support/silo.js';
import { listed } from '../collection-history.js';
import { expectRejection, upTo } from '../fixtures.js';
import { simulatedTime } from './bells.js';
import { TestStore } from './fixtures.js';

const SIDE = oneOf('buy', 'sell', 'hold');
const STATE = {
  recent: array(u16, 3),
  orders: list(struct({ price: f64, side: SIDE })),
  totals: map(SIDE, u8),
  tags: set(text(4)),
};
const Book = actor('Book', { key: text(8), state: STATE, messages: { fill: {}, touch: {} } });
const TAGS = upTo(9, (i) => `t${i}`);
const books = Book.implement({
  fill({ state }) {
    for (let i = 0; i < 3; i++) state.recent[i] = i + 1;
    // The list ends up wrapped round its block, and the set with a gap.
    for (let i = 0; i < 50; i++) {
      state.orders.push({ price: i + 0.1, side: i % 3 ? 'buy' : 'sell' });
      if (i >= 30) state.orders.shift();
    }
    for (let i = 0; i < 2; i++) state.totals.set(i ? 'buy' : 'sell', i ? 7 : 200);
    for (let i = 0; i < TAGS.length; i++) state.tags.add(TAGS[i]);
    state.tags.delete('t1');
  },
  touch() {},
});

const TOTALS = [
  ['sell', 200],
  ['buy', 7],
];
/** What the actor `full` is stored with. */
const FULL = {
  recent: [1, 2, 3],
  orders: upTo(50, (i) => ({ price: i + 0.1, side: i % 3 ? 'buy' : 'sell' })).slice(20),
  totals: TOTALS,
  tags: TAGS.toSpliced(1, 1),
};

const fill = (silo) => Promise.all([silo.get(Book, 'full').fill(), silo.get(Book, 'empty').touch()]);

let original;
async function stored() {
  if (!original) {
    original = new TestStore();
    await using silo = await open(original, books);
    await fill(silo);
  }
  return original.copy();
}

const next = (state, options = {}, contract = {}) =>
  actor('Book', { key: text(8), version: 2, state, messages: {}, ...contract }).implement({}, options);
const open = (store, implementation, device = 'cpu') => start({ actors: [implementation], device }, { ...TINY, store });

/** The state of `full` after an upgrade, which a second start has to find too. */
async function upgraded(implementation, device?) {
  const store = await stored();
  const state = listed(await (await open(store, implementation, device)).peek(implementation.type, 'full'));
  const again = await open(await store.copy(), implementation);
  expect(listed(await again.peek(implementation.type, 'full'))).toEqual(state);
  expect(await again.count(implementation.type)).toBe(2);
  return state;
}

const NEW_SIDE = oneOf('short', 'sell', 'buy');
const WIDER = {
  added: map(u32, u32),
  tags: set(text(20)),
  totals: map(NEW_SIDE, optional(i64)),
  orders: list(struct({ side: NEW_SIDE, size: u32, price: f64 }), 30),
  recent: list(u32),
};
const WIDENED = {
  ...FULL,
  added: [],
  totals: TOTALS.map(([side, total]) => [side, BigInt(total)]),
  orders: FULL.orders.map((order) => ({ ...order, size: 0 })),
};

test('an array becomes a list, entries are converted by name, and a new collection is empty', async () => {
  expect(await upgraded(next(WIDER, {}, { key: text(20) }))).toEqual(WIDENED);
});

test('a new timer, which needs no version, keeps the collections', async () => {
  expect(await upgraded(next(STATE, {}, { version: 1, ttlMs: 1e9 }))).toEqual(FULL);
});

test('a type can lose all its collections, and then gain its first', async () => {
  const store = await stored();
  await (await open(store, next({ recent: STATE.recent }, { dropped: Object.keys(STATE) }))).stop();
  const newest = next({ recent: list(u16), tags: STATE.tags }, {}, { version: 3 });
  expect(listed(await (await open(store, newest)).peek(newest.type, 'full'))).toEqual({ recent: [1, 2, 3], tags: [] });
});

const { tags: _, ...UNTAGGED } = STATE;
const withOrders = (fields, max?) => ({ ...STATE, orders: list(struct(fields), max) });

test.each([
  ['a collection', UNTAGGED, 'tags', 'the field tags', { tags: undefined }],
  [
    'a field of its entries',
    withOrders({ side: SIDE }),
    'orders.price',
    'the field orders.price',
    { orders: FULL.orders.map(({ side }) => ({ side })) },
  ],
  [
    'digits in its entries',
    withOrders({ price: f32, side: SIDE }),
    'orders.price',
    'have it rounded',
    { orders: FULL.orders.map(({ price, side }) => ({ price: Math.fround(price), side })) },
  ],
  ['entries past a new max', { ...STATE, tags: set(text(4), 2) }, 'tags', 'with 8 elements', { tags: ['t0', 't2'] }],
  ['elements past a list’s max', { ...STATE, recent: list(u16, 2) }, 'recent', 'with 3 elements', { recent: [1, 2] }],
])('an upgrade loses %s only if that is listed', async (_, state, name, message, changes) => {
  const store = await stored();
  const before = await store.range([]);
  await expectRejection(open(store, next(state)), 'UPGRADE_FAILED', message);
  expect(await store.range([])).toEqual(before);
  expect(await upgraded(next(state, { dropped: [name] }))).toEqual({ ...FULL, ...changes });
});

test.each([
  [{ totals: map(oneOf('buy', 'hold'), u8) }, 'A key of Book.state.totals is stored as .sell.*Keep that name'],
  [{ orders: list(struct({ price: f64, side: oneOf('buy') })) }, 'Keep that name'],
  [{ tags: set(text(1)) }, 'wider type'],
  [{ tags: list(text(4)) }, 'cannot become'],
  [{ orders: array(struct({ price: f64, side: SIDE }), 30) }, 'cannot become'],
])('what does not fit is refused: %#', async (changes, message) => {
  await expectRejection(open(await stored(), next({ ...STATE, ...changes })), 'UPGRADE_FAILED', message);
});

test('keys of text become uuids, unless two are spellings of one', async () => {
  const id = '0F8FAD5B-D9CB-469F-A165-70867728950E';
  const [old, newer] = [next({ ids: set(text(36)) }, {}, { version: 1 }), next({ ids: set(uuid) })];
  async function upgradeOf(...ids) {
    const store = new TestStore();
    await using silo = await open(store, old);
    await silo.load(old.type, { keys: ['a', 'b'], state: { ids: new Set(ids) } });
    return (await open(await store.copy(), newer)).peek(newer.type, 'b');
  }
  expect(await upgradeOf(id)).toEqual({ ids: new Set([id.toLowerCase()]) });
  await expectRejection(upgradeOf(id, id.toLowerCase()), 'UPGRADE_FAILED', 'Book.state.ids .* would be one key');
});

test('the collections in unread events are converted too', async () => {
  const [store, totals] = [new TestStore(), new Map(TOTALS)];
  const typeOf = (version, fields) =>
    actor('Book', { key: u8, version, state: {}, messages: { tell: { args: fields } }, events: { told: fields } });
  const [Old, New] = [typeOf(1, { totals: map(SIDE, u8, 2) }), typeOf(2, { totals: map(NEW_SIDE, f64, 3) })];
  const tell = ({ emit }, args) => emit.told(args);
  const silo = await open(store, Old.implement({ tell }));
  silo.events(Old, 'told', { consumer: 'a' });
  await silo.get(Old, 1).tell({ totals });
  await silo.stop();
  const feed = (await open(store, New.implement({ tell }))).events(New, 'told', { consumer: 'a' });
  expect([...(await feed.next()).value.values.totals[0]]).toEqual(TOTALS);
});

const REBUILT = next(
  { prices: list(f64), sold: u32, tagCount: u32 },
  {
    dropped: Object.keys(STATE),
    upgrade({ state, old }) {
      for (const { price, side } of old.orders) if (side === 'sell') state.prices.push(price);
      state.sold = old.totals.get('sell') ?? 1;
      state.tagCount = old.tags.size + (old.tags.has('t1') ? 100 : 0) + (old.tags.has('t8') ? 1000 : 0);
    },
  },
);
const SOLD = {
  prices: FULL.orders.filter(({ side }) => side === 'sell').map(({ price }) => price),
  sold: 200,
  tagCount: 1008,
};

describe.each(DEVICES)('on %s', (device) => {
  test('an upgrade reads collections through `old`, and fills new ones', async () => {
    expect(await upgraded(REBUILT, device)).toEqual(SOLD);
  });
});

test('each shard of a cluster upgrades its collections', async () => {
  const { world } = simulatedTime();
  const silo = await world.run(world.startSilo({ actors: [books], shards: 2 }));
  await world.run(fill(silo));
  await world.run(silo.stop());
  const newer = await world.run(world.startSilo({ actors: [REBUILT], shards: 2 }));
  const states = await world.run(Promise.all(['full', 'empty'].map((key) => newer.peek(REBUILT.type, key))));
  expect(states.map(listed)).toEqual([SOLD, { prices: [], sold: 1, tagCount: 0 }]);
});
