import { actor, dense, i16, i64, text, u32, u64 } from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { DEVICES } from '../support/devices.js';
import { start } from '../support/silo.js';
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
