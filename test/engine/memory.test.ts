import { describe, expect, test, vi } from 'vitest';
import { actor, array, dense, f64, i32, u32, u64 } from 'gpu-actors';
import { makePlan } from '../../src/engine/plan.js';
import { bulkSource } from '../../src/engine/code/row-source.js';
import { rowsRoutine } from '../../src/engine/cpu/rows-kernel.js';
import { rowRoutines } from '../../src/engine/gpu/row-kernels.js';
import { analysePlan } from '../../src/engine/analysis.js';
import { SlotTable } from '../../src/engine/store/slot-table.js';
import { walkInstructions } from '../../src/compiler/ir/machine.js';
import { behaviourOf } from '../../src/schema/actor.js';
import { GpuActorsError } from '../../src/base/errors.js';
import { expectRejection, upTo } from '../actors/fixtures.js';
import { DEVICES } from '../support/devices.js';
import { start } from '../support/silo.js';

// Slots this large make a table of a few dozen, which a few hundred keys outgrow several times.
const Shelf = actor('Shelf', {
  key: u64,
  state: { total: f64, items: array(f64, 126) },
  messages: { add: { args: { amount: u32 }, returns: f64 }, read: { readonly: true, returns: f64 } },
});
const shelves = Shelf.implement({
  add: ({ state }, { amount }) => (state.total += amount) + (state.items[125] += amount),
  read: ({ state }) => state.total + state.items[125],
});

const keysFrom = (first, count) => BigUint64Array.from(upTo(count, (i) => BigInt(first + i) << 30n));
const CALLS = {
  single: (silo, keys, message, args) => Promise.all([...keys].map((key) => silo.get(Shelf, key)[message](args))),
  bulk: async (silo, keys, message, args) => [...(await silo.many(Shelf, keys)[message](args)).values],
};

/** Makes a device act as if it had only so many more bytes, until the function that it gives is called. */
function limitMemory(backend, spareBytes) {
  const limit = backend.allocatedBytes + spareBytes;
  const allocate = backend.allocate.bind(backend);
  const spies = [
    vi.spyOn(backend, 'allocate').mockImplementation((bytes) => {
      if (backend.allocatedBytes + bytes > limit) throw new GpuActorsError('OUT_OF_MEMORY', 'The device is full.');
      return allocate(bytes);
    }),
  ];
  if (backend.kind === 'cpu')
    spies.push(vi.spyOn(backend, 'availableBytes', 'get').mockImplementation(() => limit - backend.allocatedBytes));
  return () => spies.forEach((spy) => spy.mockRestore());
}

describe.each(DEVICES)('on %s', (device) => {
  describe.each(Object.entries(CALLS))('with %s calls', (_, call) => {
    test('a table grows and keeps every actor', async () => {
      const silo = await start({ actors: [shelves], device });
      for (const count of [30, 100, 200]) await call(silo, keysFrom(0, count), 'add', { amount: 1 });
      const expected = upTo(210, (i) => 2 * [30, 100, 200].filter((count) => i < count).length);
      expect(await call(silo, keysFrom(0, 210), 'read')).toEqual(expected);
    });

    test('reading keys that have no actor does not add up to memory', async () => {
      const silo = await start({ actors: [shelves], device });
      await call(silo, keysFrom(0, 10), 'add', { amount: 1 });
      const held = [];
      for (let round = 1; round <= 8; round++) {
        expect(await call(silo, keysFrom(100 * round, 70), 'read')).toEqual(upTo(70, () => 0));
        held.push(silo.backend.allocatedBytes);
      }
      expect(Math.max(...held)).toBeLessThan(1.6 * held[0]);
      expect(await call(silo, keysFrom(0, 10), 'read')).toEqual(upTo(10, () => 2));
    });
  });

  test('a table of large slots grows for a bulk call in one step', async () => {
    const silo = await start({ actors: [shelves], device });
    await CALLS.bulk(silo, new BigUint64Array(800), 'add', { amount: 0 });
    const allocate = vi.spyOn(silo.backend, 'allocate');
    await CALLS.bulk(silo, BigUint64Array.from([...keysFrom(1, 400), ...keysFrom(1, 400)]), 'add', { amount: 1 });
    expect(allocate.mock.calls).toEqual([[501 * 1032]]);
  });

  test('lanes that race for the last place with one key do not make the table grow', async () => {
    const silo = await start({ actors: [shelves], device });
    // The first table takes 48 keys.
    const keys = keysFrom(1, 48);
    await CALLS.bulk(silo, keys.subarray(0, 47), 'add', { amount: 1 });
    await CALLS.bulk(silo, new BigUint64Array(512), 'add', { amount: 0 });
    const allocate = vi.spyOn(silo.backend, 'allocate');
    await CALLS.bulk(silo, new BigUint64Array(512).fill(keys[47]), 'add', { amount: 1 });
    expect(allocate.mock.calls).toEqual([]);
    await CALLS.bulk(silo, keysFrom(49, 1), 'add', { amount: 1 });
    expect(allocate).toHaveBeenCalled();
  });

  test('when a table cannot grow, single calls to new actors fail and all others run', async () => {
    const silo = await start({ actors: [shelves], device, limits: { hostBytes: 0 } });
    const keys = keysFrom(0, 100);
    await CALLS.single(silo, keys.subarray(0, 5), 'add', { amount: 1 });
    const lift = limitMemory(silo.backend, 0);
    const outcomes = await Promise.allSettled([...keys, keys[1]].map((key) => silo.get(Shelf, key).add({ amount: 1 })));
    const errors = outcomes.filter(({ reason }) => reason).map(({ reason }) => reason);
    expect(errors.length).toBeGreaterThan(0);
    for (const error of errors)
      expect(error).toMatchObject({
        code: 'OUT_OF_MEMORY',
        message: expect.stringMatching(/no room for \d+ slots of Shelf/),
      });
    expect(outcomes.pop().value).toBe(6);
    lift();
    expect(await CALLS.single(silo, keys, 'read')).toEqual(outcomes.map(({ value = 0 }) => value).with(1, 6));
  });

  test.each([
    ['its columns', 5, 0, /device is full/],
    ['its keys', 300, 250_000, /slots of Shelf/],
  ])('a bulk call with no room for %s runs no row', async (_, earlierRows, spareBytes, message) => {
    const silo = await start({ actors: [shelves], device, limits: { hostBytes: 0 } });
    const keys = keysFrom(0, 300);
    await CALLS.single(silo, keys.subarray(0, 5), 'add', { amount: 1 });
    // This leaves working memory for as many rows.
    await CALLS.bulk(silo, new BigUint64Array(earlierRows), 'add', { amount: 0 });
    const lift = limitMemory(silo.backend, spareBytes);
    await expectRejection(silo.many(Shelf, keys).add({ amount: 1 }), 'OUT_OF_MEMORY', message);
    expect(await silo.get(Shelf, keys[1]).read()).toBe(2);
    lift();
    expect(await CALLS.bulk(silo, keys, 'add', { amount: 1 })).toEqual(upTo(300, (i) => (i < 5 ? 4 : 2)));
  });

  test('when an allocation fails, actors move to the host, and stay reachable on a full device', async () => {
    const silo = await start({ actors: [shelves], device });
    const keys = keysFrom(0, 300);
    await CALLS.bulk(silo, new BigUint64Array(300), 'add', { amount: 0 });
    const lift = limitMemory(silo.backend, 80_000);
    expect(await CALLS.bulk(silo, keys, 'add', { amount: 1 })).toEqual(upTo(300, () => 2));
    lift();
    limitMemory(silo.backend, 0);
    expect(await CALLS.single(silo, keys, 'add', { amount: 1 })).toEqual(upTo(300, () => 4));
    expect(await CALLS.bulk(silo, keys, 'read')).toEqual(upTo(300, () => 4));
  });

  test('a dense type that is too large for the device is hashed, and keeps to its range', async () => {
    const Huge = actor('Huge', {
      key: dense(2 ** 30),
      state: { items: array(f64, 1024) },
      messages: { step: { returns: f64 } },
    });
    const silo = await start({ actors: [Huge.implement({ step: ({ state }) => ++state.items[1023] })], device });
    const last = 2 ** 30 - 1;
    await expectRejection(silo.many(Huge, Uint32Array.of(0, last + 1)).step(), 'INVALID_ARGUMENT');
    await expectRejection(silo.get(Huge, last + 1).step(), 'INVALID_ARGUMENT');
    expect((await silo.many(Huge, Uint32Array.of(0, last, 0)).step()).values).toEqual(Float64Array.of(1, 1, 2));
    expect(await silo.get(Huge, last).step()).toBe(2);
  });

  test('a dense type that only just fits leaves room for its draws and for other types', async () => {
    const Die = actor('Die', { key: dense(5000), state: {}, messages: { roll: { returns: f64 } } });
    const actors = [shelves, Die.implement({ roll: ({ random }) => random() })];
    const rolls = [];
    for (const deviceBytes of [Infinity, 60_000, 40_000])
      rolls.push(await (await start({ actors, device, limits: { deviceBytes } })).get(Die, 4999).roll());
    expect(new Set(rolls).size).toBe(1);
  });

  test('16 bytes of state take 24 for each dense key', async () => {
    const bytesFor = async (count) => {
      const Pair = actor('Pair', { key: dense(count), state: { a: f64, b: f64 }, messages: { step: {} } });
      const silo = await start({ actors: [Pair.implement({ step: ({ state }) => void state.a++ })], device });
      return silo.backend.allocatedBytes;
    };
    expect((await bytesFor(2000)) - (await bytesFor(1000))).toBe(24 * 1000);
  });
});

describe.each([
  ['CPU', rowsRoutine],
  ['GPU', (analysis, source) => rowRoutines(analysis, source, 64).turns],
])("the %s engine's undo log", (_, routineFor) => {
  const Window = actor('Window', {
    key: dense(8),
    state: { items: array(i32, 4) },
    messages: { put: { args: { at: i32, value: i32 } } },
  });

  /** How many arrays the kernel writes to: the state, the failures and its own, and the log if it has one. */
  function arraysWritten(put) {
    const analysis = analysePlan(makePlan([behaviourOf(Window.implement({ put }))], 0, {}, () => true));
    const spaces = new Set();
    walkInstructions(
      routineFor(analysis, bulkSource(analysis, analysis.plan.methods[1])).machine.body,
      ({ kind, address }) => kind === 'store' && spaces.add(address.space),
    );
    return spaces.size;
  }

  test('is left out where nothing can fail after the first write', () => {
    const checksFirst = arraysWritten(({ state }, { at, value }) => {
      if (value < 0) throw new Error('negative');
      state.items[at] = value;
      state.items[0] = at;
    });
    const checksLast = arraysWritten(({ state }, { at, value }) => {
      state.items[0] = at;
      state.items[at] = value;
    });
    expect(checksFirst).toBe(checksLast - 1);
  });
});

describe('keys that leave no actor', () => {
  const Page = actor('Page', {
    key: u32,
    state: { hits: u32, words: array(u32, 4096) },
    events: { seen: { hits: u32 } },
    messages: { hit: {}, refuse: {}, read: { readonly: true, args: { plus: u32 }, returns: u32 } },
  });
  const pages = Page.implement({
    hit: ({ state }) => void state.hits++,
    refuse() {
      throw new Error('No.');
    },
    read({ state, emit }, { plus }) {
      if (plus % 1000 === 999) throw new Error('No.');
      emit.seen({ hits: state.hits });
      return state.hits + plus;
    },
  });
  const keys = Uint32Array.from(upTo(8000));

  test('take little room at any time in a readonly call, whose rows still come in order', async () => {
    const silo = await start({ actors: [pages], device: 'cpu', limits: { deviceBytes: 64 << 20, hostBytes: 0 } });
    await silo.many(Page, Uint32Array.of(5, 7000)).hit();
    const events = silo.events(Page, 'seen');
    const { values, errors } = await silo.many(Page, keys).read({ plus: keys });
    const fails = (key) => key % 1000 === 999;
    expect(values).toEqual(keys.map((key) => (fails(key) ? 0 : key + Number(key === 5 || key === 7000))));
    expect(errors.map(({ index }) => index)).toEqual([...keys].filter(fails));
    expect((await events.next()).value.keys).toEqual(keys.filter((key) => !fails(key)));
  });

  test('give their room back after turns that failed', async () => {
    const silo = await start({ actors: [pages], device: 'cpu' });
    await silo.get(Page, 5).hit();
    using count = vi.spyOn(SlotTable.prototype, 'countActors');
    using rebuild = vi.spyOn(SlotTable.prototype, 'rebuild');
    expect((await silo.many(Page, keys).refuse()).errors).toHaveLength(keys.length);
    expect(count).toHaveBeenCalledTimes(rebuild.mock.calls.length);
    expect(silo.backend.allocatedBytes).toBeLessThan(16 << 20);
    expect(await silo.get(Page, 5).read({ plus: 0 })).toBe(1);
  });
});
