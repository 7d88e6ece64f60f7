import { actor, array, f32, i64, list, map, set, struct, text, u16, u32, u8 } from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { DEVICES } from '../../support/devices.js';
import { expectRejection, shareSilo, upTo } from '../fixtures.js';

const line = struct({ id: i64, size: array(f32, 2) });
const Cart = actor('Cart', {
  key: u32,
  state: { items: list(u16), visits: u32, lines: map(text(4), line), tags: set(u8, 3) },
  messages: { has: { readonly: true, args: { tag: u8 }, returns: u32 } },
});
const carts = Cart.implement({ has: ({ state }, { tag }) => Number(state.tags.has(tag)) });

const parcel = { items: list(u16, 3), lines: map(text(4), line, 2), tags: set(u8, 3) };
const Relay = actor('Relay', {
  key: u32,
  state: { turns: u32 },
  messages: { echo: { args: parcel, returns: struct(parcel) }, size: { args: { items: list(u16, 3) }, returns: u32 } },
  events: { seen: parcel },
});
const relays = Relay.implement({
  echo({ key, state, emit }, { items, lines, tags }) {
    if (key === 13) throw new Error('unlucky');
    state.turns++;
    emit.seen({ items, lines, tags });
    return { items, lines, tags };
  },
  size: (_, { items }) => items.length,
});

const parcelOf = (n) => ({
  items: Uint16Array.from(upTo(n % 4, (i) => n + i)),
  lines: new Map(upTo(n % 3, (i) => [`é${2 - i}`, { id: BigInt(-n), size: Float32Array.of(i, NaN) }])),
  tags: new Set(upTo((n + 1) % 4, (i) => 9 - i)),
});
const cartOf = (n) => ({ ...parcelOf(n), visits: n });
const columnsOf = (rows) =>
  Object.fromEntries(Object.keys(rows[0]).map((name) => [name, rows.map((row) => row[name])]));
/** `toEqual` ignores the order of a Map or a Set, so these become arrays. */
const ordered = (value) => {
  if (value instanceof Map || value instanceof Set) return { [value.constructor.name]: [...value] };
  if (Array.isArray(value)) return value.map(ordered);
  if (value?.constructor !== Object) return value;
  return Object.fromEntries(Object.entries(value).map(([name, field]) => [name, ordered(field)]));
};
const expectSame = (actual, expected) => expect(ordered(actual)).toEqual(ordered(expected));
const scanned = (keys) => ({
  keys: Uint32Array.from(keys),
  state: { ...columnsOf(keys.map(cartOf)), visits: Uint32Array.from(keys) },
});

// What differs between devices is the engine's, and collection-histories.test.ts has that.
describe.each(DEVICES.slice(0, 1))('collections on %s', (device) => {
  let silo;
  shareSilo({ actors: [carts, relays], device }, (started) => (silo = started));

  test('scan, top and peek give back what was loaded, and load takes what scan gives', async () => {
    await silo.load(Cart, scanned(upTo(40).reverse()));
    const all = await silo.scan(Cart);
    expectSame(all, scanned(upTo(40)));
    expectSame(await silo.scan(Cart, undefined, { after: 4, limit: 7 }), scanned(upTo(7, (i) => 5 + i)));
    const { state } = await silo.top(Cart, 3, ({ state }) => state.visits, { fields: ['lines'] });
    expectSame(state, { lines: [39, 38, 37].map((n) => cartOf(n).lines) });
    expectSame((await silo.scan(Cart, undefined, { after: 39, fields: ['tags'] })).state, { tags: [] });

    await silo.load(Cart, { ...all, keys: all.keys.map((key) => 39 - key) });
    expectSame(await silo.peek(Cart, 1), cartOf(38));
    const { values } = await silo.many(Cart, [0, 1, 2, 3]).has({ tag: 8 });
    expect(values).toEqual(Uint32Array.of(0, 1, 1, 0));
  });

  test('load takes one collection for all rows, empties those left out, and keeps a key’s last row', async () => {
    await silo.load(Cart, scanned([101, 102]));
    await silo.load(Cart, { keys: [101, 102], state: { items: [7, 8], tags: new Set([2, 1]) } });
    const cart = { items: Uint16Array.of(7, 8), visits: 0, lines: new Map(), tags: new Set([2, 1]) };
    expectSame([await silo.peek(Cart, 101), await silo.peek(Cart, 102)], [cart, cart]);
    await silo.load(Cart, { keys: [101, 101], state: { items: [[1], [2, 3]] } });
    expectSame(await silo.peek(Cart, 101), { ...cart, items: Uint16Array.of(2, 3), tags: new Set() });
    const long = [upTo(40, (i) => 9 * i), [5], upTo(17)].map((items) => Uint16Array.from(items));
    await silo.load(Cart, { keys: [101, 102, 103], state: { items: long } });
    expect((await silo.scan(Cart, undefined, { after: 100 })).state.items).toEqual(long);
    await silo.load(Cart, { keys: [], state: { items: [], lines: [] } });
  });

  test.each([
    [{ items: [[1], [2, -1]] }, /state\.items\[1\]\[…\] is -1, which is not u16/],
    [{ items: [[1], 2] }, /state\.items\[1\] is 2, which is not list\(u16\)/],
    [{ items: [[1]] }, /state\.items has 1 rows, but there are 2 keys/],
    [{ items: 5 }, /state\.items is 5, which is not list\(u16\)/],
    [{ tags: [new Set(), new Set([1, 2, 3, 4])] }, /state\.tags\[1\] is .*Pass a Set of at most 3/],
    [{ lines: [new Map([['too long', {}]]), new Map()] }, /state\.lines\[0\]: a key is 'too long'/],
    [{ lines: [new Map(), { a: 1 }] }, /state\.lines\[1\] is .*Pass a Map/],
  ])('a load of %o names the row and the field, and changes nothing', async (state, message) => {
    await expectRejection(silo.load(Cart, { keys: [201, 202], state }), 'INVALID_ARGUMENT', message);
    expect(await silo.peek(Cart, 201)).toBeUndefined();
  });

  test('single and bulk calls carry them in arguments, replies and events', async () => {
    const events = silo.events(Relay, 'seen')[Symbol.asyncIterator]();
    expectSame(await silo.get(Relay, 1).echo(parcelOf(2)), parcelOf(2));
    expectSame((await events.next()).value.values, columnsOf([parcelOf(2)]));
    await events.return();

    const [keys, rows] = [upTo(8), upTo(8, parcelOf)];
    expectSame((await silo.many(Relay, keys).echo(columnsOf(rows))).values, columnsOf(rows));
    expectSame((await silo.many(Relay, keys).echo(rows)).values, columnsOf(rows));
    const same = columnsOf(upTo(8, () => parcelOf(5)));
    expectSame((await silo.all(Relay).echo(parcelOf(5))).values, same);
    const into = columnsOf(upTo(8, () => parcelOf(0)));
    await silo.many(Relay, keys).echo(parcelOf(5), { into });
    expectSame(into, same);
  });

  test('an array of numbers is one list for all rows, and an array of arrays has one for each', async () => {
    const sizesOf = async (items) => [...(await silo.many(Relay, [1, 2]).size({ items })).values];
    expect(await sizesOf([4, 5])).toEqual([2, 2]);
    expect(await sizesOf([])).toEqual([0, 0]);
    expect(await sizesOf([[], Uint16Array.of(4, 5, 6)])).toEqual([0, 3]);
    await expectRejection(sizesOf([[1], [1, 2, 3, 4]]), 'INVALID_ARGUMENT', /args\.items\[1\] is .*at most 3/);
    await expectRejection(sizesOf([[1]]), 'INVALID_ARGUMENT', /args\.items has 1 rows, but there are 2 keys/);
    const rows = silo.many(Relay, [1, 2]).size([{ items: [] }, { items: [0.5] }]);
    await expectRejection(rows, 'INVALID_ARGUMENT', /args\[1\]\.items\[…\] is 0\.5/);
  });

  test('a dead letter has them among its arguments', async () => {
    const letters = silo.deadLetters()[Symbol.asyncIterator]();
    silo.send(Relay, 13).echo(parcelOf(2));
    expect(await silo.flush()).toEqual({ failed: 1 });
    expectSame((await letters.next()).value.args, parcelOf(2));
    await letters.return();
  });

  test.each([
    ['get', (state, options) => silo.get(Relay, 1, options).echo(state)],
    ['many', (state, options) => silo.many(Relay, [1, 2], options).echo([parcelOf(0), state])],
    ['all', (state, options) => silo.all(Relay, options).echo(state)],
    ['load', (state, options) => silo.load(Cart, { keys: [301], state: columnsOf([state]) }, options)],
  ])('an idempotency key of %s is refused with another list, Map or Set', async (idempotencyKey, call) => {
    const first = await call(parcelOf(2), { idempotencyKey });
    const before = await silo.peek(Relay, 1);
    expectSame(await call(parcelOf(2), { idempotencyKey }), first);
    for (const other of [{ items: [2] }, { lines: parcelOf(5).lines }, { tags: new Set([7, 8, 9]) }])
      await expectRejection(call({ ...parcelOf(2), ...other }, { idempotencyKey }), 'INVALID_ARGUMENT', /another call/);
    expect(await silo.peek(Relay, 1)).toEqual(before);
  });
});
