import { describe, expect, test, vi } from 'vitest';
import { actor, f64, u32 } from 'gpu-actors';
import { startOnDevices } from '../../src/silo/start-devices.js';
import { start } from '../support/silo.js';
import { usualCases } from '../support/sizes.js';
import { Bell, bellHandlers, bells, keysOf, once, simulatedTime } from './durable/bells.js';
import { TestStore } from './durable/fixtures.js';
import { expectRejection, upTo } from './fixtures.js';

const HOUR_MS = 3600_000;

async function open(store = undefined, time = simulatedTime()) {
  const silo = await start(
    { actors: [bells], device: time.device, limits: { rounds: 50 } },
    { clock: time.clock, store },
  );
  return { ...time, time, silo, bell: silo.get(Bell, 1), rang: keysOf(silo.events(Bell, 'rang')) };
}

test('an idle silo wakes for each timer, and does not keep its process alive for one', async () => {
  const { world, clock, silo, rang } = await open();
  const after = vi.spyOn(clock, 'after');
  await silo.get(Bell, 1).set(once(2500));
  await silo.get(Bell, 2).set(once(40));
  await world.advance(39);
  expect(after.mock.calls.filter(([delayMs]) => delayMs > 0)).toEqual([
    [1000, expect.anything()],
    [40, expect.anything()],
  ]);
  for (const [passMs, keys] of [
    [0, []],
    [1, [2]],
    [2459, [2]],
    [1, [2, 1]],
  ]) {
    await world.advance(passMs);
    expect(rang).toEqual(keys);
  }
});

test('no call, send or query sees an overdue timer', async () => {
  const { clock, silo, bell } = await open();
  const ways = [
    () => bell.rings(),
    () => silo.get(Bell, 1, { timeoutMs: 1000 }).rings(),
    () => silo.get(Bell, 1, { idempotencyKey: 'key' }).rings(),
    async () => (await silo.many(Bell, Uint32Array.of(1)).rings()).values[0],
    async () => (await silo.all(Bell).rings()).values[0],
    () => silo.sum(Bell, ({ state }) => state.rings),
    async () => (silo.send(Bell, 1).look(), (await silo.scan(Bell)).state.heard[0]),
  ];
  for (const [i, look] of ways.entries()) {
    await bell.set(once(10));
    // No time elapses, so nothing wakes the silo.
    clock.skewMs += 10;
    expect(await look()).toBe(i + 1);
  }
});

test('a call that is made while timers fire does not join the batch that waits for them', async () => {
  const { clock, bell } = await open();
  await bell.set(once(10));
  clock.skewMs += 10;
  const setting = bell.set(once(0));
  await Promise.resolve();
  expect((await Promise.all([setting, bell.rings()]))[1]).toBe(2);
});

test('a periodic timer fires once after a long pause', async () => {
  const { world, clock, bell, rang } = await open();
  await bell.set({ afterMs: 10, periodMs: 10 });
  clock.freeze(20_000);
  await world.advance(20_025);
  expect(rang).toHaveLength(3);
});

test('a timer that sets itself for now, for ever, becomes a dead letter', async () => {
  const { world, silo, bell } = await open();
  await bell.set({ afterMs: 10, periodMs: 0 });
  await world.advance(10);
  expect((await silo.deadLetters().next()).value).toMatchObject({ message: 'ring', error: { code: 'LIMIT_EXCEEDED' } });
  await world.advance(100);
  expect(await bell.rings()).toBe(51);
});

test('`stop` leaves the timers that are due for the next start, whose first readers get their events', async () => {
  const store = new TestStore();
  const { clock, time, silo, bell, rang } = await open(store);
  await bell.set(once(10));
  clock.skewMs += 10;
  await silo.stop();
  const next = await open(store, time);
  const echoed = keysOf(next.silo.events(Bell, 'echoed', { consumer: 'new' }));
  await next.world.advance(0);
  expect([rang, next.rang, echoed]).toEqual([[], [1], [1]]);
});

describe('when the wall clock steps', () => {
  test('forward, an idle silo fires what that makes due within a second', async () => {
    const { world, clock, bell, rang } = await open();
    await bell.set(once(HOUR_MS));
    clock.skewMs += HOUR_MS;
    await world.advance(1000);
    expect(rang).toEqual([1]);
  });

  test.each([false, true])('back, time goes on, and a timer is hardly late (with a restart: %s)', async (restarts) => {
    const store = new TestStore();
    let life = await open(store);
    const setMs = await life.bell.set(once(10_000));
    if (restarts) await life.silo.stop();
    life.clock.skewMs -= HOUR_MS;
    if (restarts) life = await open(store, life.time);
    await life.world.advance(9999);
    expect(life.rang).toEqual([]);
    await life.world.advance(1200);
    expect(life.rang).toEqual([1]);
    expect(await life.bell.set(once(Infinity))).toBeGreaterThan(setMs + 10_000);
  });
});

test('timers wait for a store that fails, and an idle silo goes on by itself once it is mended', async () => {
  const store = new TestStore();
  const { world, silo, rang } = await open(store);
  for (const keys of [[1], [2, 3]]) {
    const before = [...rang];
    await silo
      .many(Bell, Uint32Array.from(keys))
      .set({ afterMs: Float64Array.from(keys, (_, i) => 10 + 200 * i), periodMs: -1 });
    store.fillDisk();
    await world.advance(500);
    expect(rang).toEqual(before);
    if (keys.length > 1) await expectRejection(silo.get(Bell, 3).rings(), 'STORAGE_ERROR');
    store.mend();
    await world.advance(200);
    expect(rang).toEqual([...before, ...keys]);
  }
  const next = await open(await store.copy());
  expect([...(await next.silo.many(Bell, Uint32Array.of(1, 2, 3)).rings()).values]).toEqual([1, 1, 1]);
});

describe.each(usualCases(['one engine', 'shards'], (kind) => kind === 'shards'))('on %s', (kind) => {
  test('timers send by themselves, and a pending one fires with the handlers that replaced its own', async () => {
    const { world, clock, device } = simulatedTime();
    await using silo = await (kind === 'shards'
      ? startOnDevices({ actors: [bells], devices: [device, device] }, { clock })
      : start({ actors: [bells], device }, { clock }));
    const rang = keysOf(silo.events(Bell, 'rang'));
    await silo
      .many(Bell, Uint32Array.from(upTo(20)))
      .set({ afterMs: Float64Array.from(upTo(20), (i) => 10 + i), periodMs: -1 });
    await world.advance(19);
    expect([rang.length, await silo.sum(Bell, ({ state }) => state.heard)]).toEqual([10, 10]);
    await silo.replace(Bell.implement({ ...bellHandlers, ring: ({ state }) => void (state.rings += 100) }));
    await world.advance(10);
    expect(await silo.sum(Bell, ({ state }) => state.rings)).toBe(1010);
  });
});

test("the engine's own arrays leave a timer's handler all of its 32 KiB", async () => {
  const Wide = actor('Wide', { key: u32, state: { last: f64 }, timers: ['fill'], messages: { arm: {} } });
  const wide = Wide.implement({
    arm: ({ timers }) => timers.fill.set(1),
    fill({ key, state }) {
      const values = new Float64Array(4096);
      values[key] = key;
      state.last = values[4095];
    },
  });
  const silo = await start({ actors: [wide], device: 'cpu', clock: 'manual' });
  await silo.many(Wide, Uint32Array.of(7, 4095)).arm();
  await silo.advance(9);
  expect((await silo.scan(Wide)).state.last).toEqual(Float64Array.of(0, 4095));
});
