import { actor, array, createRingBuffer, f32, kernel, list, map, openDevice, set, struct } from 'gpu-actors';
import { testTurn, text, toColumn, toRows, u32, u8 } from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { outlineOf } from '../../src/sharding/actors/contracts.js';
import { impliedPartsOf } from '../../src/sharding/actors/signatures.js';
import { actorShapeOf } from '../../src/schema/actor.js';

const failure = (code, text = '') => expect.objectContaining({ code, message: expect.stringContaining(text) });
const typeWith = (parts) => actor('Book', { key: u32, state: {}, messages: {}, ...parts });

describe('in testTurn', () => {
  const order = struct({ price: f32, size: u8 });
  const Book = typeWith({ state: { bids: list(order, 3), byName: map(text(2), order), tags: set(u8, 2) } });
  const bidsAt = (...prices) => prices.map((price) => ({ price, size: 0 }));

  test('they start empty or as a copy of what is given, and compare as Node’s own', () => {
    expect(testTurn(Book).state).toStrictEqual({ bids: [], byName: new Map(), tags: new Set() });
    const given = { bids: [{ price: 0.1 }], byName: new Map([['a', { size: 2 }]]), tags: new Set([7]) };
    const { state } = testTurn(Book, { state: given });
    state.tags.add(8);
    state.byName.get('a').size++;
    expect(state).toStrictEqual({
      bids: bidsAt(Math.fround(0.1)),
      byName: new Map([['a', { price: 0, size: 3 }]]),
      tags: new Set([7, 8]),
    });
    expect([given.tags.size, given.byName.get('a').size]).toEqual([1, 2]);
  });

  test('an element is copied in, and a reference to it follows it as it moves', () => {
    const { bids } = testTurn(Book, { state: { bids: bidsAt(1, 2) } }).state;
    const [second, added] = [bids[1], { price: 3, size: 0 }];
    expect([bids.push(added), bids.shift(), bids[2]]).toEqual([3, ...bidsAt(1), undefined]);
    bids.reverse().splice(1, 0, added);
    [second.price, added.price] = [4, 5];
    expect(bids).toEqual(bidsAt(3, 3, 4));
    bids.length = 1;
    bids[bids.length] = added;
    expect(bids).toEqual(bidsAt(3, 5));
  });

  test.each([
    ['LIMIT_EXCEEDED', (state) => state.bids.unshift(...bidsAt(1, 2, 3))],
    ['LIMIT_EXCEEDED', (state) => state.tags.add(1).add(3)],
    ['LIMIT_EXCEEDED', (state) => (state.tags = new Set([1, 2, 3]))],
    ['VALUE_OUT_OF_RANGE', (state) => state.byName.set('abc', state.bids[0])],
    ['VALUE_OUT_OF_RANGE', (state) => state.bids.push({ price: 1, size: 256 })],
    ['VALUE_OUT_OF_RANGE', (state) => (state.bids[0].size = -1)],
    ['INDEX_OUT_OF_RANGE', (state) => (state.bids[2] = state.bids[0])],
    ['INDEX_OUT_OF_RANGE', (state) => (state.bids.length = 2)],
  ])('%s is thrown by %s, which changes nothing', (code, change) => {
    const start = { bids: bidsAt(1), byName: new Map(), tags: new Set([1, 2]) };
    const { state } = testTurn(Book, { state: start });
    expect(() => change(state)).toThrow(failure(code, 'state.'));
    expect(state).toEqual(start);
  });
});

test.each([list(u8), struct({ tags: set(u8, 4) })])('$kind is refused where no collection can be', async (type) => {
  const refusal = (what) => failure('INVALID_SCHEMA', `${what} cannot be or hold a list, a map or a set`);
  expect(() => kernel({ xs: type }, () => {})).toThrow(refusal('params.xs'));
  expect(() => typeWith({ tables: { xs: type } })).toThrow(refusal('Book.tables.xs'));
  expect(() => typeWith({ key: type })).toThrow(failure('INVALID_SCHEMA', 'Book.key cannot be'));
  expect(() => array(type)).toThrow(refusal('The element of array()'));
  await expect(createRingBuffer(type, 4)).rejects.toEqual(refusal("A ring buffer's type"));
  await using device = await openDevice('cpu');
  await expect(device.allocate(type, 4)).rejects.toEqual(refusal("A column's type"));
});

test('toColumn and toRows take those that have a max', () => {
  const [type, rows] = [struct({ tags: set(u8, 2) }), [{ tags: new Set([2, 1]) }, { tags: new Set() }]];
  expect(toRows(type, toColumn(type, rows))).toEqual(rows);
  expect(() => toColumn(set(u8), [])).toThrow(failure('INVALID_SCHEMA', 'a set with no max'));
});

test('a shard knows a load whose collections are of other types by its signature', () => {
  const signatureOf = (xs) => impliedPartsOf(outlineOf(actorShapeOf(typeWith({ state: { xs } }))).type)[1][0];
  expect(signatureOf(list(u32))).toBe(signatureOf(list(u32)));
  expect(signatureOf(list(u32))).not.toBe(signatureOf(list(f32)));
});
