import fc from 'fast-check';
import { startSilo } from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { Card, cards, Merchant, merchants } from '../../examples/fraud/actors.js';
import { DEVICES } from '../support/devices.js';
import { runBundled } from './example.js';

const minuteOf = ({ atMs }) => Math.floor(atMs / 60_000);

/** Forgets nothing, and searches the whole history for each payment. */
function plainAlerts(payments) {
  const [approved, declined, probed] = [[], [], []];
  for (const payment of payments) {
    const { card, merchant, cents, atMs } = payment;
    const isRecent = (past) => atMs - past.atMs < 600_000;
    const own = approved.filter((past) => past.card === card && isRecent(past));
    if (own.length >= 5 || own.reduce((sum, past) => sum + past.cents, cents) > 200_000) {
      declined.push({ key: card, reason: own.length >= 5 ? 'too often' : 'too much', merchant, atMs });
      continue;
    }
    approved.push(payment);
    const taken = approved.filter((past) => past.merchant === merchant && minuteOf(payment) - minuteOf(past) < 10);
    const tiny = taken.filter((past) => past.cents <= 200).length;
    const isQuiet = probed.some((past) => past.key === merchant && isRecent(past));
    if (cents <= 200 && tiny >= 20 && 2 * tiny > taken.length && !isQuiet) {
      probed.push({ key: merchant, tiny, payments: taken.length, atMs });
    }
  }
  return { approved, declined, probed };
}

/** Half an hour of payments. Times and amounts are coarse, so that many fall exactly on a limit. */
const PAYMENTS = fc
  .sample(fc.noBias(fc.tuple(fc.nat(89), fc.nat(2), fc.nat(5))), { seed: 1, numRuns: 720 })
  .map(([card, shop, amount], i) => ({
    card: `карта-${card}`,
    merchant: ['Café Zoë', 'shop', ''][shop],
    cents: [100, 200, 200, shop === 0 ? 100 : 201, 100_000, 100_000][amount],
    atMs: Date.UTC(2025, 0, 1) + Math.floor(i / 12) * 30_000,
  }));

async function rowsOf(events) {
  const rows = [];
  for await (const { keys, values } of events) {
    const valuesAt = (i) => Object.entries(values).map(([name, column]) => [name, column[i]]);
    rows.push(...keys.map((key, i) => ({ key, ...Object.fromEntries(valuesAt(i)) })));
  }
  return rows;
}

describe.each(DEVICES)('on %s', (device) => {
  test('verdicts and alerts match a plain implementation, while idle cards expire', async () => {
    const plain = plainAlerts(PAYMENTS);
    expect(new Set(plain.declined.map(({ reason }) => reason)).size).toBe(2);
    expect(plain.probed.length).toBeGreaterThan(2);

    await using silo = await startSilo({ actors: [cards, merchants], device, clock: 'manual' });
    await silo.advance(PAYMENTS[0].atMs);
    const alerts = Promise.all([rowsOf(silo.events(Card, 'declined')), rowsOf(silo.events(Merchant, 'probed'))]);
    let expired = 0;
    for (let end = 120; end <= PAYMENTS.length; end += 120) {
      const batch = PAYMENTS.slice(end - 120, end);
      const column = (name) => batch.map((payment) => payment[name]);
      const { values, errors, failedSends } = await silo.many(Card, column('card')).pay({
        merchant: column('merchant'),
        cents: Uint32Array.from(column('cents')),
        atMs: Float64Array.from(column('atMs')),
      });
      expect({ errors, failedSends }).toEqual({ errors: [], failedSends: 0 });
      expect([...values]).toEqual(batch.map((payment) => Number(plain.approved.includes(payment))));

      const { atMs } = batch.at(-1);
      const before = await silo.count(Card);
      await silo.advance(atMs);
      const active = PAYMENTS.slice(0, end).filter((past) => atMs - past.atMs < 600_000);
      const { keys } = await silo.scan(Card, undefined, { fields: [] });
      expect(new Set(keys)).toEqual(new Set(active.map(({ card }) => card)));
      expired += before - keys.length;
    }
    expect(expired).toBeGreaterThan(0);
    await silo.advance(PAYMENTS.at(-1).atMs + 3_600_000);
    expect([await silo.count(Card), await silo.count(Merchant)]).toEqual([0, 0]);

    await silo.stop();
    expect(await alerts).toEqual([plain.declined, plain.probed]);
  });

  test('a late payment fails at its card, and a very late one at its merchant', async () => {
    await using silo = await startSilo({ actors: [cards, merchants], device, clock: 'manual' });
    const { errors, failedSends } = await silo
      .many(Card, ['a', 'a', 'b'])
      .pay({ merchant: 'shop', cents: 500, atMs: Float64Array.of(600_000, 599_999, 0) });
    expect(errors).toMatchObject([{ index: 1, error: { reason: "a card's payments must come in time order" } }]);
    expect(failedSends).toBe(1);
  });
});

test('the example finds the three planted frauds and nothing else', async () => {
  const { status, stdout, stderr } = await runBundled('fraud');
  expect(status, stderr).toBe(0);
  expect(stdout.match(/(?<=^\S+ {2}).* is .*/gm)).toEqual([
    expect.stringMatching(/^card-skimmed is declined at shop-\d+: too often$/),
    expect.stringMatching(/^card-skimmed is declined at shop-\d+: too often$/),
    'card-stolen is declined at Juwelier Müller: too much',
    'Café Zoë is testing cards: 20 of 20 payments are tiny',
  ]);
});
