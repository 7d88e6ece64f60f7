import { describe, expect, test } from 'vitest';
import { actor, f64, struct, text, u32 } from 'gpu-actors';
import { systemClock } from '../../../src/base/clock.js';
import { expectRejection } from '../fixtures.js';
import { bulkOutcomeOf, outcomeOf, start } from '../../support/silo.js';
import { testClock, TestStore, until } from './fixtures.js';

const Receipt = struct({ total: f64, note: text(4) });
const Till = actor('Till', {
  key: u32,
  state: { total: f64 },
  messages: {
    add: { args: { amount: u32 }, returns: Receipt },
    spin: {},
    bump: { returns: f64 },
    mix: { args: { a: u32, b: u32 } },
    loop: {},
  },
});
const tills = Till.implement({
  add({ state }, { amount }) {
    if (state.total + amount > 100) throw new Error('full');
    return { total: (state.total += amount), note: 'ok' };
  },
  spin({ state, send, key }) {
    state.total++;
    send(Till, key).spin();
  },
  bump: ({ state }) => ++state.total,
  mix: ({ state }, { a, b }) => void (state.total += a * b),
  loop({ state }) {
    for (;;) state.total++;
  },
});

const open = (internals) => start({ actors: [tills], device: 'cpu', limits: { rounds: 2 } }, internals);
const totalOf = (silo) => silo.sum(Till, ({ state }) => state.total);

const everyKind = (silo) =>
  Promise.all([
    outcomeOf(silo.get(Till, 1, { idempotencyKey: 'single' }).add({ amount: 5 })),
    outcomeOf(silo.get(Till, 1, { idempotencyKey: 'thrown' }).add({ amount: 99 })),
    bulkOutcomeOf(silo.many(Till, Uint32Array.of(1, 2, 1), { idempotencyKey: 'many' }).add({ amount: 50 })),
    bulkOutcomeOf(silo.all(Till, { idempotencyKey: 'all' }).add({ amount: 1 })),
    outcomeOf(silo.get(Till, 3, { idempotencyKey: 'partly' }).spin()),
  ]);

describe.each(['durable', 'in memory'])('a call with an idempotency key, %s,', (kind) => {
  const internals = () => (kind === 'durable' ? { store: new TestStore() } : {});

  test('runs once, and gets the same answer each time', async () => {
    const given = internals();
    const silo = await open(given);
    const [first, atOnce] = await Promise.all([everyKind(silo), everyKind(silo)]);
    expect(first).toMatchObject([
      { value: { total: 5, note: 'ok' } },
      { error: { code: 'HANDLER_THREW', reason: 'full' } },
      { values: { total: Float64Array.of(55, 50, 0) }, errors: [{ index: 2, reason: 'full' }] },
      { keys: Uint32Array.of(1, 2), values: { note: ['ok', 'ok'] } },
      { error: { code: 'PARTLY_APPLIED' } },
    ]);
    const later = given.store ? await open({ store: await given.store.copy() }) : silo;
    expect([atOnce, await everyKind(later)]).toEqual([first, first]);
    expect(await totalOf(later)).toBe(110);
  });

  test('runs to its end although it is given up, and fills a device array again', async () => {
    const silo = await open({ ...internals(), cpu: { chunkBytes: 1200, inlineRows: 0 } });
    const [abort, keys, into] = [new AbortController(), new Uint32Array(5000), new Float64Array(5000)];
    const call = silo.many(Till, keys, { signal: abort.signal, idempotencyKey: 'k' }).bump(undefined, { into });
    await until(() => into[0] > 0);
    abort.abort();
    await expectRejection(call, 'OUTCOME_UNKNOWN');
    using onDevice = await silo.device.allocate(f64, 5000);
    await silo.many(Till, keys, { idempotencyKey: 'k' }).bump(undefined, { into: onDevice });
    expect([(await onDevice.read()).at(-1), await totalOf(silo)]).toEqual([5000, 5000]);
  });
});

test('refuses a bad key, or one that another call has used', async () => {
  const silo = await open({});
  const add = (idempotencyKey, key, amount) => silo.get(Till, key, { idempotencyKey }).add({ amount });
  await add('k', 1, 1);
  for (const call of [
    ['k', 2, 1],
    ['k', 1, 2],
    ['', 1, 1],
    [5, 1, 1],
  ])
    await expectRejection(add(...call), 'INVALID_ARGUMENT', 'idempotencyKey');
  expect(await totalOf(silo)).toBe(1);
});

test('tells calls apart by their values, wherever and however those are passed', async () => {
  const silo = await open({});
  const [keys, a] = [Uint32Array.of(1, 2), Uint32Array.of(1, 2)];
  const mix = (keys, args) => silo.many(Till, keys, { idempotencyKey: 'k' }).mix(args);
  const upload = (...values) => silo.device.upload(Uint32Array.from(values));
  await mix(await upload(1, 2), { a: await upload(1, 2), b: 3 });
  await mix(keys, { a, b: 3 });
  for (const other of [
    [await upload(1, 3), { a: await upload(1, 2), b: 3 }],
    [await upload(1, 2), { a: await upload(1, 9), b: 3 }],
    [keys, { a: 1, b: Uint32Array.of(2, 3) }],
  ])
    await expectRejection(mix(...other), 'INVALID_ARGUMENT', 'another call');
  expect(await totalOf(silo)).toBe(9);
});

test('is cut short some time after it was given up, and says so to each retry', async () => {
  let endGrace;
  const after = (delayMs, action, options) =>
    delayMs === 5000 ? ((endGrace = action), () => {}) : systemClock.after(delayMs, action, options);
  const silo = await open({ clock: { ...systemClock, after } });
  const keys = new Uint32Array(1e6).map((_, i) => i);
  const loop = (timeoutMs) => silo.many(Till, keys, { idempotencyKey: 'k', timeoutMs }).loop();
  await expectRejection(loop(300), 'OUTCOME_UNKNOWN');
  endGrace();
  await expectRejection(loop(Infinity), 'PARTLY_APPLIED', 'given up');
  expect(await silo.get(Till, 1).bump()).toBe(1);
});

test('makes a retry safe after a failed commit, and is forgotten after a day', async () => {
  const [store, clock] = [new TestStore(), testClock()];
  const silo = await open({ store, clock });
  const bump = (idempotencyKey) => silo.get(Till, 1, { idempotencyKey }).bump();
  store.fillDisk();
  await expectRejection(bump('k'), 'OUTCOME_UNKNOWN');
  store.mend();
  clock.time += 23 * 3600_000;
  expect([await bump('k'), await bump('k')]).toEqual([1, 1]);
  clock.time += 2 * 3600_000;
  await bump(undefined);
  expect((await store.bytes('actors', 'reply')) + (await store.range(['actors', 'expiry'])).length).toBe(0);
  expect(await bump('k')).toBe(3);
});

test('outlasts a step of the wall clock, and is forgotten once its time has really passed', async () => {
  const [store, clock, dayMs] = [new TestStore(), testClock(), 24 * 3600_000];
  const silo = await open({ store, clock });
  const bump = (idempotencyKey) => silo.get(Till, 1, { idempotencyKey }).bump();
  await bump('k');
  clock.stepMs = 30 * dayMs;
  clock.time += 23 * 3600_000;
  expect([await bump('later'), await bump('k')]).toEqual([2, 1]);
  for (let day = 0; day < 3; day++) await ((clock.time += dayMs), bump(undefined));
  expect(await store.bytes('actors', 'reply')).toBe(0);
});
