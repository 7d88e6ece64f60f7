import { expect, test } from 'vitest';
import { actor, f64, Grain, u32, u8 } from 'gpu-actors';
import { expectRejection, upTo } from '../fixtures.js';
import { start } from '../../support/silo.js';
import { TestStore } from './fixtures.js';

const contract = {
  key: u32,
  state: { rings: u32 },
  events: { other: { x: f64 }, rang: { rings: u32 } },
  messages: { ring: {} },
};
const Bell = actor('Bell', contract);
const bells = Bell.implement({
  ring({ state, emit }) {
    emit.other({ x: 1 });
    emit.rang({ rings: ++state.rings });
  },
});

const open = (store, durability = {}) => start({ actors: [bells], device: 'cpu' }, { store, durability });
const subscribe = (silo, consumer) => silo.events(Bell, 'rang', { consumer });
const ring = (silo, times = 1) => silo.many(Bell, new Uint32Array(times)).ring();
const step = async (feed) => [...(await feed.next()).value.values.rings];

test('resumes each named consumer at the step that it had not gone past', async () => {
  const store = new TestStore();
  let silo = await open(store);
  void ring(silo);
  const [quick, idle] = [subscribe(silo, 'quick'), subscribe(silo, 'idle')];
  await silo.get(Bell, 0).ring();
  expect(await step(quick)).toEqual([2]);
  await ring(silo, 2);
  expect(await step(quick)).toEqual([3, 4]);
  await silo.stop();
  expect(await idle.next()).toEqual({ done: true });

  silo = await open(store);
  await ring(silo);
  silo = await open(await store.copy());
  expect(await step(subscribe(silo, 'quick'))).toEqual([3, 4, 5]);
  expect(await step(subscribe(silo, 'idle'))).toEqual([2, 3, 4, 5]);
});

test('stores events only while a named consumer has yet to pass them', async () => {
  const store = new TestStore();
  const silo = await open(store);
  await ring(silo);
  expect(await store.bytes('actors', 'event')).toBe(0);
  const older = subscribe(silo, 'a');
  const waiting = older.next();
  const feed = subscribe(silo, 'a');
  expect(await waiting).toEqual({ done: true });
  await ring(silo, 100_000);
  expect(await step(feed)).toEqual(upTo(100_000, (i) => i + 2));
  const last = feed.next();
  await Promise.all([silo.count(Bell).then(() => silo.stop()), last]);
  expect(await store.bytes('actors', 'event')).toBe(0);
});

test('drops the events of a consumer that is too far behind, and tells it once', async () => {
  const store = new TestStore();
  const silo = await open(store, { keptEventBytes: 10_000 });
  const attached = subscribe(silo, 'attached');
  await subscribe(silo, 'away').return();
  await ring(silo, 1000);
  expect(await store.bytes('actors', 'event')).toBe(0);
  await expectRejection(attached.next(), 'EVENTS_MISSED');
  await expectRejection(subscribe(silo, 'away').next(), 'EVENTS_MISSED');
  await ring(silo);
  for (const name of ['attached', 'away']) expect(await step(subscribe(silo, name))).toEqual([1001]);
});

test('gives older events in their present layout, and then those of an upgrade', async () => {
  const store = new TestStore();
  const silo = await open(store);
  subscribe(silo, 'a');
  await ring(silo);
  await silo.stop();
  const Next = actor('Bell', { ...contract, version: 2, events: { rang: { loud: u8, rings: f64 } }, messages: {} });
  const actors = [Next.implement({}, { upgrade: ({ emit }) => emit.rang({ loud: 9, rings: 0.5 }) })];
  const feed = (await start({ actors, device: 'cpu' }, { store })).events(Next, 'rang', { consumer: 'a' });
  expect((await feed.next()).value.values).toEqual({ loud: Uint8Array.of(0, 9), rings: Float64Array.of(1, 0.5) });
});

test('refuses a bad name, and one consumer too many', async () => {
  const silo = await open(new TestStore());
  for (const name of ['', 7, 'x'.repeat(257), '\udc00']) expect(() => subscribe(silo, name)).toThrow(/consumer is/);
  await expectRejection(upTo(101, (i) => subscribe(silo, `c${i}`))[100].next(), 'LIMIT_EXCEEDED');
});

test('forgets a consumer on request, and one whose grain unsubscribes', async () => {
  class Listener extends Grain {
    static id = 'Listener';
    async hear() {}
    async listen(on) {
      const events = this.context.silo.stream(Bell, 'rang');
      await (on ? this.context.subscribe(events, 'hear') : this.context.unsubscribe(events));
    }
  }
  const store = new TestStore();
  const silo = await start({ actors: [bells, Listener], device: 'cpu' }, { store });
  const feed = subscribe(silo, 'away');
  // More than the number of consumers that an event may have.
  for (let i = 0; i < 202; i++) await silo.get(Listener, 0).listen(i % 2 === 0);
  await ring(silo);
  expect(await store.bytes('actors', 'event')).toBeGreaterThan(0);
  await silo.stream(Bell, 'rang').forget('away');
  expect(await feed.next()).toEqual({ done: true });
  await ring(silo);
  expect(await store.bytes('actors', 'event')).toBe(0);
});
