import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { actor, array, bool, dense, f64, i16, i64, struct, text, u32, u8 } from 'gpu-actors';
import { DEVICES, localTest } from '../../support/devices.js';
import { drain, start, TINY } from '../../support/silo.js';
import { expectRejection, upTo } from '../fixtures.js';

const Account = actor('Account', {
  key: dense(50),
  state: { digest: u32, balance: f64 },
  messages: {
    add: { args: { amount: i16 }, returns: f64 },
    pay: { args: { to: text(5), amount: u8 } },
    digest: { readonly: true, returns: u32 },
  },
  events: { added: { amount: i16 } },
});
const Shop = actor('Shop', {
  key: text(5),
  state: { total: f64, last: i64 },
  messages: { take: { args: { amount: u8 } }, note: { args: { at: struct({ id: i64, on: bool }), xs: array(u8, 2) } } },
});
const mix = (digest, amount) => (Math.imul(digest, 31) + amount) >>> 0;
const actors = [
  Account.implement({
    add({ state, emit }, { amount }) {
      if (amount < 0) throw new Error('negative');
      state.digest = mix(state.digest, amount);
      emit.added({ amount });
      return (state.balance += amount);
    },
    pay({ state, send }, { to, amount }) {
      state.digest = mix(state.digest, 1000 + amount);
      send(Shop, to).take({ amount });
    },
    digest: ({ state }) => state.digest,
  }),
  Shop.implement({
    take: ({ state }, { amount }) => void (state.total += amount),
    note: ({ state }, { at, xs }) => void (state.last = at.on ? at.id : BigInt(xs[0] + xs[1])),
  }),
];

const Tally = actor('Tally', {
  key: u32,
  state: { total: f64 },
  messages: { add: { args: { amount: f64 }, returns: u8 } },
});
const tallies = Tally.implement({ add: ({ state }, { amount }) => (state.total += amount) });

describe.each(DEVICES)('one-way calls on %s', (device) => {
  const open = (internals = TINY) => start({ actors, device }, internals);

  test('keep their order with every other call, and run with no flush', async () => {
    const [silo, digests, totals] = [await open(), Array(50).fill(0), new Map()];
    const step = fc.record({ kind: fc.nat(4), key: fc.nat(3), amount: fc.nat(9), repeats: fc.constantFrom(1, 1, 9) });
    const steps = fc.sample(step, { seed: 7, numRuns: 40 });
    const [reads, expected] = [[], []];
    for (const { kind, key, amount, repeats } of steps) {
      for (const i of upTo(repeats)) {
        const to = `s${i % 3}`;
        if (kind === 0) expected[reads.push(silo.get(Account, key).digest()) - 1] = digests[key];
        else if (kind === 1) void silo.many(Account, Uint32Array.of(key)).add({ amount });
        else if (kind === 2) silo.send(Account, key).pay({ to, amount });
        else expect(silo.send(Account, key).add({ amount })).toBeUndefined();
        if (kind === 2) totals.set(to, (totals.get(to) ?? 0) + amount);
        if (kind > 0) digests[key] = mix(digests[key], kind === 2 ? 1000 + amount : amount);
      }
    }
    expect(await Promise.all(reads)).toEqual(expected);
    expect(await Promise.all(upTo(4).map((key) => silo.get(Account, key).digest()))).toEqual(digests.slice(0, 4));
    const { keys, state } = await silo.scan(Shop);
    expect(new Map(keys.map((key, row) => [key, state.total[row]]))).toEqual(totals);
  });

  test('a failed turn is a dead letter, and counts in the next flush alone', async () => {
    const silo = await open();
    const [letters, events] = [drain(silo.deadLetters()), drain(silo.events(Account, 'added'))];
    for (const count of [2, 30]) {
      for (const key of upTo(count)) silo.send(Account, key).add({ amount: key === 1 ? -1 : 1 });
      silo.send(Shop, 'é').note({ at: { id: -(2n ** 62n) - BigInt(count), on: true }, xs: [1, 2] });
      expect([await silo.flush(), await silo.flush()]).toEqual([{ failed: 1 }, { failed: 0 }]);
      expect((await silo.scan(Shop)).state.last[0]).toBe(-(2n ** 62n) - BigInt(count));
    }
    silo.send(Account, 40).add({ amount: 1 });
    await silo.stop();
    const letter = { actor: 'Account', key: 1, message: 'add', error: { code: 'HANDLER_THREW', reason: 'negative' } };
    expect(await letters).toMatchObject([letter, letter]);
    expect((await events).flatMap(({ keys }) => [...keys]).length).toBe(1 + 29 + 1);
  });

  test('a reply that does not fit its type fails the turn, in a batch of any size', async () => {
    const silo = await start({ actors: [tallies], device }, TINY);
    for (const count of [2, 30]) {
      for (const key of upTo(count)) silo.send(Tally, key).add({ amount: key === 1 ? 256 : 1 });
      expect(await silo.flush()).toEqual({ failed: 1 });
    }
    expect(await silo.sum(Tally, ({ state }) => state.total)).toBe(1 + 29);
  });

  test('bad input throws at once, and loses nothing else', async () => {
    const silo = await open();
    const Other = actor('Other', { key: u32, state: {}, messages: { poke: {} } });
    silo.send(Account, 1).add({ amount: 2 });
    for (const [send, words] of [
      [() => silo.send(Account, 50).add({ amount: 1 }), /the key is 50/],
      [() => silo.send(Account, 1).add({ amount: 0.5 }), /args.amount is 0.5/],
      [() => silo.send(Account, 1).add(), /args is missing/],
      [() => silo.send(Shop, 'a').note({ at: { id: 1, on: true }, xs: [1, 2] }), /args.at.id is 1/],
      [() => silo.send(Account, 1).add({ amount: 1 }, { timeoutMs: 1 }), /flush/],
      [() => silo.send(Account, 1, { timeoutMs: 1 }), /flush/],
    ])
      expect(send).toThrow(
        expect.objectContaining({ code: 'INVALID_ARGUMENT', message: expect.stringMatching(words) }),
      );
    expect(await silo.get(Account, 1).add({ amount: 3 })).toBe(5);
    // Only a cluster has to ask before it knows.
    const unhosted = async () => (silo.send(Other, 1).poke(), silo.flush());
    await expectRejection(unhosted(), 'UNKNOWN_ACTOR');
    await silo.stop();
    expect(() => silo.send(Account, 1).add({ amount: 1 })).toThrow(expect.objectContaining({ code: 'STOPPED' }));
    await expectRejection(silo.flush(), 'STOPPED');
  });

  test("a flush's signal gives up the sends that it ends, and no others", async () => {
    const [silo, cancellation] = [await open(), new AbortController()];
    silo.send(Account, 1).add({ amount: 1 });
    await silo.flush();
    silo.send(Account, 1).add({ amount: 10 });
    await expectRejection(silo.flush({ signal: AbortSignal.abort() }), 'ABORTED');
    await silo.flush();
    silo.send(Account, 2).add({ amount: 1 });
    const flushed = silo.flush({ signal: cancellation.signal });
    cancellation.abort();
    await expectRejection(flushed, 'OUTCOME_UNKNOWN');
    expect(await silo.flush()).toEqual({ failed: 0 });
    expect(await silo.get(Account, 1).add({ amount: 0 })).toBe(11);
  });

  localTest('flush rejects if some may not have run', async () => {
    const silo = await start({ actors, device, limits: { sends: 1 } });
    for (const amount of [1, 2]) silo.send(Account, 1).pay({ to: 'a', amount });
    await expectRejection(silo.flush(), 'PARTLY_APPLIED');
    expect(await silo.flush()).toEqual({ failed: 0 });
  });
});
