import { expect, test } from 'vitest';
import { ACCOUNTS, transferOf } from '../../../scripts/chaos/bank.js';
import { Books } from '../../../scripts/chaos/books.js';
import { killSilos } from '../../../scripts/chaos/kills.js';

test('a silo that is killed at each step of a commit loses and doubles nothing', async () => {
  expect(await killSilos({ seed: 7, faults: 5, log() {} })).toMatch(/^5 kills, [1-9]\d+ transfers answered/);
});

test.each([
  [[0], 'was lost'],
  [[2], 'applied 2 times'],
  [[1], 'do not hold'],
  [[1, 1], 'never asked for'],
])('the books refuse an audit of %o', (times, complaint) => {
  const books = Object.assign(new Books(3), { asked: 1 });
  books.answered.add(0);
  expect(transferOf(3, 0).from).not.toBe(transferOf(3, 0).to);
  const zeros = Array(ACCOUNTS).fill(0);
  expect(() => books.check({ accounts: zeros, wallets: zeros, times, stamps: zeros }, 0)).toThrow(complaint);
});

test('the books refuse a timer that has fired with no receipt', () => {
  const zeros = Array(ACCOUNTS).fill(0);
  const audit = { accounts: zeros, wallets: zeros, times: [], stamps: zeros.with(3, 1) };
  expect(() => new Books(3).check(audit, 0)).toThrow('Timers have fired');
});
