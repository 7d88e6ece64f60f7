import { describe, expect, test } from 'vitest';
import { actor, array, f32, f64, i64, struct, text, u32, u8 } from 'gpu-actors';
import { expectRejection, upTo } from '../fixtures.js';
import { DEVICES } from '../../support/devices.js';
import { start, TINY } from '../../support/silo.js';
import { TestStore } from './fixtures.js';

const STATE = { balance: f64, owner: text(8), at: struct({ x: i64, z: u8 }), recent: array(u32, 3) };
const Account = actor('Account', {
  key: text(12),
  state: STATE,
  tables: { rates: array(u32) },
  events: { opened: { amount: f64 } },
  messages: { open: { args: { amount: f64 } } },
});
const accounts = Account.implement({
  open({ state, emit }, { amount }) {
    state.balance = amount;
    state.owner = 'Zoë';
    state.at.x = 2n ** 53n + 1n;
    state.recent[2] = Math.floor(amount);
    emit.opened({ amount });
  },
});
const KEYS = upTo(40, (i) => `account ${(i * 7) % 40}`);

async function stored(before = () => {}) {
  const store = new TestStore();
  const silo = await start({ actors: [accounts], device: 'cpu' }, { store });
  before(silo);
  await silo.setTables(Account, { rates: Uint32Array.of(1, 2, 3) });
  await silo.many(Account, KEYS).open({ amount: Float64Array.from(KEYS, (key) => Number(key.slice(8)) + 0.1) });
  await silo.stop();
  return store;
}

const next = (changes, options = {}) =>
  actor('Account', { ...Account.contract, messages: {}, version: 2, ...changes }).implement({}, options);
const open = (store, implementation, device = 'cpu') => start({ actors: [implementation], device }, { ...TINY, store });
const { balance: _, ...REST } = STATE;

describe.each(DEVICES)('on %s', (device) => {
  test('an upgrade reads every kind of stored field as `old`, and has no need of those of other versions', async () => {
    const renamed = next(
      { key: text(30), version: 3, state: { funds: f64, name: text(9), last: u32, x: i64 } },
      {
        dropped: Object.keys(STATE),
        upgrade({ state, old }, fromVersion) {
          if (fromVersion === 2) state.funds = old.wallet.cents / 100;
          else state.funds = old.balance;
          state.name = old.owner;
          state.last = old.recent[old.recent.length - 1];
          state.x = old.at.x;
        },
      },
    );
    const { keys, state } = await (await open(await stored(), renamed, device)).scan(renamed.type);
    const numbers = keys.map((key) => Number(key.slice(8)));
    expect(keys).toEqual(KEYS.toSorted());
    expect(state).toEqual({
      funds: Float64Array.from(numbers, (number) => number + 0.1),
      name: keys.map(() => 'Zoë'),
      last: Uint32Array.from(numbers),
      x: new BigInt64Array(40).fill(2n ** 53n + 1n),
    });
  });
});

test.each([
  ['a field', { state: { ...REST, funds: f64 } }, 'balance', 'the field balance'],
  ['an inner field', { state: { ...STATE, at: struct({ x: i64 }) } }, 'at.z', 'the field at.z'],
  ['trailing elements', { state: { ...STATE, recent: array(u32, 2) } }, 'recent', 'elements of recent from 2 on'],
  ['a table', { tables: {} }, 'rates', 'the table rates'],
  ['rows of a table', { tables: { rates: array(u32, 2) } }, 'rates', 'elements of rates from 2 on'],
  ['digits of a float', { state: { ...STATE, balance: f32 } }, 'balance', 'have it rounded'],
  ['digits of an integer', { state: { ...STATE, at: struct({ x: f64, z: u8 }) } }, 'at.x', 'have it rounded'],
])('an upgrade loses %s only if that is listed', async (_, changes, name, message) => {
  const store = await stored();
  const before = await store.range([]);
  await expectRejection(open(store, next(changes, { dropped: ['other'] })), 'UPGRADE_FAILED', message);
  expect(await store.range([])).toEqual(before);
  const listed = next(changes, { dropped: [name] });
  expect(await (await open(store, listed)).count(listed.type)).toBe(40);
});

test('a dropped table leaves the storage', async () => {
  const store = await stored();
  await (await open(store, next({ tables: {} }, { dropped: ['rates'] }))).stop();
  expect([...(await store.range(['actors', 'table'])), ...(await store.range(['actors', 'rows']))]).toEqual([]);
});

const withUnread = () => stored((silo) => silo.events(Account, 'opened', { consumer: 'auditor' }));

test.each([
  [{ sum: f64 }, "unread events.*'opened.amount'"],
  [{ amount: f32 }, 'have it rounded'],
])('a field of events that a named consumer has yet to read is not lost unasked', async (opened, message) => {
  const [store, changes] = [await withUnread(), { version: 1, events: { opened } }];
  await expectRejection(open(store, next(changes)), 'UPGRADE_FAILED', message);
  const listed = next(changes, { dropped: ['opened.amount'] });
  const { value } = await (await open(store, listed)).events(listed.type, 'opened', { consumer: 'auditor' }).next();
  expect(value.keys).toEqual(KEYS);
});

test('unread events that cannot fit, or whose name has gone, stop an upgrade before it begins', async () => {
  const store = await withUnread();
  await expectRejection(open(store, next({ events: { opened: { amount: u8 } } })), 'UPGRADE_FAILED', 'wider type');
  await expectRejection(open(store, next({ events: {} })), 'UPGRADE_FAILED', 'unread events opened');
  await (await open(store, next({ events: {} }, { dropped: ['opened'] }))).stop();
  expect([...(await store.range(['actors', 'events'])), ...(await store.range(['actors', 'event']))]).toEqual([]);
});

test('`old` cannot be changed, and `dropped` has to be a list of names', async () => {
  const changing = next({}, { upgrade: ({ old }) => void (old.balance = 0) });
  await expectRejection(open(await stored(), changing), 'COMPILE_ERROR', 'stored state cannot be changed');
  expect(() => next({}, { dropped: 'balance' })).toThrow(/array of names/);
});
