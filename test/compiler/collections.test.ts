// Lists, maps and sets in handlers, against Node. `test/actors/collection-histories.test.ts` covers their memory.

import { actor, array, f64, i32, i64, list, map, oneOf, optional, set, struct, text, u32, uuid } from 'gpu-actors';
import { runInThisContext } from 'node:vm';
import { describe, expect, test } from 'vitest';
import { DEVICES } from '../support/devices.js';
import { start, startLasting, TINY } from '../support/silo.js';
import { sized } from '../support/sizes.js';
import { emptyRandomState, RANDOM_STATE, randomCollectionProgram } from './differential/collection-programs.js';
import { turnsInNode, turnsInSilo } from './differential/turns.js';

const Point = struct({ x: f64, y: f64 });
const ID = '00000000-0000-0000-0000-00000000000a';

const STATE = {
  xs: list(f64),
  bids: list(Point),
  asks: list(Point),
  counts: map(i32, f64),
  points: map(u32, Point),
  names: set(text(4)),
};
const emptyState = () => ({ xs: [], bids: [], asks: [], counts: new Map(), points: new Map(), names: new Set() });

/** Each is the turns of one actor, which gets whole numbers below 10 and short texts. */
const USES = {
  'an order book with a sorted insert'({ bids, asks }, n) {
    const [own, other, sign] = n & 1 ? [bids, asks, 1] : [asks, bids, -1];
    let left = n + 1;
    while (left > 0 && other.length > 0 && sign * (n - other[0].x) >= 0) {
      const best = other[0];
      const traded = Math.min(left, best.y);
      if ((best.y -= traded) === 0) other.shift();
      left -= traded;
    }
    const place = own.findIndex(({ x }) => sign * (n - x) > 0);
    if (left > 0) own.splice(place < 0 ? own.length : place, 0, { x: n, y: left });
    return other[0]?.x;
  },
  'a cache that drops what was used least lately'({ points }, n) {
    const point = points.get(n) ?? { x: n, y: 0 };
    point.y++;
    points.delete(n);
    points.set(n, point);
    const [oldest] = points.keys();
    if (points.size > 4) points.delete(oldest);
    return point.y;
  },
  'the commonest keys'(state, n) {
    state.counts.set(n, (state.counts.get(n) ?? 0) + 1);
    const ranked = [...state.counts].sort((a, b) => b[1] - a[1]);
    state.xs = ranked.slice(0, 3).map(([key]) => key);
    return Math.max(...state.counts.values());
  },
  'a window, and elements that are not there'({ xs }, n) {
    xs[xs.length] = n;
    xs[Math.min(n, xs.length)] = -n;
    if (xs.length > 5) xs.shift();
    if (xs.length > 4) xs.shift();
    if (n === 7) xs.length = 0;
    return (xs[n - 3] ?? 10) + (xs.at(-n) ?? 20) + (xs[n / 2] ?? 40);
  },
  'a set of text, with keys that could not be in it'({ names }, n, name) {
    if (name.length <= 4 && n < 7) return names.add(name).size;
    return Number(names.has(name)) + Number(names.delete(name));
  },
  'numbers that are no key, and negative zero'({ counts }, n) {
    counts.set(n, n + 1);
    return (
      (counts.get(-n) ?? 100) + (counts.get(n / 2) ?? 200) + Number(counts.has(n / n)) + Number(counts.has(n * 2 ** 32))
    );
  },
  'a loop over a map that changes it'({ counts }, n) {
    let digest = counts.set(n, 1).size;
    for (const [key, value] of counts) {
      digest = (digest * 7 + key + value) % 1009;
      if (digest % 11 === 0) counts.clear();
      if (key < 20) counts.set(key + 10, value + 1);
      counts.delete(key + 1);
    }
    return digest;
  },
  'a reference that outlives growth, an overwrite and a delete'({ points }, n) {
    const point = points.get(n);
    for (let key = n; key < n * n; key += 3) points.set(key + (n & 1), { x: key, y: 0 });
    if (n === 5) points.delete(n);
    return point && ++point.y + point.x;
  },
  'a swap, a filter and a sort of structs'(state, n) {
    const last = state.bids.push({ x: n % 4, y: n }) - 1;
    [state.bids[0], state.bids[last]] = [state.bids[last], state.bids[0]];
    if (n > 7) state.bids = state.bids.filter(({ y }) => y !== n - 7);
    if (n === 5) state.bids.sort((a, b) => a.x - b.x);
  },
  'patterns that step through a map, and the rest of a list'(state, n) {
    const [[key] = [-1], , third = [state.counts.set(n, 1).size], ...others] = state.counts;
    const [first = 9, ...rest] = state.xs;
    state.xs = n > 6 ? rest : n > 3 ? [...state.xs, n] : new Array(2).fill(n);
    if (n === 8) state.counts = new Map([[n, n]]);
    return key + 10 * third[0] + 100 * others.length + 1000 * first;
  },
};

// Each has a kernel of its own, since a kernel is translated again for each temporary array in it that moves to memory.
describe('a handler gives Node’s replies and state for', () => {
  const messages = { run: { args: { n: u32, name: text(8) }, returns: optional(f64) } };
  const Uses = actor('Uses', { key: u32, state: STATE, messages });
  const names = ['', 'a', 'abcd', 'abcde', 'é', 'abcdefgh', 'b'];
  const calls = Array.from({ length: 60 }, (_, i) => ({ n: ((i * i * 7 + i) % 61) % 10, name: names[i % 7] }));

  async function expectAgreement(use, device) {
    const run = ({ state }, { n, name }) => use(state, n, name);
    const silo = await start({ actors: [Uses.implement({ run })], device });
    expect(await turnsInSilo(silo, Uses, 1, calls)).toEqual(turnsInNode(run, emptyState(), calls));
  }

  test.each(Object.entries(USES))('%s', (_, use) => expectAgreement(use, 'cpu'));

  // The simulated driver also refuses to read the reply's padding, unless the turn has written it.
  test.each(DEVICES.filter((device) => device !== 'cpu'))('an optional reply on %s', (device) =>
    expectAgreement(({ xs }, n) => (n > 4 ? xs.push(n) : xs.shift()), device),
  );
});

test('collections serve init, timers, queries, arguments, replies and events, with every kind of key', async () => {
  const Side = oneOf('buy', 'sell');
  const Desk = actor('Desk', {
    key: u32,
    state: { sides: map(Side, i64), ids: set(uuid, 2), sizes: set(i64) },
    timers: ['report'],
    messages: { add: { args: { side: Side, id: uuid, sizes: list(i64, 3) }, returns: map(Side, i64, 2) } },
    events: { reported: { sizes: list(i64, 4) } },
  });
  const desks = Desk.implement(
    {
      add({ state, timers }, { side, id, sizes }) {
        for (const size of sizes) state.sizes.add(size);
        state.ids.add(id);
        timers.report.set(5);
        return state.sides.set(side, sizes.at(-1) ?? 0n);
      },
      report({ state, emit }) {
        emit.reported({ sizes: [...state.sizes] });
        state.sizes.clear();
      },
    },
    { init: ({ state }) => void state.sides.set('sell', 9n) },
  );
  const silo = await start({ actors: [desks], device: 'cpu', clock: 'manual' });
  const [desk, reports] = [silo.get(Desk, 1), silo.events(Desk, 'reported')[Symbol.asyncIterator]()];
  const reply = await desk.add({ side: 'buy', id: ID.toUpperCase(), sizes: [-1n, 2n, -1n] });
  expect([...reply].flat()).toEqual(['sell', 9n, 'buy', -1n]);
  await desk.add({ side: 'buy', id: ID.replace('a', 'b'), sizes: [] });
  await expect(desk.add({ side: 'buy', id: ID.replace('a', 'c'), sizes: [5n] })).rejects.toMatchObject({
    code: 'LIMIT_EXCEEDED',
  });
  expect(await silo.count(Desk, ({ state }) => state.ids.has(ID) && !state.sizes.has(2n ** 64n - 1n))).toBe(1);
  await silo.advance(5);
  expect((await reports.next()).value.values.sizes).toEqual([BigInt64Array.of(-1n, 2n)]);
  expect((await silo.peek(Desk, 1)).sizes).toEqual(new Set());
});

test('a large bulk call, which also compiles the start of a handler to look ahead, takes what a single call does', async () => {
  const Queue = actor('Queue', {
    key: u32,
    state: { ps: list(Point) },
    messages: { run: { args: { n: u32 }, returns: f64 } },
  });
  const queues = Queue.implement({
    run({ state: { ps } }, { n }) {
      if (n === 0) return ps.shift().x;
      if (n === 1) return ps.sort((a, b) => a.x - b.x).length;
      return ps.push({ x: n, y: 0 });
    },
  });
  const silo = await start({ actors: [queues], device: 'cpu' }, TINY);
  const n = [...Array(20).keys()].reverse();
  const { values } = await silo.many(Queue, Array(20).fill(1)).run({ n });
  expect([...values.slice(-3)]).toEqual([18, 18, 2]);
});

describe('what could differ from Node is refused', () => {
  const Refused = actor('Refused', {
    key: u32,
    state: { xs: list(f64), ys: list(f64), two: array(f64, 2), ps: list(Point), m: map(u32, Point) },
    messages: { run: { args: { n: u32, items: list(f64, 2) } } },
  });

  test.each([
    [/also stored elsewhere/, 's.xs = s.ys = [];'],
    [/also stored elsewhere/, 's.xs = s.two = [n, n];'],
    [/also stored elsewhere/, 's.two = s.xs = items;'],
    [/Assigning a list copies it/, 's.two = s.xs;'],
    [/Assigning list\(f64\) to a list copies it/, 's.ys = s.xs;'],
    [/Assigning an array to a list copies it/, 's.xs = Object.freeze([n]);'],
    [/A list cannot be assigned undefined/, 's.xs = undefined;'],
    [/no identity/, 's.xs = items; s.xs === items;'],
    [/no identity/, 's.ps.indexOf(s.ps[0]);'],
    [/which has changed since/, 's.xs = items; s.xs.pop(); items.length;'],
    [/before its field was assigned/, 'const { xs } = s; s.xs = []; xs.length;'],
    [/sorted, cleared or cut/, 'const p = s.m.get(n); s.m.clear(); p.x;'],
    [/a change to its list/, 'const near = s.ps.filter((p) => p.x); s.ps.shift(); near[0].x;'],
    [/change it before it is stored/, 'const p = { x: 0, y: 0 }; s.ps.push(p); p.x++;'],
    [/stored earlier/, 's.ps.push(s.ps[0]); s.ps[0].x++;'],
    [/arguments cannot be changed/, 'items.push(n);'],
    [/only to assign it directly/, 'new Set().add(n);'],
    [/as if it were an array/, 's.m[n];'],
    [/would never be found/, "s.m.has('1');"],
    [/declare it as a list/, 's.two.push(n);'],
  ])('%s: %s', async (pattern, body) => {
    const run = runInThisContext(`({ state: s }, { n, items }) => { ${body} }`);
    await expect(start({ actors: [Refused.implement({ run })], device: 'cpu' })).rejects.toMatchObject({
      code: 'COMPILE_ERROR',
      message: expect.stringMatching(pattern),
    });
  });
});

test(
  'random programs that keep references while entries move agree with Node, or are refused',
  async () => {
    const Random = actor('Random', {
      key: u32,
      state: RANDOM_STATE,
      messages: { run: { args: { x: u32 }, returns: f64 } },
    });
    const [count, calls] = [sized(4, 100), Array.from({ length: 30 }, (_, x) => ({ x }))];
    let refused = 0;
    for (let seed = 0; seed < count; seed++) {
      const source = randomCollectionProgram(seed);
      const run = runInThisContext(source);
      await using silo = await startLasting({ actors: [Random.implement({ run })], device: 'cpu' }).catch((error) => {
        if (!/cannot keep the old value|JavaScript would share it, where/.test(error.message)) throw error;
        refused++;
      });
      if (silo)
        expect(await turnsInSilo(silo, Random, 1, calls), source).toEqual(turnsInNode(run, emptyRandomState(), calls));
    }
    expect(refused).toBeLessThan(count / 2);
  },
  sized(120_000, 600_000),
);
