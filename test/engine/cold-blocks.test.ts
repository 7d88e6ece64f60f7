// Collections that the device cannot hold all at once.

import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { actor, dense, f64, list, map, u32 } from 'gpu-actors';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { Spill } from '../../src/engine/store/spill.js';
import { RESTLESS, TestStore } from '../actors/durable/fixtures.js';
import { expectRejection, upTo } from '../actors/fixtures.js';
import { ENGINE_DEVICES } from '../support/devices.js';
import { start, TINY } from '../support/silo.js';
import { IS_FULL, sized } from '../support/sizes.js';

function shelvesOf(name, key) {
  const Shelf = actor(name, {
    key,
    state: { items: list(f64), places: map(u32, u32) },
    timers: ['tidy'],
    messages: {
      add: { args: { count: u32 }, returns: u32 },
      find: { args: { item: u32 }, returns: u32, readonly: true },
      pass: { args: { to: u32 } },
      leave: {},
    },
  });
  return Shelf.implement({
    add({ state: { items, places }, key, timers }, { count }) {
      for (let i = 0; i < count; i++) places.set(key + items.length, items.push(key + items.length));
      timers.tidy.set(10);
      return items.length;
    },
    find: ({ state }, { item }) => state.places.get(item) ?? 0,
    pass: ({ send }, { to }) => send(Shelf, to).add({ count: 1 }),
    tidy: ({ state }) => void state.places.delete(state.items.pop() ?? 0),
    leave: ({ remove }) => remove(),
  });
}
const [shelves, racks] = [shelvesOf('Shelf', u32), shelvesOf('Rack', dense(300))];
const [Shelf, Rack] = [shelves.type, racks.type];

const stateOf = (key, length) => ({
  items: Float64Array.from(upTo(length, (i) => key + i)),
  places: new Map(upTo(length, (i) => [key + i, i + 1])),
});
function columnsOf(keys, length) {
  const states = keys.map((key) => stateOf(key, length));
  return { items: states.map(({ items }) => items), places: states.map(({ places }) => places) };
}

async function expectAll(silo, type, keys, length) {
  const found = await silo.scan(type);
  expect([...found.keys]).toEqual(keys);
  expect(found.state.items.map((items) => items.join())).toEqual(keys.map((key) => stateOf(key, length).items.join()));
  expect(await silo.peek(type, keys[1])).toEqual(stateOf(keys[1], length));
  expect(await silo.sum(type, ({ key, state }) => state.places.get(key + 2) ?? 0)).toBe(3 * keys.length);
}

const hostBytesOf = (silo) => silo.engine.stateMemory().reduce((sum, { hostBytes }) => sum + hostBytes, 0);

describe.each(ENGINE_DEVICES)('on %s', (device) => {
  test('calls, sends, timers and queries reach collections that have moved to the host', async () => {
    const [keys, count] = [upTo(device === 'cpu' ? 280 : 24), device === 'cpu' ? 40 : 20];
    const limits = { deviceBytes: 650 * keys.length };
    const options = { timeoutMs: Infinity };
    const silo = await start({ actors: [shelves], device, limits, clock: 'manual' }, TINY);
    expect((await silo.many(Shelf, keys, options).add({ count })).errors).toEqual([]);
    expect(hostBytesOf(silo)).toBeGreaterThan(0);
    const found = await Promise.all(keys.map((key) => silo.get(Shelf, key, options).find({ item: key + 5 })));
    expect(found).toEqual(keys.map(() => 6));
    expect((await silo.many(Shelf, keys, options).pass({ to: keys.toReversed() })).failedSends).toBe(0);
    await Promise.all(keys.map((key) => silo.get(Shelf, key, options).pass({ to: key })));
    await silo.advance(10, options);
    await expectAll(silo, Shelf, keys, count + 1);

    await silo.all(Shelf, options).leave();
    expect(hostBytesOf(silo)).toBe(0);
  });
});

test('two types share the device, and come back from storage on a smaller one', async () => {
  const [keys, actors] = [upTo(200), [shelves, racks]];
  let store = new TestStore();
  for (const [life, deviceBytes] of [400_000, 150_000, Infinity].entries()) {
    const internals = { ...TINY, store, durability: RESTLESS };
    const silo = await start({ actors, device: 'cpu', limits: { deviceBytes }, clock: 'manual' }, internals);
    for (const type of [Shelf, Rack]) await silo.many(type, keys).add({ count: 30 });
    const calls = keys.flatMap((key) => [Rack, Shelf].map((type) => silo.get(type, key).add({ count: 10 })));
    expect(new Set(await Promise.all(calls))).toEqual(new Set([40 * (life + 1)]));
    expect(hostBytesOf(silo) > 0).toBe(deviceBytes < Infinity);
    for (const type of [Shelf, Rack]) await expectAll(silo, type, keys, 40 * (life + 1));
    store = await store.copy();
  }
});

test('a load may be larger than the device, and frees the cold blocks that it overwrites', async () => {
  const silo = await start({ actors: [racks], device: 'cpu', limits: { deviceBytes: 100_000 } });
  const keys = upTo(300);
  await expectRejection(silo.load(Rack, { keys: [...keys, 300], state: stateOf(0, 50) }), 'INVALID_ARGUMENT');
  expect(await silo.count(Rack)).toBe(0);
  for (const length of [50, 60]) await silo.load(Rack, { keys, state: columnsOf(keys, length) });
  await expectAll(silo, Rack, keys, 60);
  await silo.load(Rack, { keys, state: {} });
  expect(hostBytesOf(silo)).toBe(0);
});

test('a turn that could never fit fails alone', async () => {
  const silo = await start({ actors: [shelves], device: 'cpu', limits: { deviceBytes: 100_000 }, clock: 'manual' });
  const keys = upTo(200);
  const { errors } = await silo.many(Shelf, [999, ...keys]).add({ count: [9000, ...keys.map(() => 30)] });
  expect(errors).toMatchObject([{ index: 0, error: { code: 'OUT_OF_MEMORY' } }]);
  await expectAll(silo, Shelf, keys, 30);
});

const piles = actor('Pile', {
  key: dense(8),
  state: { left: list(f64), right: list(f64) },
  messages: { add: { args: { count: u32 }, returns: u32 } },
}).implement({
  add({ state }, { count }) {
    for (let i = 0; i < count; i++) state.left.push(1);
    return state.left.length;
  },
});
const [Pile, ones] = [piles.type, (count) => new Float64Array(count).fill(1)];

test('a query needs room for one actor, and not for the largest of each field', async () => {
  const silo = await start({ actors: [piles], device: 'cpu', limits: { deviceBytes: 100_000 } });
  const [full, empty] = [ones(4000), ones(0)];
  await silo.load(Pile, { keys: [0, 1, 2], state: { left: [full, empty, full], right: [empty, full, empty] } });
  expect(await silo.sum(Pile, ({ state }) => (state.left[0] ?? 0) + (state.right[0] ?? 0))).toBe(3);
});

test('a table that grows leaves room for the largest cold actor to come back', async () => {
  const counters = actor('Counter', { key: u32, state: { total: u32 }, messages: { touch: {} } }).implement({
    touch() {},
  });
  const silo = await start({ actors: [piles, racks, counters], device: 'cpu', limits: { deviceBytes: 1_000_000 } });
  await silo.load(Pile, { keys: [0], state: { left: [ones(44_000)] } });
  await silo.load(Rack, { keys: [0], state: { items: [ones(16_000)] } });
  expect(hostBytesOf(silo)).toBeGreaterThan(8 * 44_000);
  expect((await silo.many(counters.type, upTo(30_000)).touch()).errors).toEqual([]);
  expect(await silo.get(Pile, 0).add({ count: 0 })).toBe(44_000);
});

test('on the js device, a turn fails if there is room only for its dry run', async () => {
  const silo = await start({ actors: [piles], device: 'js', limits: { deviceBytes: 100_000 } });
  await expectRejection(silo.get(Pile, 0).add({ count: 1500 }), 'OUT_OF_MEMORY');
  expect(await silo.get(Pile, 0).add({ count: 500 })).toBe(500);
});

test('once the host is full too, only turns that grow fail, and removing actors makes room', async () => {
  const limits = { deviceBytes: 100_000, hostBytes: 200_000 };
  const silo = await start({ actors: [shelves], device: 'cpu', limits, clock: 'manual' });
  const { errors } = await silo.many(Shelf, upTo(300)).add({ count: 50 });
  expect(new Set(errors.map(({ error }) => error.code))).toEqual(new Set(['OUT_OF_MEMORY']));
  const keys = [...(await silo.scan(Shelf, undefined, { fields: [] })).keys];
  expect(keys.length).toBe(300 - errors.length);
  expect(keys.length).toBeGreaterThan(100);
  expect([...(await silo.many(Shelf, keys).find({ item: keys })).values]).toEqual(keys.map(() => 1));
  expect(hostBytesOf(silo)).toBeLessThan(1.2 * limits.hostBytes);

  expect((await silo.all(Shelf).leave()).errors).toEqual([]);
  expect((await silo.many(Shelf, upTo(100)).add({ count: 50 })).errors).toEqual([]);
});

test('with storage they spill to the disk, and are restored there', async () => {
  using spillPage = vi.spyOn(Spill.prototype, 'add');
  const storage = mkdtempSync(join(tmpdir(), 'cold-blocks-'));
  onTestFinished(() => rmSync(storage, { recursive: true }));
  const [keys, limits] = [upTo(40), { deviceBytes: 2 << 20, hostBytes: 100_000 }];
  for (const life of [1, 2]) {
    const silo = await start({ actors: [shelves], device: 'cpu', limits, storage, clock: 'manual' });
    expect((await silo.many(Shelf, keys).add({ count: 4000 })).errors).toEqual([]);
    await expectAll(silo, Shelf, keys, 4000 * life);
    await silo.stop();
  }
  expect(spillPage).toHaveBeenCalled();
});

describe.each(IS_FULL ? ENGINE_DEVICES : ['cpu'])('on %s', (device) => {
  test.each(upTo(sized(1, device === 'cpu' ? 24 : 3)))(
    'under any limits, a turn runs whole or not at all (%i)',
    async (seed) => {
      const below = (count) => (((seed = (Math.imul(seed, 1103515245) + 12345) >>> 0) / 2 ** 32) * count) >>> 0;
      const [scale, types] = [device === 'cpu' ? 200 : 20, [Shelf, Rack]];
      const limits = { hostBytes: [1 << 30, 1000 * scale, 0][seed % 3], deviceBytes: 40_000 + below(400 * scale) };
      const internals = { ...TINY, ...(seed % 2 === 0 && { store: new TestStore(), durability: RESTLESS }) };
      const silo = await start({ actors: [shelves, racks], device, limits, clock: 'manual' }, internals);
      const [lengths, options] = [new Map(types.map((type) => [type, new Map()])), { timeoutMs: Infinity }];
      for (let batch = 0; batch < sized(5, scale / 5); batch++) {
        const [isBulk, bulkType] = [below(2), types[below(2)]];
        const calls = upTo(1 + below(scale), () => ({
          type: isBulk ? bulkType : types[below(2)],
          key: below(scale),
          count: below(below(50) ? 20 : 10 * scale),
        }));
        let codes;
        if (isBulk) {
          const keys = calls.map(({ key }) => key);
          const { errors } = await silo
            .many(bulkType, keys, options)
            .add({ count: calls.map(({ count }) => count) })
            .catch((error) => ({ errors: keys.map((_, index) => ({ index, error })) }));
          codes = calls.map((_, row) => errors.find(({ index }) => index === row)?.error.code);
        } else {
          const add = ({ type, key, count }) => silo.get(type, key, options).add({ count });
          codes = (await Promise.allSettled(calls.map(add))).map(({ reason }) => reason?.code);
        }
        for (const [row, { type, key, count }] of calls.entries()) {
          if (codes[row]) expect(codes[row]).toBe('OUT_OF_MEMORY');
          else lengths.get(type).set(key, (lengths.get(type).get(key) ?? 0) + count);
        }
        const leaving = [...lengths.get(bulkType).keys()].filter(() => below(4) === 0);
        const { errors } = await silo.many(bulkType, leaving, options).leave();
        leaving.forEach((key, row) => errors.some(({ index }) => index === row) || lengths.get(bulkType).delete(key));
      }
      for (const type of types) {
        const { keys, state } = await silo.scan(type, undefined, options);
        expect(new Map(Array.from(keys, (key, row) => [key, state.items[row].length]))).toEqual(lengths.get(type));
        keys.forEach((key, row) =>
          expect([...state.places[row]].join()).toBe([...stateOf(key, state.items[row].length).places].join()),
        );
      }
    },
  );
});
