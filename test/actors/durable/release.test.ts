import { setTimeout } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { actor, u32 } from 'gpu-actors';
import { Counter, counters, expectRejection, upTo } from '../fixtures.js';
import { start } from '../../support/silo.js';
import { testClock, TestStore, until } from './fixtures.js';

const Bell = actor('Bell', {
  key: u32,
  state: { rings: u32 },
  events: { rang: { rings: u32 } },
  messages: { ring: {}, echo: { readonly: true }, crack: {}, relay: {} },
});
const bells = Bell.implement({
  ring: ({ state, emit }) => emit.rang({ rings: ++state.rings }),
  echo: ({ state, emit }) => emit.rang({ rings: state.rings }),
  crack() {
    throw new Error('cracked');
  },
  relay: ({ send }) => send(Bell, 0).crack(),
});

async function open({ store = new TestStore(), actors = [counters], ...internals } = {}) {
  const clock = testClock();
  return { store, clock, silo: await start({ actors, device: 'cpu' }, { store, clock, ...internals }) };
}
const totalIn = async (store) =>
  (await open({ store: await store.copy() })).silo.sum(Counter, ({ state }) => state.total);

test('holds back events that come as columns too', async () => {
  const { silo, store } = await open({ actors: [bells] });
  const [keys, resume] = [Uint32Array.from(upTo(3000)), store.stall()];
  let batch;
  const arrived = silo
    .events(Bell, 'rang')
    .next()
    .then(({ value }) => (batch = value));
  const call = silo.many(Bell, keys).ring();
  await setTimeout(200);
  expect(batch).toBeUndefined();
  resume();
  await Promise.all([call, arrived]);
  expect(batch).toEqual({ keys, values: { rings: keys.map(() => 1) } });
});

test('releases nothing before it is durable, then all in order, and later batches share a commit', async () => {
  const { silo, store } = await open({ actors: [counters, bells] });
  const [events, deadLetters, order] = [silo.events(Bell, 'rang'), silo.deadLetters(), []];
  const note = (name, promise) => promise.finally(() => order.push(name)).catch(() => {});
  const [resume, before, into] = [store.stall(), store.commits.length, new Float64Array(1)];
  const calls = [
    note('single', silo.get(Counter, 1).add({ amount: 1 })),
    note('query', silo.count(Counter)),
    note('read', silo.get(Counter, 1).read()),
    note('failure', silo.get(Bell, 1).crack()),
    note('tables', silo.setTables(Bell, {})),
    note('ring', silo.get(Bell, 1).ring()),
    note('relay', silo.get(Bell, 1).relay()),
    note('bulk', silo.many(Counter, Uint32Array.of(1)).add({ amount: 1 }, { into })),
  ];
  const late = silo.events(Bell, 'rang');
  const heard = [events.next(), deadLetters.next()];
  await until(() => into[0] === 2);
  expect(await Promise.race([...calls, ...heard, setTimeout(20, 'nothing')])).toBe('nothing');
  resume();
  await Promise.all([...calls, ...heard]);
  expect(order).toEqual(['single', 'query', 'read', 'failure', 'tables', 'ring', 'relay', 'bulk']);
  expect(store.commits.length - before).toBe(2);
  await silo.get(Bell, 1).ring();
  expect([...(await late.next()).value.values.rings]).toEqual([2]);
});

test('stores nothing for reads, and the same few bytes for a change however many actors there are', async () => {
  const { silo, store } = await open();
  await silo.many(Counter, Uint32Array.from(upTo(50_000))).add({ amount: 1 });
  store.commits = [];
  await Promise.all([silo.get(Counter, 1).read(), silo.count(Counter), silo.get(Counter, 99_999).read()]);
  expect(store.commits).toEqual([]);
  await silo.get(Counter, 1).add({ amount: 1 });
  expect(store.commits).toHaveLength(1);
  expect(store.commits[0]).toBeLessThan(150);
});

test('stops running batches while too many wait for the disk', async () => {
  const { silo, store } = await open({ durability: { held: 3 } });
  const resume = store.stall();
  const outputs = upTo(10, () => new Float64Array(1));
  const calls = outputs.map((into) => silo.many(Counter, Uint32Array.of(1)).add({ amount: 1 }, { into }));
  await until(() => outputs[2][0] > 0);
  await setTimeout(20);
  expect(outputs.filter(([total]) => total > 0)).toHaveLength(3);
  resume();
  await Promise.all(calls);
  expect(await totalIn(store)).toBe(10);
});

test('ends a call that waits for the disk at its deadline, or when the silo is cut off', async () => {
  const { silo, store } = await open();
  const resume = store.stall();
  const signal = new AbortController();
  const into = new Float64Array(1);
  const given = [
    silo.get(Counter, 1, signal).add({ amount: 1 }),
    silo.many(Counter, Uint32Array.of(1), signal).add({ amount: 1 }),
  ];
  const cut = [
    silo.get(Counter, 1).add({ amount: 1 }),
    silo.many(Counter, Uint32Array.of(1)).add({ amount: 1 }, { into }),
  ];
  await until(() => into[0] === 4);
  signal.abort();
  await Promise.all(given.map((call) => expectRejection(call, 'OUTCOME_UNKNOWN', 'aborted')));
  const stopped = silo.stop({ timeoutMs: 0 });
  await Promise.all(cut.map((call) => expectRejection(call, 'OUTCOME_UNKNOWN', 'stopped')));
  resume();
  await stopped;
  expect(await totalIn(store)).toBe(4);
});

test.each(['lost', 'applied'])(
  'answers nothing after a commit that failed and was %s, until one succeeds',
  async (fate) => {
    const { silo, store, clock } = await open({ actors: [counters, bells] });
    const events = silo.events(Bell, 'rang');
    await silo.get(Counter, 1).add({ amount: 1 });
    store.around = async (apply) => {
      if (fate === 'applied') await apply();
      throw new Error('no space');
    };
    const [write, ring, read] = [
      silo.get(Counter, 1).add({ amount: 10 }),
      silo.get(Bell, 1).ring(),
      silo.get(Counter, 1).read(),
    ];
    const unknown = [write, ring].map((call) => expectRejection(call, 'OUTCOME_UNKNOWN', 'no space'));
    await Promise.all([...unknown, expectRejection(read, 'STORAGE_ERROR')]);
    for (const waitMs of [0, 1000]) {
      clock.time += waitMs;
      for (const call of [
        () => silo.get(Counter, 1).read(),
        () => silo.count(Counter),
        () => silo.all(Counter).add({ amount: 100 }),
      ])
        await expectRejection(call(), 'STORAGE_ERROR', 'was not run');
    }
    const heard = events.next();
    expect(await Promise.race([heard, setTimeout(10, 'nothing')])).toBe('nothing');
    expect(await totalIn(store)).toBe(fate === 'lost' ? 1 : 11);

    store.mend();
    clock.time += 1000;
    expect(await silo.get(Counter, 1).read()).toBe(11);
    expect(await totalIn(store)).toBe(11);
    expect([...(await heard).value.keys]).toEqual([1]);
  },
);

test('stops although its disk is full', async () => {
  const { silo, store } = await open();
  store.fillDisk();
  await expectRejection(
    silo
      .all(Counter)
      .add({ amount: 1 })
      .then(() => silo.get(Counter, 1).add({ amount: 1 })),
    'OUTCOME_UNKNOWN',
  );
  await silo.stop();
  expect(await totalIn(store)).toBe(0);
});

test('keeps what ran of a call that was given up halfway', async () => {
  const { silo, store } = await open({ cpu: { chunkBytes: 160, inlineRows: 0 } });
  const [signal, into] = [new AbortController(), new Float64Array(100_000)];
  const call = silo.many(Counter, new Uint32Array(into.length), signal).add({ amount: 1 }, { into });
  await until(() => into[0] > 0);
  signal.abort();
  await expectRejection(call, 'OUTCOME_UNKNOWN');
  const total = await silo.get(Counter, 0).read();
  expect(total).toBeLessThan(into.length);
  expect(await totalIn(store)).toBe(total);
});
