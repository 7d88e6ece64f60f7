import { actor, f64, list, u32 } from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { expectRejection, upTo } from '../actors/fixtures.js';
import { TestStore } from '../actors/durable/fixtures.js';
import { DEVICES } from '../support/devices.js';
import { start, TINY } from '../support/silo.js';

function pilesNamed(name) {
  const messages = { add: { args: { count: u32 }, returns: u32 }, leave: {} };
  return actor(name, { key: u32, state: { turns: u32, items: list(f64) }, messages }).implement({
    add({ state }, { count }) {
      state.turns++;
      if (state.items.length > 0) state.items[0]++;
      for (let i = 0; i < count; i++) state.items.push(i);
      return state.items.length;
    },
    leave: ({ remove }) => remove(),
  });
}
const [piles, stacks] = ['Pile', 'Stack'].map(pilesNamed);
const [Pile, Stack] = [piles.type, stacks.type];

describe.each(DEVICES)('on %s', (device) => {
  test('a turn that cannot grow a list fails and changes nothing, and later turns go on', async () => {
    const silo = await start({ actors: [piles], device, limits: { deviceBytes: 100_000 } });
    await silo.get(Pile, 1).add({ count: 3 });
    await expectRejection(silo.get(Pile, 1).add({ count: 9000 }), 'OUT_OF_MEMORY', 'changed nothing');
    expect(await silo.peek(Pile, 1)).toEqual({ turns: 1, items: Float64Array.of(0, 1, 2) });
    expect(await silo.get(Pile, 1).add({ count: 500 })).toBe(503);
    // This one gets memory that the failed turn had filled.
    await silo.get(Pile, 2).add({ count: 1 });
    expect(await silo.peek(Pile, 2)).toEqual({ turns: 1, items: Float64Array.of(0) });
  });
});

test('rows that find a full heap fail one by one, and succeed once actors have been removed', async () => {
  const silo = await start({ actors: [piles], device: 'cpu', limits: { deviceBytes: 1 << 20, hostBytes: 0 } });
  const { errors } = await silo.many(Pile, upTo(200)).add({ count: 500 });
  expect(new Set(errors.map(({ error }) => error.code))).toEqual(new Set(['OUT_OF_MEMORY']));
  const { keys, state } = await silo.scan(Pile);
  expect([...keys, ...errors.map(({ index }) => index)].sort((a, b) => a - b)).toEqual(upTo(200));
  expect(state.items).toEqual(upTo(keys.length, () => Float64Array.from(upTo(500))));
  expect(keys.length).toBeGreaterThan(50);

  await silo.many(Pile, keys).leave();
  expect((await silo.many(Pile, upTo(50)).add({ count: 500 })).errors).toEqual([]);
});

test('one type can grow into what another has given up in single calls', async () => {
  const silo = await start({ actors: [piles, stacks], device: 'cpu', limits: { deviceBytes: 1 << 20, hostBytes: 0 } });
  const fill = (type) => Promise.all(upTo(60, (key) => silo.get(type, key).add({ count: 500 })));
  await fill(Pile);
  await Promise.all(upTo(59, (key) => silo.get(Pile, key).leave()));
  expect(await fill(Stack)).toEqual(upTo(60, () => 500));
  expect((await silo.peek(Pile, 59)).items).toEqual(Float64Array.from(upTo(500)));
});

test('a large heap is restored whole, and gives its memory back once a bulk call has removed its actors', async () => {
  const [store, keys, count] = [new TestStore(), upTo(12), 100_000];
  const first = await start({ actors: [piles], device: 'cpu' }, { store });
  await first.many(Pile, keys).add({ count });
  const silo = await start({ actors: [piles], device: 'cpu' }, { ...TINY, store: await store.copy() });
  const isWhole = ({ state }) => state.items.length === count && state.items.every((item, i) => item === i);
  expect(await silo.count(Pile, isWhole)).toBe(12);

  const before = silo.backend.allocatedBytes;
  await silo.many(Pile, keys).leave();
  expect(before - silo.backend.allocatedBytes).toBeGreaterThan(12 * 8 * count);
});
