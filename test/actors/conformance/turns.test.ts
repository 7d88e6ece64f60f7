import { afterEach, describe, expect, test, vi } from 'vitest';
import { actor, array, dense, f64, i32, startSilo, struct, u32, u64, u8 } from 'gpu-actors';
import { typeSeedOf, uniform } from '../../../src/schema/random.js';
import { DEVICES, localTest } from '../../support/devices.js';
import { start } from '../../support/silo.js';
import { expectRejection, shareSilo, upTo } from '../fixtures.js';

const STEP_BUDGET = 20;
const SEED = 42;
const OPENING = { balance: 100, log: Int32Array.of(0, 0, 7), turns: 0 };

const Account = actor('Account', {
  key: u32,
  state: { balance: i32, log: array(i32, 3), turns: u8, big: u64, openedAt: f64 },
  messages: {
    attempt: { args: { mistake: u8, index: i32 }, returns: u8 },
    loop: { args: { outer: u32, inner: u32 }, returns: u8 },
    read: { readonly: true, returns: struct({ balance: i32, log: array(i32, 3), turns: u8 }) },
    opened: { readonly: true, returns: f64 },
    draw: { args: { limit: f64 }, returns: f64 },
    glimpse: { readonly: true, returns: f64 },
    time: { returns: f64 },
  },
});

const accounts = Account.implement(
  {
    attempt({ state }, { mistake, index }) {
      state.balance -= 1;
      state.log[0] += 1;
      state.log[2] = 0;
      state.log[0] += 1;
      state.turns++;
      if (mistake === 1) throw new Error('no "funds"');
      if (mistake === 2) state.log[index] = 1;
      if (mistake === 3) state.turns = index;
      if (mistake === 4) state.log[1] = index / 2;
      if (mistake === 5) state.big -= 1n;
      if (mistake === 6) return 256;
      if (mistake === 7) return undefined;
      while (mistake === 8) state.log[1] ^= 1;
      return state.turns;
    },
    loop({ state }, { outer, inner }) {
      for (let i = 0; i < outer; i++) for (let j = 0; j < inner; j++) state.log[1] ^= 1;
      return ++state.turns;
    },
    read: ({ state }) => ({ balance: state.balance, log: state.log, turns: state.turns }),
    opened: ({ state }) => state.openedAt,
    draw({ random }, { limit }) {
      const value = random();
      if (value >= limit) throw new Error('too high');
      return value;
    },
    glimpse: ({ random }) => random(),
    time: ({ now }) => now,
  },
  {
    stepBudget: STEP_BUDGET,
    init({ state, key, now }) {
      state.balance += 100;
      state.log[2] += 7;
      state.openedAt = now;
      if (key === 13) throw new Error('unlucky');
    },
  },
);

const FAILURES = [
  ['a throw', 1, 'HANDLER_THREW', /Account\.attempt.*no .?"funds/],
  ['an index out of range', 2, 'INDEX_OUT_OF_RANGE', /Account\.attempt failed at state\.log\[-?\d+\]: the length is 3/],
  ['a field that overflows', 3, 'VALUE_OUT_OF_RANGE', /`state\.turns = index`.*u8/],
  ['a fraction in an integer element', 4, 'VALUE_OUT_OF_RANGE', /`state\.log\[1\] = index \/ 2`.*i32/],
  ['a bigint below zero', 5, 'VALUE_OUT_OF_RANGE', /`state\.big -= 1n`.*u64/],
  ['a reply that does not fit', 6, 'VALUE_OUT_OF_RANGE', /its reply.*u8/],
  ['no reply', 7, 'UNDEFINED_VALUE', /its reply/],
  ['an endless loop', 8, 'STEP_BUDGET_EXCEEDED', /Account\.attempt ran more than its budget of 20 .*stepBudget/],
];
const FINE = { mistake: 0, index: 0 };

afterEach(() => vi.restoreAllMocks());
const setClock = (now) => vi.spyOn(Date, 'now').mockReturnValue(now);

describe.each(DEVICES)('on %s', (device) => {
  let silo;
  let lastKey = 100;
  shareSilo({ actors: [accounts], device, seed: SEED }, (started) => (silo = started));
  const fresh = () => silo.get(Account, ++lastKey);

  test('init is part of the first turn, and of no other', async () => {
    const account = fresh();
    await account.attempt(FINE);
    await account.attempt(FINE);
    expect(await account.read()).toEqual({ balance: 98, log: Int32Array.of(4, 0, 0), turns: 2 });
  });

  test('an init that throws fails every turn', async () => {
    const error = await expectRejection(silo.get(Account, 13).time(), 'HANDLER_THREW', /Account\.init/);
    expect(error.reason).toBe('unlucky');
    await expectRejection(silo.get(Account, 13).read(), 'HANDLER_THREW', /Account\.init/);
  });

  test('an actor exists from its first committed turn, which no failed or readonly one is', async () => {
    const manual = await start({ actors: [accounts], device, seed: SEED, clock: 'manual' });
    const account = manual.get(Account, 100);
    await manual.advance(1000);
    expect(await account.opened()).toBe(1000);
    expect(await account.read()).toEqual(OPENING);
    await expectRejection(account.attempt({ mistake: 1, index: 0 }), 'HANDLER_THREW');
    await manual.many(Account, Uint32Array.of(100)).opened();
    await manual.advance(2000);
    await account.time();
    await manual.advance(3000);
    expect(await account.opened()).toBe(2000);
    expect(await account.read()).toEqual(OPENING);
  });

  describe.each(FAILURES)('%s', (_, mistake, code, message) => {
    const afterTwoTurns = { balance: 98, log: Int32Array.of(4, 0, 0), turns: 2 };

    test('fails its call alone, and changes nothing', async () => {
      const account = fresh();
      const calls = [FINE, { mistake, index: 301 }, FINE].map(account.attempt);
      const error = await expectRejection(calls[1], code, message);
      expect(error.reason).toBe(code === 'HANDLER_THREW' ? 'no "funds"' : undefined);
      expect([await calls[0], await calls[2]]).toEqual([1, 2]);
      expect(await account.read()).toEqual(afterTwoTurns);
    });

    test('fails its row alone, and changes nothing', async () => {
      const account = fresh();
      const { values, errors } = await silo
        .many(Account, new Uint32Array(4).fill(lastKey))
        .attempt({ mistake: Uint8Array.of(mistake, 0, mistake, 0), index: 301 });
      expect(values).toEqual(Uint8Array.of(0, 1, 0, 2));
      expect(errors).toMatchObject(
        [0, 2].map((index) => ({ index, error: { code, message: expect.stringMatching(message) } })),
      );
      expect(await account.read()).toEqual(afterTwoTurns);
    });
  });

  test('the step budget counts the iterations of all loops, afresh for each turn', async () => {
    const outer = Uint32Array.of(20, 21, 4, 3, 1, 1);
    const inner = Uint32Array.of(0, 0, 4, 6, 19, 20);
    const account = fresh();
    const singles = await Promise.all(
      upTo(6, (i) => account.loop({ outer: outer[i], inner: inner[i] }).catch(({ code }) => code)),
    );
    expect(singles).toEqual([1, 'STEP_BUDGET_EXCEEDED', 2, 'STEP_BUDGET_EXCEEDED', 3, 'STEP_BUDGET_EXCEEDED']);
    const { values } = await silo.many(Account, new Uint32Array(6).fill(++lastKey)).loop({ outer, inner });
    expect(values).toEqual(Uint8Array.of(1, 0, 2, 0, 3, 0));
  });

  test('random follows the seed, the type, the key and the draws that were committed', async () => {
    const account = fresh();
    const expected = upTo(4, (draws) => uniform(typeSeedOf(SEED, 'Account'), lastKey, BigInt(draws)));
    expect(await account.draw({ limit: 1 })).toBe(expected[0]);
    await expectRejection(account.draw({ limit: 0 }), 'HANDLER_THREW');
    expect(await account.glimpse()).toBe(expected[1]);
    const keys = new Uint32Array(3).fill(lastKey);
    const { values } = await silo.many(Account, keys).draw({ limit: Float64Array.of(1, 0, 1) });
    expect([...values]).toEqual([expected[1], 0, expected[2]]);
    expect(await account.draw({ limit: 1 })).toBe(expected[3]);
  });

  test('the seed is 0 unless it is given', async () => {
    await using unseeded = await startSilo({ actors: [accounts], device });
    const value = await unseeded.get(Account, 1).glimpse();
    expect(value).toBe(uniform(typeSeedOf(0, 'Account'), 1, 0n));
    expect(value).not.toBe(await silo.get(Account, 1).glimpse());
  });

  test('now is one time for a whole batch', async () => {
    const before = Date.now();
    const times = await Promise.all(upTo(300, () => fresh().time()));
    const { values } = await silo.many(Account, Uint32Array.from(upTo(300, (i) => lastKey - i))).time();
    expect([new Set(times).size, new Set(values).size]).toEqual([1, 1]);
    const moments = [before, times[0], values[0], Date.now()];
    expect(moments).toEqual(moments.toSorted((a, b) => a - b));
  });

  localTest('now follows a clock that jumps ahead by months, and does not go back with it', async () => {
    const account = (await start({ actors: [accounts], device, seed: SEED })).get(Account, 100);
    const [today, startMs] = [Date.now(), performance.now()];
    let latest = 0;
    for (const now of [today + 5, today + 2 ** 31 - 9999, today + 2 ** 33, today - 2 ** 33, 0, today + 2 ** 34]) {
      setClock(now);
      const time = await account.time();
      // Behind a clock that has stepped back, it goes on by elapsed time.
      expect(time).toBeGreaterThanOrEqual(Math.max(latest, now));
      expect(time).toBeLessThanOrEqual(now > latest ? now : latest + performance.now() - startMs);
      latest = time;
    }
  });

  test.each([
    ['a scalar', ({ state }) => void state.count++],
    ['an element', ({ state }) => void (state.items[0] = 1)],
    ['an array, by a method', ({ state }) => void state.items.fill(0)],
  ])('a readonly message that writes %s does not compile', async (_, peek) => {
    const state = { count: u32, items: array(u32, 2) };
    const Box = actor('Box', { key: dense(1), state, messages: { peek: { readonly: true } } });
    await expectRejection(start({ actors: [Box.implement({ peek })], device }), 'COMPILE_ERROR', /declared readonly/);
  });
});
