// Timers, answers and dead letters when the device or the host is full.

import { actor, f64, GpuActorsError, u32 } from 'gpu-actors';
import { expect, onTestFinished, test, vi } from 'vitest';
import { ActorEngine } from '../../src/engine/actor-engine.js';
import { EngineDevice } from '../../src/engine/engine-device.js';
import { DueTimers } from '../../src/engine/timers/due-timers.js';
import { LocalNetwork } from '../../src/sharding/local-network.js';
import { startOnDevices } from '../../src/silo/start-devices.js';
import { startWith } from '../../src/silo/start-direct.js';
import { drain, start } from '../support/silo.js';
import { expectRejection, upTo } from './fixtures.js';

const keysUpTo = (count) => Uint32Array.from(upTo(count));
const FULL = { deviceBytes: 20_000, hostBytes: 40_000 };

const Till = actor('Till', {
  key: u32,
  state: { taken: u32, settled: u32, refunded: u32 },
  messages: {
    pay: { args: { first: u32, count: u32 } },
    crowd: { args: { count: u32 } },
    leave: {},
    take: {},
    settled: {},
    refund: {},
  },
});
const tills = Till.implement({
  pay({ send }, { first, count }) {
    for (let to = first; to < first + count; to++)
      send(Till, to).take({}, { onReply: { settled: {} }, onError: { refund: {} } });
  },
  crowd({ send }, { count }) {
    for (let i = 0; i < count; i++) send(Till, 1e6 + i).leave();
  },
  leave({ key, send, remove }) {
    send(Till, 4 * key).take({}, { onReply: { settled: {} }, onError: { refund: {} } });
    remove();
  },
  take({ key, state }) {
    if (key % 4 === 1) throw new Error('shut');
    state.taken++;
  },
  settled: ({ state }) => void state.settled++,
  refund: ({ state }) => void state.refunded++,
});

function spyOn(object, method) {
  const spy = vi.spyOn(object, method);
  onTestFinished(() => spy.mockRestore());
  return spy;
}

test('a shard that has no room for a whole delivery runs it in pieces, and answers every message', async () => {
  await using silo = await startOnDevices({ actors: [tills], devices: ['cpu'], shards: 2 }, {});
  const [{ deliver }, allocate] = [LocalNetwork.prototype, spyOn(EngineDevice.prototype, 'allocate')];
  await silo.many(Till, keysUpTo(8000)).settled();
  spyOn(LocalNetwork.prototype, 'deliver').mockImplementation(function (envelope, onReply) {
    if (envelope.request.op === 'mail') allocate.mockRejectedValue(new GpuActorsError('OUT_OF_MEMORY', 'Full.'));
    deliver.call(this, envelope, onReply);
  });
  await silo.get(Till, 0).pay({ first: 0, count: 8000 });
  expect(allocate.mock.settledResults.at(-1).type).toBe('rejected');
  const { state } = await silo.scan(Till, ({ key }) => key === 0);
  expect([state.settled[0], state.refunded[0]]).toEqual([6001, 2000]);
  expect(await silo.sum(Till, ({ state }) => state.taken)).toBe(6000);
});

test('answers become dead letters if their own actors have no room', async () => {
  const silo = await start({ actors: [tills], device: 'cpu', limits: FULL });
  const letters = drain(silo.deadLetters());
  await expectRejection(silo.get(Till, 0).crowd({ count: 600 }), 'PARTLY_APPLIED');
  const answered = await silo.sum(Till, ({ state }) => state.settled + state.refunded);
  await silo.stop();
  const unanswered = (await letters).length;
  expect(unanswered).toBeGreaterThan(0);
  expect(answered + unanswered).toBe(600);
});

test('one-way calls that have no room are dead letters, and what the others sent is answered', async () => {
  // A large batch of them then runs as rows, as on a GPU.
  const startEngine = (backend, plan, setting) =>
    ActorEngine.start(backend, plan, {
      ...setting,
      makeExecutor: async (context) => ({ ...(await setting.makeExecutor(context)), sendsAsRows: 100 }),
    });
  await using silo = await startWith({ actors: [tills], device: 'cpu', limits: FULL }, { startEngine });
  // This keeps the silo busy, so that the sends wait and go as one batch.
  const counting = silo.all(Till).settled();
  for (let key = 0; key < 2000; key++) silo.send(Till, key).pay({ first: 0, count: 1 });
  const [{ failed }] = await Promise.all([silo.flush(), counting]);
  expect(failed).toBeGreaterThan(0);
  expect(failed + (await silo.sum(Till, ({ state }) => state.settled))).toBe(2000);
});

test('actors in host memory come in ahead of their timers, so that few milliseconds need the host', async () => {
  const Snooze = actor('Snooze', {
    key: u32,
    state: { wokeMs: f64 },
    timers: ['wake'],
    messages: { set: { args: { atMs: f64 } } },
  });
  const snoozes = Snooze.implement({
    set: ({ timers }, { atMs }) => timers.wake.set(atMs),
    wake({ state, timers, now }) {
      state.wokeMs += now;
      timers.wake.set(1e9);
    },
  });
  const silo = await start({ actors: [snoozes], device: 'cpu', clock: 'manual', limits: { deviceBytes: 50_000 } });
  const atMs = Float64Array.from(upTo(3000), (i) => 1 + ((i * 7919) % 3000));
  const gather = spyOn(DueTimers.prototype, 'gather');
  await silo.many(Snooze, keysUpTo(3000)).set({ atMs });
  await silo.advance(3000);
  expect((await silo.scan(Snooze)).state.wokeMs).toEqual(atMs);
  expect(gather.mock.calls.length).toBeGreaterThan(0);
  expect(gather.mock.calls.length).toBeLessThan(100);
});
