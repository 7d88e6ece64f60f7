// Commits that change much of a table: their records, the snapshots that they stand for, and when they are sealed.

import { expect, test } from 'vitest';
import { actor, array, dense, u16, u32, u8 } from 'gpu-actors';
import { systemClock } from '../../../src/base/clock.js';
import { ALL_DEVICES } from '../../support/devices.js';
import { start } from '../../support/silo.js';
import { upTo } from '../fixtures.js';
import { testClock, TestStore, until } from './fixtures.js';

function talliesOf(key, state = { total: u32 }) {
  const messages = { add: { args: { amount: u32 }, returns: u32 } };
  return actor('Tally', { key, state, messages }).implement({
    add({ state, remove }, { amount }) {
      state.total += amount;
      if (amount === 0) remove();
      return state.total;
    },
  });
}

async function open(tallies, { device = 'cpu', clock = testClock(), ...durability } = {}) {
  const store = new TestStore();
  const silo = await start({ actors: [tallies], device }, { store, clock, durability });
  store.commits = [];
  const add = (keys, amount = 1, options = undefined) => silo.many(tallies.type, keys).add({ amount }, options);
  async function expectRecovered() {
    const recovered = await start({ actors: [tallies], device: 'cpu' }, { store: await store.copy() });
    const [found, expected] = [await recovered.scan(tallies.type), await silo.scan(tallies.type)];
    const digestOf = ({ keys, state }) => [keys.join(), state.total.join()];
    expect(digestOf(found)).toEqual(digestOf(expected));
  }
  return { store, silo, add, expectRecovered };
}

const keysBelow = (count, isWanted = () => true) => Uint32Array.from(upTo(count).filter(isWanted));

test.each([
  { name: 'dense', key: dense(300), state: { total: u32 } },
  { name: 'hashed', key: u32, state: { total: u32, rest: array(u32, 40), last: u8 } },
  ...ALL_DEVICES.filter((device) => device !== 'cpu').map((device) => ({ name: device, device, key: dense(300) })),
])('recovers any share of changed and removed actors: $name', async ({ key, state, device }) => {
  for (const minLogBytes of [0, Infinity]) {
    const { add, expectRecovered } = await open(talliesOf(key, state), { device, minLogBytes, minSweepBytes: 1 });
    for (const step of [1, 2, 100, 1, 7, 3, 32, 1]) {
      const keys = keysBelow(300, (each) => each % step === step - 1);
      const amounts = keys.map((each) => (each + step) % 11);
      await add(keys, amounts);
      await expectRecovered();
    }
  }
});

test('stores a commit that changes most actors as the snapshot, and others as changes', async () => {
  const [count, entryBytes] = [10_000, 8];
  const { store, add, expectRecovered } = await open(talliesOf(dense(count)), { minLogBytes: 1000 });
  const inTables = (bytes) => Math.round((10 * bytes) / (count * entryBytes)) / 10;
  const logged = [];
  for (const tenths of [10, 9, 9, 6, 6, 6, 6, 6, 1]) {
    await add(keysBelow(count, (key) => key % 10 < tenths));
    logged.push(inTables(await store.bytes('actors', 'log')));
    await expectRecovered();
  }
  expect(store.commits.map(inTables)).toEqual([1, 1, 1, 0.6, 0.6, 0.6, 0.6, 1, 0.1]);
  expect(logged).toEqual([1, 1, 1, 1.6, 2.2, 2.8, 3.4, 1, 1.1]);
});

test('reuses the memory of a record only once it is durable', async () => {
  const { store, add, expectRecovered } = await open(talliesOf(u32, { total: u32, spare: u16 }), { deferredMs: 0 });
  await add(keysBelow(30_000));
  const buffers = [];
  const commit = store.commit.bind(store);
  store.commit = (writes) => (buffers.push(writes[0].value.buffer), commit(writes));
  await add(keysBelow(30_000));
  await add(keysBelow(30_000));
  expect(buffers[1]).toBe(buffers[0]);

  // The table grows while a commit waits, which copies changes out again.
  const [resume, into] = [store.stall(), new Uint32Array(100_000)];
  const first = add(keysBelow(30_000));
  await until(() => buffers.length === 3);
  const waiting = Buffer.from(new Uint8Array(buffers[2]));
  const second = add(keysBelow(into.length), 5, { into });
  await until(() => into.at(-1) > 0);
  expect(waiting.equals(new Uint8Array(buffers[2]))).toBe(true);
  resume();
  await Promise.all([first, second]);
  await expectRecovered();
});

/** Makes four calls at once, and gives how many had run when the first commit began. */
async function callsInFirstCommit(keys, settings) {
  const { store, add, expectRecovered } = await open(talliesOf(dense(1000)), { deferredMs: Infinity, ...settings });
  const outputs = upTo(4, () => new Uint32Array(keys.length));
  let ran;
  store.around = (apply) => ((ran ??= outputs.filter(([total]) => total > 0).length), apply());
  await Promise.all(outputs.map((into) => add(keys, 1, { into })));
  await expectRecovered();
  return ran;
}

test('defers a seal behind waiting batches only if changes are spread over a large table', async () => {
  expect(await callsInFirstCommit(keysBelow(1000), { deferredBytes: 8000 })).toBe(4);
  expect(await callsInFirstCommit(keysBelow(1000), { deferredBytes: 8001 })).toBe(1);
  expect(await callsInFirstCommit(keysBelow(100), { deferredBytes: 1 })).toBe(1);
});

test('ends the deferral when its time is up, or when too many outputs wait', async () => {
  const after = (delayMs, action, options) =>
    delayMs === 123 ? (queueMicrotask(action), () => {}) : systemClock.after(delayMs, action, options);
  const clock = { ...testClock(), after };
  expect(await callsInFirstCommit(keysBelow(1000), { deferredBytes: 1, deferredMs: 123, clock })).toBe(1);
  expect(await callsInFirstCommit(keysBelow(1000), { deferredBytes: 1, held: 2 })).toBe(2);
});
