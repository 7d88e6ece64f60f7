import fc from 'fast-check';
import { actor, array, dense, f64, i16, text, u32, u64 } from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { DEVICES } from '../support/devices.js';
import { briefly, outcomeOf, start, TINY } from '../support/silo.js';
import { sized, thinned } from '../support/sizes.js';
import { expectRejection, upTo } from './fixtures.js';

const KEYS = [
  ['dense', dense(5000), (i) => i * 7, Uint32Array],
  ['i16', i16, (i) => (i % 2 ? i : 0 - i), Int16Array],
  ['u32', u32, (i) => Math.imul(i, 0x9e3779b1) >>> 0, Uint32Array],
  ['u64', u64, (i) => BigInt(i) << (i % 2 ? 32n : 0n), BigUint64Array],
  ['text', text(14), (i) => (i ? `user-of-${i}` : ''), Array],
];

function walkersWith(key) {
  const Walker = actor('Walker', {
    key,
    state: { total: f64, trail: array(f64, 3) },
    messages: {
      step: { args: { at: u32 }, returns: f64 },
      tell: { args: { to: key, at: u32 } },
      leave: {},
      read: { readonly: true, returns: f64 },
    },
  });
  const walkers = Walker.implement({
    step({ state, random }, { at }) {
      state.trail[0] += state.total += random();
      return (state.trail[at] += 1);
    },
    tell: ({ send }, { to, at }) => send(Walker, to).step({ at }),
    leave: ({ remove }) => remove(),
    read: ({ state }) => state.total + state.trail[2],
  });
  return { Walker, walkers };
}

const plainly = ({ errors, ...rest }) => ({
  ...rest,
  errors: errors.map(({ index, error }) => [index, briefly(error)]),
});
const totalOf = ({ state }) => state.total;

describe.each(DEVICES)('on %s', (device) => {
  test.each(thinned(device, [4], KEYS))(
    'a device that holds a few %s keys gives the results of one that holds all',
    async (_, key, keyOf, Keys) => {
      const { Walker, walkers } = walkersWith(key);
      const row = fc.record({ key: fc.nat(150).map(keyOf), to: fc.nat(200).map(keyOf), at: fc.nat(3) });
      const rowsOf = fc.noBias(fc.array(row, { minLength: 1, maxLength: 90, size: 'max' }));
      const messages = ['step', 'tell', 'step', 'leave', 'read', 'tell', 'step'];
      const history = fc.sample(rowsOf, { seed: 3, numRuns: 2 * messages.length });

      // Nothing is awaited until the end, so only the order of the calls decides what each query sees.
      function play(silo) {
        const calls = history.flatMap((rows, turn) => {
          const message = messages[turn % messages.length];
          rows[0].key = keyOf(0);
          const column = (Column, name) => Column.from(rows, (each) => each[name]);
          const args = { to: column(Keys, 'to'), at: column(Uint32Array, 'at') };
          const sent =
            turn % 2
              ? rows.map(({ key, ...args }) => outcomeOf(silo.get(Walker, key)[message](args)))
              : [silo.many(Walker, column(Keys, 'key'))[message](args).then(plainly)];
          return message === 'leave' ? [...sent, silo.count(Walker), silo.all(Walker).step({ at: 2 })] : sent;
        });
        const queries = ['sum', 'min', 'max'].map((query) => silo[query](Walker, totalOf));
        return Promise.all([...calls, ...queries, silo.top(Walker, 9, totalOf), silo.scan(Walker)]);
      }

      const expected = await play(await start({ actors: [walkers], device: 'cpu' }));
      expect(expected.at(-1).keys.length).toBeGreaterThan(100);
      expect(await play(await start({ actors: [walkers], device, limits: { deviceBytes: 4000 } }, TINY))).toEqual(
        expected,
      );
    },
  );

  const { Walker, walkers } = walkersWith(u32);
  const range = (first, count) => Uint32Array.from(upTo(count, (i) => first + i));

  test('at the host limit, a call runs whole or not at all, and actors can be reached and removed', async () => {
    const limits = { deviceBytes: 4000, hostBytes: 20_000 };
    const silo = await start({ actors: [walkers], device, limits }, TINY);
    const refusal = ['OUT_OF_MEMORY', /remove actors, or raise limits.hostBytes/];
    let count = 0;
    for (const rows of [400, 130, 130, 130, 40, 9, 9, 9, 9, 9, ...Array(9).fill(1)]) {
      const call = silo.many(Walker, range(count + 1, rows)).step({ at: 1 });
      if ((await outcomeOf(call)).error) await expectRejection(call, ...refusal);
      else count += rows;
      expect(await silo.count(Walker)).toBe(count);
    }
    expect(count).toBeGreaterThan(260);

    const [before, refused, after] = [5, 9999, 200].map((key) => silo.get(Walker, key).step({ at: 2 }));
    await expectRejection(refused, ...refusal);
    expect([await before, await after]).toEqual([1, 1]);
    expect([...(await silo.all(Walker).step({ at: 1 })).values]).toEqual(upTo(count, () => 2));

    await silo.get(Walker, 7).leave();
    expect(await silo.get(Walker, 9999).step({ at: 1 })).toBe(1);
    await silo.many(Walker, range(100, 100)).leave();
    await silo.many(Walker, range(1000, 100)).step({ at: 1 });
    expect(await silo.count(Walker)).toBe(count);
  });

  test('an actor that was removed starts afresh, and so do its draws', async () => {
    const silo = await start({ actors: [walkers], device });
    for (const key of [0, 1]) {
      const walker = silo.get(Walker, key);
      const live = () => Promise.all([walker.step({ at: 0 }), walker.step({ at: 0 }), walker.leave(), walker.read()]);
      const first = await live();
      expect(first.at(-1)).toBe(0);
      expect(await live()).toEqual(first);
    }
    expect(await silo.count(Walker)).toBe(0);
  });

  test.each([{ hostBytes: 0 }, { deviceBytes: 4000, hostBytes: 30_000 }])(
    'the memory of removed actors is used again, with limits of %o',
    async (limits) => {
      const silo = await start({ actors: [walkers], device, limits });
      const held = [];
      for (let round = 0; round < (device === 'cpu' ? 12 : sized(4, 12)); round++) {
        const some = silo.many(Walker, range(round * 300, 300));
        expect((await some.step({ at: 1 })).values).toEqual(new Float64Array(300).fill(1));
        await some.leave();
        held.push(silo.backend.allocatedBytes);
      }
      // The second round may be the first to need some kernel.
      expect(held[1] - held[0]).toBeLessThan(1024);
      expect(new Set(held.slice(1)).size).toBe(1);
    },
  );

  test('text keys with one prefix each get one actor when many lanes claim them at once', async () => {
    const { Walker, walkers } = walkersWith(text(16));
    const silo = await start({ actors: [walkers], device }, { cpu: { inlineRows: 0 } });
    const keys = upTo(1800, (i) => `user${i % 3}---${i % 4}---${i % 25}`);
    expect([...(await silo.many(Walker, keys).step({ at: 1 })).values]).toEqual(
      upTo(1800, (i) => 1 + Math.floor(i / 300)),
    );
    expect((await silo.scan(Walker)).keys).toEqual(keys.slice(0, 300).sort());
  });
});
