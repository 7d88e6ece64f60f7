import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { actor, f64, text, u32, u8 } from 'gpu-actors';
import { DEVICES } from '../../support/devices.js';
import { startLasting, TINY } from '../../support/silo.js';
import { upTo } from '../fixtures.js';

const Vault = actor('Vault', {
  key: text(4),
  state: { balance: f64 },
  messages: { credit: { args: { amount: u8 }, returns: f64 }, knock: {} },
});
const Payer = actor('Payer', {
  key: u32,
  state: { paid: f64, settled: f64, seen: f64, code: text(20), notes: u32 },
  messages: {
    pay: { args: { to: text(4), amount: u8, hops: u8 } },
    tip: { args: { amount: u8 } },
    ask: {},
    note: {},
    settled: { args: { amount: u8, reply: f64 } },
    refund: { args: { amount: u8, code: text(20) } },
  },
});
const actors = [
  Vault.implement({
    knock() {},
    credit({ state, send }, { amount }) {
      send(Payer, 0).note();
      if (amount % 3 === 0) throw new Error('refused');
      if (amount === 200) state.balance = [1][amount];
      return (state.balance += amount);
    },
  }),
  Payer.implement({
    pay({ key, state, send }, { to, amount, hops }) {
      if (hops > 0) return send(Payer, key).pay({ to, amount, hops: hops - 1 });
      state.paid += amount;
      send(Vault, to).credit({ amount }, { onReply: { settled: { amount } }, onError: { refund: { amount } } });
    },
    tip: ({ send }, { amount }) => send(Vault, 'jar').credit({ amount }),
    // Its receiver cannot fail, so there is no code to give.
    ask: ({ send }) => send(Vault, 'jar').knock({}, { onError: { refund: { amount: 1 } } }),
    note: ({ state }) => void state.notes++,
    settled: ({ state }, { amount, reply }) =>
      void Object.assign(state, { settled: state.settled + amount, seen: reply }),
    refund: ({ state }, { amount, code }) => void Object.assign(state, { paid: state.paid - amount, code }),
  }),
];

describe.each(DEVICES)('answers on %s', (device) => {
  // The tests share this silo, and run in order.
  let silo;
  beforeAll(async () => void (silo = await startLasting({ actors, device, limits: { rounds: 4 } }, TINY)));
  afterAll(() => silo?.stop());

  const stateOf = async (wanted) => {
    const { state } = await silo.scan(Payer, ({ key }) => key === wanted);
    return Object.fromEntries(Object.entries(state).map(([name, [value]]) => [name, value]));
  };

  test('come once each from a large round', async () => {
    const keys = Uint32Array.from(upTo(90), (i) => i + 1);
    const to = Array.from(keys, (key) => `v${key % 7}`);
    const { failedSends } = await silo.many(Payer, keys).pay({ to, amount: Uint8Array.from(keys), hops: 0 });
    const kept = Float64Array.from([0, ...keys], (key) => (key % 3 === 0 ? 0 : key));
    const { state } = await silo.scan(Payer);
    expect([failedSends, state.paid, state.settled, state.notes[0]]).toEqual([0, kept, kept, 60]);
  });

  test('bring the reply or the code back, and a failure that is answered is no dead letter', async () => {
    const letters = silo.deadLetters()[Symbol.asyncIterator]();
    const pay = (amount) => silo.get(Payer, 101).pay({ to: 'v', amount, hops: 0 });
    await Promise.all([pay(4), pay(5), pay(6)]);
    expect(await stateOf(101)).toEqual({ paid: 9, settled: 9, seen: 9, code: 'HANDLER_THREW', notes: 0 });
    await pay(200);
    expect(await stateOf(101)).toMatchObject({ paid: 9, code: 'INDEX_OUT_OF_RANGE' });

    await silo.get(Payer, 102).tip({ amount: 9 });
    const { error, ...letter } = (await letters.next()).value;
    expect(letter).toEqual({
      actor: 'Vault',
      key: 'jar',
      message: 'credit',
      args: { amount: 9 },
      from: { actor: 'Payer', key: 102 },
    });
    expect(error.reason).toBe('refused');
  });

  test('come even if the message, or the answer, is past a limit', async () => {
    for (const [key, hops] of [
      [103, 3],
      [104, 4],
    ])
      await expect(silo.get(Payer, key).pay({ to: 'v', amount: 7, hops })).rejects.toMatchObject({
        code: 'PARTLY_APPLIED',
      });
    expect(await stateOf(103)).toMatchObject({ paid: 7, settled: 7 });
    expect(await stateOf(104)).toMatchObject({ paid: 0, settled: 0, code: 'LIMIT_EXCEEDED' });
  });

  test('onError does not come from a handler that cannot fail', async () => {
    await silo.get(Payer, 5000).ask();
    expect(await stateOf(5000)).toMatchObject({ paid: 0, code: '' });
  });
});
