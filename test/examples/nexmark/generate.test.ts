import { expect, test } from 'vitest';
import { generate } from '../../../examples/nexmark/generate.js';
import { rowsOf } from '../../../examples/nexmark/results.js';

const eventsOf = (slices) =>
  Object.fromEntries(
    ['people', 'auctions', 'bids'].map((kind) => [kind, slices.flatMap((slice) => rowsOf(slice[kind]))]),
  );
const shareOf = (rows, test) => rows.filter(test).length / rows.length;

const SLICES = [...generate({ events: 100_000 })];
const { people, auctions, bids } = eventsOf(SLICES);

test('a second has 100,000 events in ten slices, from a minute before midnight', () => {
  expect([people.length, auctions.length, bids.length]).toEqual([2000, 6000, 92_000]);
  const firstMs = Date.parse('2024-12-31T23:59:00Z');
  expect(SLICES.map(({ startMs, endMs }) => [startMs - firstMs, endMs - startMs])).toEqual(
    Array.from({ length: 10 }, (_, slice) => [100 * slice, 100]),
  );
  for (const rows of [people, auctions]) expect(rows.every(({ id }, row) => id === 1000 + row)).toBe(true);
});

test.each([100_000, 333, 7])('at %i events a second, times are in order and within their slices', (rate) => {
  const slices = [...generate({ events: 1234, rate, sliceMs: 125 })];
  const isInOrder = ({ startMs, endMs, ...kinds }) =>
    Object.values(kinds).every(({ timeMs }) =>
      timeMs.every((at, row) => at >= (timeMs[row - 1] ?? startMs) && at < endMs),
    );
  expect(slices.every(isInOrder)).toBe(true);
  expect(Object.values(eventsOf(slices)).flat()).toHaveLength(1234);
});

test('bids go to the hot auction, come from the hot person and use the hot channels in the stated shares', () => {
  /** How far an id is ahead of the newest, and whether it is the hot one, at a bid's row. */
  function against(id, row, perFifty) {
    const newest = 999 + perFifty * (Math.floor(row / 46) + 1);
    return { ahead: id - newest, isHot: id === newest - (newest % 100) };
  }
  for (const [field, perFifty, hotShare, recent] of [
    ['auction', 3, 0.5, 100],
    ['bidder', 1, 0.75, 1000],
  ]) {
    const ids = bids.map((bid, row) => against(bid[field], row, perFifty));
    expect(shareOf(ids, ({ isHot }) => isHot)).toBeCloseTo(hotShare, 1.7);
    const aheads = Int32Array.from(ids, ({ ahead }) => ahead).sort();
    expect([aheads[0], aheads.at(-1)]).toEqual([1 - recent, 10]);
  }
  expect(shareOf(bids, ({ channel }) => !channel.startsWith('channel-'))).toBeCloseTo(0.5, 2);
  expect(new Set(bids.map(({ channel }) => channel)).size).toBeGreaterThan(9800);
});

test('prices, lengths, categories and states cover their ranges', () => {
  for (const decade of [2, 3, 4, 5, 6, 7])
    expect(shareOf(bids, ({ price }) => Math.floor(Math.log10(price)) === decade)).toBeCloseTo(1 / 6, 2);
  const distinct = (values) => [...new Set(values)].sort((a, b) => a - b);
  // The next 100 auctions take 16.7 ms to arrive.
  expect(distinct(auctions.map(({ timeMs, expiresMs }) => expiresMs - timeMs))).toEqual(
    Array.from({ length: 33 }, (_, at) => at + 1),
  );
  expect(distinct(auctions.map(({ category }) => category))).toEqual([10, 11, 12, 13, 14]);
  expect(new Set(people.map(({ state }) => state)).size).toBe(6);
});

test('the events depend on the seed, and not on how they are sliced', () => {
  const eventsBy = (load) => eventsOf([...generate({ events: 500, rate: 400, ...load })]);
  expect(eventsBy({ sliceMs: 8 })).toEqual(eventsBy({ sliceMs: 2000 }));
  expect(eventsBy({ seed: 2 })).not.toEqual(eventsBy({ seed: 1 }));
});

test('a slice that could span two windows is refused', () => {
  expect(() => [...generate({ events: 1, sliceMs: 300 })]).toThrow('could span two windows');
});
