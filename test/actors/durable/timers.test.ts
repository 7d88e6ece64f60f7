import { actor, array, f64, startSilo, u32, u8 } from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { systemClock } from '../../../src/base/clock.js';
import { startOnDevices } from '../../../src/silo/start-devices.js';
import { temporaryFolder } from '../../support/folder.js';
import { leaveOut } from '../../support/left-out.js';
import { start } from '../../support/silo.js';
import { IS_FULL, ONLY_IN_FULL } from '../../support/sizes.js';
import { expectRejection, upTo } from '../fixtures.js';
import { Bell, bells, eventually, keysOf, once } from './bells.js';
import { RESTLESS, TestStore } from './fixtures.js';

const open = (store, actors = [bells], options = {}, durability = {}) =>
  start({ actors, device: 'cpu', clock: 'manual', ...options }, { store, durability });
const fullTest = IS_FULL ? test : (name) => leaveOut(name, ONLY_IN_FULL);
const ringsOf = (silo) => silo.sum(Bell, ({ state }) => state.rings);

test('a manual time is stored, and only a silo that names its clock opens it', async () => {
  const store = new TestStore();
  const silo = await open(store);
  await silo.get(Bell, 1).set(once(100));
  await silo.advance(60);
  const [crashed, stored] = [await store.copy(), await store.range([])];
  await expectRejection(open(crashed, [bells], { clock: undefined }), 'STORAGE_INCOMPATIBLE', 'time 60 of a manual');
  expect(await crashed.range([])).toEqual(stored);

  const next = await open(await store.copy());
  expect([await next.get(Bell, 2).set(once(Infinity)), await ringsOf(next)]).toEqual([60, 0]);
  const real = await open(crashed, [bells], { clock: 'real' });
  expect(await ringsOf(real)).toBe(1);
  await real.stop();
  expect(await ringsOf(await open(crashed, [bells], { clock: undefined }))).toBe(1);
});

describe('an `advance`', () => {
  test('that is aborted leaves whole milliseconds, and the next goes on from there', async () => {
    const store = new TestStore();
    const [silo, stopping] = [await open(store), new AbortController()];
    await silo.get(Bell, 1).set({ afterMs: 1, periodMs: 1 });
    void silo
      .events(Bell, 'echoed', { signal: stopping.signal })
      .next()
      .then(() => stopping.abort());
    await expectRejection(silo.advance(2 ** 50, { signal: stopping.signal }), 'OUTCOME_UNKNOWN');
    const reachedMs = await silo.get(Bell, 2).set(once(Infinity));
    const next = await open(await store.copy());
    expect(await ringsOf(next)).toBe(reachedMs);
    await next.advance(reachedMs + 5);
    expect(await ringsOf(next)).toBe(reachedMs + 5);
  });

  fullTest('waits for a slow reader of events, and says so if it times out', async () => {
    const Beacon = actor('Beacon', {
      key: u32,
      state: {},
      timers: ['flash'],
      messages: { light: {} },
      events: { flashed: { glare: array(f64, 2000) } },
    });
    const beacons = Beacon.implement({
      light: ({ timers }) => timers.flash.set(1),
      flash({ timers, now, emit }) {
        emit.flashed({ glare: new Float64Array(2000) });
        timers.flash.set(now + 1);
      },
    });
    const silo = await open(undefined, [beacons]);
    const feed = silo.events(Beacon, 'flashed');
    await silo.get(Beacon, 1).light();
    const isHeld = ({ message }) => /waiting for a consumer/.test(message);
    await eventually(() => silo.advance(2000, { timeoutMs: 20 }).then(() => expect.unreachable(), isHeld));
    const flashes = keysOf(feed);
    await silo.advance(2000);
    await eventually(() => flashes.length === 2000);
  });
});

describe('a stored type', () => {
  const kettles = (contract, handlers = {}, options = {}) =>
    actor('Kettle', {
      key: u32,
      state: { log: f64, water: array(u32, 600) },
      messages: { fill: {} },
      ...contract,
    }).implement({ fill: ({ state }) => void (state.water[599] = 7), ...handlers }, options);
  const boil = ({ state }, { atMs }) => void (state.log = 1000 * state.log + atMs);
  const cool = ({ state }, { atMs }) => void (state.log = 1000 * state.log + atMs + 500);

  async function life(store, implementation, toMs) {
    await using silo = await open(store, [implementation]);
    await silo.advance(toMs);
    return (await silo.scan(implementation.type)).state;
  }

  async function filled(implementation) {
    const store = new TestStore();
    await using silo = await open(store, [implementation]);
    await silo.get(implementation.type, 1).fill();
    return store;
  }

  const fill = ({ state, key, timers }) =>
    void ((state.water[599] = 7), timers.boil.set(10 * key), timers.cool.set(20 * key));
  const first = kettles({ timers: ['boil', 'cool'] }, { fill, boil, cool });

  test('fires each timer once, through restarts, for actors in host memory and on the disk too', async () => {
    // The actors take twice as much as these together.
    const limits = { deviceBytes: 256 << 10, hostBytes: 128 << 10 };
    const options = { actors: [first], device: 'cpu', clock: 'manual', storage: temporaryFolder(), limits };
    const keys = upTo(320, (i) => i + 1);
    for (const toMs of [0, 1500, 7000]) {
      await using silo = await start(options, { durability: RESTLESS });
      if (toMs === 0) await Promise.all(keys.map((key) => silo.get(first.type, key).fill()));
      await silo.advance(toMs);
      const logs = keys.map((key) => (20 * key <= toMs ? 10_020 * key + 500 : 10 * key <= toMs ? 10 * key : 0));
      expect([...(await silo.scan(first.type, undefined, { fields: ['log'] })).state.log]).toEqual(logs);
    }
  });

  test('keeps its timers by name as others are added, reordered and dropped, with no new version', async () => {
    const store = await filled(first);
    const reordered = kettles({ timers: ['drain', 'cool', 'boil'] }, { drain: boil, boil, cool });
    expect((await life(store, reordered, 10)).log[0]).toBe(10);

    const [before, without] = [
      await store.range([]),
      (dropped) => kettles({ timers: ['cool'] }, { cool }, { dropped }),
    ];
    await expectRejection(open(store, [without(['drain'])]), 'UPGRADE_FAILED', 'the timer boil');
    expect(await store.range([])).toEqual(before);
    const { log, water } = await life(store, without(['drain', 'boil']), 30);
    expect([log[0], water[599]]).toEqual([10_520, 7]);
  });

  fullTest('gets an expiry from the start at which `ttlMs` is added, and loses it when that goes', async () => {
    const [lasting, expiring] = [kettles({}), kettles({ ttlMs: 100 })];
    const store = await filled(lasting);
    await life(store, lasting, 50);
    expect((await life(store, expiring, 149)).water[599]).toBe(7);
    expect((await life(await store.copy(), expiring, 150)).log).toHaveLength(0);
    expect((await life(store, lasting, 1000)).water[599]).toBe(7);
  });

  test('keeps its timers through an upgrade, which can read `old` and set more', async () => {
    const fill = ({ state, timers }) => void ((state.water[599] = 7), timers.boil.set(10));
    const store = await filled(kettles({ timers: ['boil'], ttlMs: 100 }, { fill, boil }));
    const next = kettles(
      { version: 2, state: { cups: u8, log: f64 }, timers: ['cool', 'boil'], ttlMs: 100 },
      { fill() {}, boil, cool },
      { dropped: ['water'], upgrade: ({ state, old, timers }) => timers.cool.set(20 + (state.cups = old.water[599])) },
    );
    expect(await life(store, next, 0)).toEqual({ cups: Uint8Array.of(7), log: Float64Array.of(0) });
    expect((await life(store, next, 126)).log[0]).toBe(10_527);
    expect((await life(store, next, 127)).log).toHaveLength(0);
  });
});

describe('a folder of shards', () => {
  const options = () => ({ actors: [bells], devices: ['cpu'], shards: 2, storage: temporaryFolder() });

  test('gives the events of overdue timers to all who subscribe just after its start', async () => {
    const own = options();
    {
      await using silo = await startSilo({ ...own, clock: 'manual' });
      await silo.many(Bell, Uint32Array.from(upTo(10))).set(once(5));
    }
    await using silo = await startSilo({ ...own, clock: 'real' });
    const readers = [
      silo.events(Bell, 'rang'),
      silo.events(Bell, 'echoed'),
      silo.events(Bell, 'rang', { consumer: 'new' }),
    ].map(keysOf);
    await eventually(async () => (await silo.sum(Bell, ({ state }) => state.heard)) === 10);
    await eventually(() => readers.every((keys) => keys.length === 10));
  });

  test('starts, though its timers never stop sending between shards', async () => {
    const own = options();
    // Timers fall due faster than any disk could sync.
    const clock = { ...systemClock, now: () => Math.floor(100 * systemClock.monotonicMs()) };
    for (const life of [1, 2]) {
      await using silo = await startOnDevices(own, { clock });
      await silo.many(Bell, Uint32Array.from(upTo(10))).set({ afterMs: 1, periodMs: 1 });
      await eventually(async () => (await ringsOf(silo)) > 30 * life);
    }
    await using silo = await startSilo({ ...own, clock: 'manual' });
    await silo.advance(0);
    await eventually(async () => (await silo.sum(Bell, ({ state }) => state.rings - state.heard)) === 0);
  });
});
