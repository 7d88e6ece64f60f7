// What every kind of silo has to count when calls fail.

import { actor, struct, u32 } from 'gpu-actors';
import { expect } from 'vitest';
import { Cart, eventually, Note, notes, Relay, relays, scrape, shownOn } from './fixtures.js';

const Cell = actor('Cell', { key: struct({ x: u32, y: u32 }), state: { n: u32 }, messages: { touch: {} } });
export const FAILING = [relays, notes, Cart, Cell.implement({ touch: ({ state }) => void state.n++ })];

const plain = { hops: 0, fails: 0 };

export async function expectFailuresCounted(silo) {
  const failedPasses = 'calls_failed_total{type="Relay",method="pass"}';
  expect((await scrape(silo))[failedPasses]).toBe(0);
  const keys = Uint32Array.from({ length: 1500 }, (_, i) => i);
  await silo.many(Relay, keys).pass({ hops: 1, fails: 1 });
  // The dead letters of the second type all come after the first thousand of their batch.
  for (let key = 0; key < 1100; key++) silo.send(Relay, key).pass({ hops: 0, fails: 1 });
  for (const key of 'abc') silo.send(Note, key).refuse();
  silo.send(Note, 'a').write({ body: '' });
  await silo.flush();
  await Promise.allSettled([
    silo.get(Note, 'a', { idempotencyKey: 'once' }).refuse(),
    silo.get(Note, 'a').write({ body: 7 }),
    silo.get(Cart, 'a', { timeoutMs: 1 }).hang(),
    silo.many(Cell, { x: [1, 2, 3], y: [0, 0, 0] }).touch(),
    silo.all(Cell).touch(),
  ]);
  await eventually(async () => {
    expect(await shownOn(silo)).toMatchObject({
      problems: [],
      Calls: '2,600',
      Failed: '1,100',
      'Dead letters': '2,600',
    });
    expect(await shownOn(silo, 'Note')).toMatchObject({ Calls: '6', Failed: '5', Expired: '0', 'Dead letters': '3' });
  });
  expect(await shownOn(silo, 'Cart')).toMatchObject({ Calls: '1', Failed: '1', Expired: '1' });
  expect(await shownOn(silo, 'Cell')).toMatchObject({ Calls: '6', Failed: '0' });
  expect(await scrape(silo)).toMatchObject({
    [failedPasses]: 1100,
    'dead_letters_total{type="Relay",method="pass"}': 2600,
    'dead_letters_total{type="Note",method="refuse"}': 3,
    'calls_expired_total{type="Cart",method="hang"}': 1,
  });
}

/** For a silo that has made no calls, and whose device is lost. */
export async function expectLossCounted(silo, problem) {
  const calls = [silo.get(Relay, 1).pass(plain), silo.many(Relay, Uint32Array.of(1, 2, 3)).pass(plain)];
  for (const key of [1, 2]) silo.send(Relay, key).pass(plain);
  const outcomes = await Promise.allSettled([...calls, silo.flush()]);
  expect(outcomes.filter(({ status }) => status !== 'rejected')).toEqual([]);
  const problems = [expect.stringMatching(problem)];
  expect(await shownOn(silo)).toMatchObject({ problems, Calls: '6', Failed: '6', Expired: '0' });
  expect(await scrape(silo)).toMatchObject({
    'healthy{of="device"}': 0,
    'calls_failed_total{type="Relay",method="pass"}': 6,
    'call_duration_seconds_count{kind="single"}': 0,
    'call_duration_seconds_count{kind="bulk"}': 0,
  });
}
