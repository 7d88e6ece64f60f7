import fc from 'fast-check';
import { actor, i16, i64, text, u32 } from 'gpu-actors';
import { expect, test, vi } from 'vitest';
import { outlinePlan } from '../../src/engine/plan.js';
import { Ranks } from '../../src/engine/query/rank.js';
import { orderOf } from '../../src/engine/query/sort.js';
import { behaviourOf } from '../../src/schema/actor.js';
import { splitColumn } from '../../src/schema/columns.js';

function ranksOf(key, column) {
  const [type] = outlinePlan([behaviourOf(actor('Thing', { key, state: {}, messages: {} }).implement({}))]).types;
  return new Ranks(type, splitColumn(type.actor.key, column, 'keys').arrays[0]);
}

const prefixed = fc.tuple(fc.constantFrom('', 'x'.repeat(21), `${'x'.repeat(30)}y`), fc.nat(3000));

test.each([
  ['i16', i16, Int16Array, fc.integer({ min: -32768, max: 32767 })],
  ['u32', u32, Uint32Array, fc.oneof(fc.nat(2 ** 32 - 1), fc.nat(2000))],
  ['i64', i64, BigInt64Array, fc.oneof(fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n), fc.bigInt(-900n, 900n))],
  ['text', text(40), Array, prefixed.map((parts) => parts.join(''))],
])('rows are put in the order of their %s keys, as far as the limit', async (_, key, Column, keys) => {
  for (const count of [1, 2, 25, 26, 5000]) {
    const column = Column.from(new Set(fc.sample(keys, { seed: count, numRuns: count })));
    const expected = [...column.keys()].sort((a, b) => (column[a] < column[b] ? -1 : 1));
    for (const limit of [1, 30, Infinity])
      expect([...(await orderOf(ranksOf(key, column), column.length, limit))]).toEqual(expected.slice(0, limit));
  }
});

test('the event loop has turns during a long sort', async () => {
  const keys = new Uint32Array(400_000).map((_, i) => Math.imul(i, 0x9e3779b1));
  let [turns, nowMs] = [0, 0];
  // Slices go by the clock, which here counts its readings.
  using _ = vi.spyOn(performance, 'now').mockImplementation(() => (nowMs += 0.1));
  let next = setImmediate(function count() {
    turns++;
    next = setImmediate(count);
  });
  const order = await orderOf(ranksOf(u32, keys), keys.length, Infinity).finally(() => clearImmediate(next));
  expect(Buffer.from(order.map((row) => keys[row]).buffer).equals(Buffer.from(keys.toSorted().buffer))).toBe(true);
  expect(turns).toBeGreaterThan(20);
});
