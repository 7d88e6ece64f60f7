import fc from 'fast-check';
import { actor, array, dense, i16, i64, struct, text, u32, u64, u8 } from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { DEVICES } from '../support/devices.js';
import { start, TINY } from '../support/silo.js';
import { thinned } from '../support/sizes.js';
import { upTo } from './fixtures.js';

function members(key) {
  const Member = actor('Member', {
    key,
    state: { visits: u32 },
    messages: { visit: { returns: u32 }, leave: {}, look: { readonly: true } },
  });
  return Member.implement({ visit: ({ state }) => ++state.visits, leave: ({ remove }) => remove(), look() {} });
}

/** Enough for a GPU to sort them itself, with 0 and both signs among them. */
const scattered = upTo(1100, (i) => Math.imul(i, 0x9e3779b1));
const wide = scattered.map((bits, i) => (BigInt(scattered[i % 30]) << 32n) | BigInt(bits >>> 0));

const KEYS = {
  dense: [dense(5000), Uint32Array.from(scattered, (bits) => (bits >>> 0) % 5000)],
  u32: [u32, Uint32Array.from(scattered)],
  i16: [i16, Int16Array.from(scattered)],
  i64: [i64, BigInt64Array.from(wide)],
  u64: [u64, BigUint64Array.from(wide)],
  text: [text(7), scattered.map((bits, i) => (i === 0 ? '' : `${'ké'.slice(i % 3)}${(bits >>> 12).toString(36)}`))],
};

const ascending = (keys) => [...new Set(keys)].sort((a, b) => (a < b ? -1 : 1));

describe.each(DEVICES)('on %s', (device) => {
  test.each(thinned(device, [0, 2, 3, 5], Object.keys(KEYS)))(
    'a call to all actors has their %s keys in ascending order',
    async (name) => {
      const [key, column] = KEYS[name];
      const implementation = members(key);
      const silo = await start({ actors: [implementation], device });
      await silo.many(implementation.type, column).visit();
      const { keys, values } = await silo.all(implementation.type).visit();
      expect([...keys]).toEqual(ascending(column));
      expect([...values]).toEqual(ascending(column).map((key) => 1 + column.filter((other) => other === key).length));
    },
  );

  test.each([u32, dense(100)])('it reaches just the actors that exist, however they came and went', async (key) => {
    const implementation = members(key);
    const Member = implementation.type;
    const silo = await start({ actors: [implementation], device });
    const expectKeys = async (...keys) => expect([...(await silo.all(Member).look()).keys]).toEqual(keys);
    await expectKeys();
    await silo.many(Member, Uint32Array.of(7, 3)).visit();
    await expectKeys(3, 7);
    await silo.get(Member, 5).look();
    await expectKeys(3, 7);
    await silo.get(Member, 5).visit();
    await expectKeys(3, 5, 7);
    await Promise.all([silo.get(Member, 3).leave(), silo.get(Member, 0).visit()]);
    await expectKeys(0, 5, 7);
    await Promise.all([silo.many(Member, Uint32Array.of(7)).leave(), silo.many(Member, Uint32Array.of(9)).visit()]);
    await expectKeys(0, 5, 9);
    await silo.all(Member).leave();
    await expectKeys();
  });
});

test.each([3, 20_000])('each result has its own copy of %i keys, which later calls leave alone', async (count) => {
  const implementation = members(u32);
  const Member = implementation.type;
  const silo = await start({ actors: [implementation], device: 'cpu' });
  const keys = Uint32Array.from(upTo(count));
  await silo.many(Member, keys).visit();
  const [changed, unread] = [await silo.all(Member).visit(), await silo.all(Member).visit()];
  changed.keys.fill(1);
  expect(changed.keys[0]).toBe(1);
  expect((await silo.all(Member).leave()).keys).toEqual(keys);
  await silo.all(Member).visit();
  expect({ ...unread }.keys).toEqual(keys);
});

test.each(['dense', 'u32', 'i64', 'text'])(
  'in the order of slots, replies and failures still reach the rows of their %s keys',
  async (name) => {
    const [key, column] = KEYS[name];
    const Item = actor('Item', {
      key,
      state: { n: u32, recent: array(u8, 3) },
      messages: {
        set: { args: { n: u32 } },
        look: { readonly: true },
        step: { args: { by: u8 }, returns: struct({ key, n: u32, recent: array(u8, 3) }) },
      },
    });
    const items = Item.implement({
      set: ({ state }, { n }) => void (state.n = n),
      look() {},
      step({ key, state, remove }, { by }) {
        state.recent[state.n % 3] += by;
        if (state.n % 7 === 0) throw new Error('seven');
        if (state.n % 50 === by) remove();
        return { key, n: state.n, recent: state.recent };
      },
    });
    const silo = await start({ actors: [items], device: 'cpu' }, TINY);
    const model = new Map();
    async function create(keys) {
      await silo.many(Item, keys).set({ n: Uint32Array.from(keys.keys()) });
      keys.forEach((key, n) => model.set(key, { recent: [0, 0, 0], ...model.get(key), n }));
    }
    async function expectStep(by) {
      const { keys, values, errors } = await silo.all(Item).step({ by });
      const rows = ascending(model.keys()).map((key) => ({ key, ...model.get(key) }));
      const hasFailed = ({ n }) => n % 7 === 0;
      for (const row of rows.filter((row) => !hasFailed(row))) {
        row.recent[row.n % 3] += by;
        if (row.n % 50 === by) model.delete(row.key);
      }
      expect([...keys]).toEqual(rows.map((row) => row.key));
      expect(errors.map(({ index, error }) => [index, error.reason])).toEqual(
        rows.flatMap((row, index) => (hasFailed(row) ? [[index, 'seven']] : [])),
      );
      expect([...values.key].filter((_, i) => !hasFailed(rows[i]))).toEqual(
        [...keys].filter((_, i) => !hasFailed(rows[i])),
      );
      expect([...values.n]).toEqual(rows.map((row) => (hasFailed(row) ? 0 : row.n)));
      expect([...values.recent]).toEqual(rows.flatMap((row) => row.recent));
    }
    await create(column.slice(1));
    await expectStep(50);
    await expectStep(51);
    // The key 0 has a slot of its own.
    await create(column.slice(0, 1));
    await expectStep(52);
    // These leave no actor, but make a table move its actors.
    const strangers = upTo(4999, (i) => (name === 'text' ? `s${i}` : name === 'i64' ? BigInt(i + 1) : i + 1));
    await silo.many(Item, column.constructor.from(strangers)).look();
    await expectStep(3);
    await expectStep(4);
  },
);

test.each(Object.keys(KEYS))('%s keys stay in order as actors come and go, a few or many at a time', async (name) => {
  const [key, column] = KEYS[name];
  const implementation = members(key);
  const Member = implementation.type;
  const silo = await start({ actors: [implementation], device: 'cpu' }, TINY);
  const visits = new Map();
  const some = fc.array(fc.nat(column.length - 1), { maxLength: 400, size: 'max' });
  const steps = fc.sample(fc.tuple(some, some), { seed: 1, numRuns: 12 });
  for (const step of [[upTo(200), []], [[], upTo(200)], ...steps, [[500], [500]], [[], [0]], [[0], []]]) {
    const [coming, going] = step.map((rows) => column.constructor.from(rows, (row) => column[row]));
    await Promise.all([silo.many(Member, going).leave(), silo.many(Member, coming).visit()]);
    going.forEach((key) => visits.delete(key));
    for (const key of [...coming, ...new Set([...visits.keys(), ...coming])])
      visits.set(key, (visits.get(key) ?? 0) + 1);
    const { keys, values } = await silo.all(Member).visit();
    expect([...keys]).toEqual(ascending(visits.keys()));
    expect([...values]).toEqual([...keys].map((key) => visits.get(key)));
  }
});
