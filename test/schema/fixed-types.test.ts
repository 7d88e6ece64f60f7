import * as arrow from 'apache-arrow';
import fc from 'fast-check';
import {
  actor,
  array,
  dense,
  f32,
  i16,
  i32,
  i64,
  i8,
  kernel,
  oneOf,
  optional,
  struct,
  testTurn,
  text,
  u32,
  u64,
  u8,
  uuid,
} from 'gpu-actors';
import { toVector } from 'gpu-actors/arrow';
import { expect, test } from 'vitest';
import { decoderOf, encode } from '../../src/schema/codec.js';
import { assembleColumn, splitColumn } from '../../src/schema/columns.js';
import { checkKey } from '../../src/schema/contract.js';
import { layoutOf } from '../../src/schema/layout.js';
import { hasherOf } from '../../src/sharding/actors/keys.js';
import { readValue } from '../../src/storage/cbor.js';
import { TestStore } from '../actors/durable/fixtures.js';
import { compareKeys } from '../engine/reference/keys.js';
import { columnOf } from '../engine/reference/values.js';
import { start } from '../support/silo.js';

const side = oneOf('sell', 'buy');
const ID = '0f8fad5b-d9cb-469f-a165-70867728950e';
const NIL = '00000000-0000-0000-0000-000000000000';
const sample = (values, numRuns) => fc.sample(values, { numRuns, seed: 1 });
const roundTrip = (shape, column) => assembleColumn(shape, splitColumn(shape, column, 'ids').arrays);
const failure = (code, message) => expect.objectContaining({ code, message: expect.stringContaining(message) });

test('a oneOf takes one byte, a uuid 16, and an optional its value and a flag', () => {
  expect([side, uuid, optional(side), optional(f32)].map((type) => layoutOf(type).bytes)).toEqual([1, 16, 2, 8]);
});

test.each([
  [() => oneOf(), 'INVALID_SCHEMA', 'no names'],
  [() => oneOf(['a', 'b']), 'INVALID_SCHEMA', 'as an argument'],
  [() => oneOf('a', 'a'), 'INVALID_SCHEMA', 'twice'],
  [() => oneOf(...Array.from({ length: 257 }, (_, i) => `n${i}`)), 'LIMIT_EXCEEDED', 'over 256'],
  [() => optional(optional(u8)), 'INVALID_SCHEMA', 'already optional'],
  [() => array(optional(array(u8, 2)), 2), 'INVALID_SCHEMA', 'in a struct'],
  [() => optional(array(f32, 257)), 'LIMIT_EXCEEDED', '1024 bytes'],
  [() => checkKey(struct({ a: optional(u8) }), 'key'), 'INVALID_SCHEMA', 'cannot be'],
  [() => checkKey(struct({}), 'key'), 'INVALID_SCHEMA', 'cannot be'],
  [() => checkKey(struct({ a: text(256), b: u8 }), 'key'), 'INVALID_SCHEMA', '256 bytes'],
])('%s is refused', (declare, code, message) => expect(declare).toThrow(failure(code, message)));

test('a column of uuids takes any case, and names a row with any wrong character', () => {
  const ids = sample(fc.uuid(), 500);
  for (const shape of [uuid, checkKey(uuid, 'key')]) {
    expect(
      roundTrip(
        shape,
        ids.map((id, row) => (row % 2 ? id.toUpperCase() : id)),
      ),
    ).toEqual(ids);
    expect(splitColumn(shape, ids, 'ids').arrays[0]).toEqual(
      Uint32Array.from(ids.flatMap((id) => [...new Uint32Array(encode(shape, id, 'id').buffer)])),
    );
    for (let at = 0; at < ID.length; at++) {
      const wrong = ID.slice(0, at) + 'g/:`İ\ud800'[at % 6] + ID.slice(at + 1);
      expect(() => roundTrip(shape, ids.with(447 + at, wrong))).toThrow(`ids[${447 + at}] is`);
      expect(() => encode(shape, wrong, 'id')).toThrow(failure('INVALID_ARGUMENT', 'hexadecimal'));
    }
  }
});

test('packed keys come back, sort field by field, and have no word that a table reserves', () => {
  const type = struct({ a: i8, in: struct({ b: text(5), c: side }), d: i64, e: uuid, f: u32, g: i32 });
  const few = (...values) => fc.constantFrom(...values);
  const keys = sample(
    fc.record({
      a: few(-128, 0, 127),
      in: fc.record({ b: few('', '\0', 'abcde'), c: few('sell', 'buy') }),
      d: few(-(2n ** 63n), -1n, 1n, 2n ** 32n),
      e: few(NIL, ID),
      f: few(1, 2 ** 32 - 1),
      g: fc.integer(),
    }),
    300,
  ).sort((a, b) => compareKeys(type, a, b));
  const shape = checkKey(type, 'key');
  const packed = keys.map((key) => encode(shape, key, 'key'));
  const inOrder = packed.map(({ buffer }) => Buffer.from(buffer.slice(0)).swap32());
  expect(inOrder.toSorted(Buffer.compare)).toEqual(inOrder);
  expect(packed.flatMap(({ buffer }) => [...new Uint32Array(buffer)])).not.toContain(1);
  expect(packed.map((view) => decoderOf(shape)(view, 0))).toEqual(keys);
  expect(roundTrip(shape, columnOf(type, keys))).toEqual(columnOf(type, keys));
  expect(roundTrip(shape, keys)).toEqual(columnOf(type, keys));
  expect(() => roundTrip(checkKey(struct({ a: dense(2) }), 'key'), { a: Uint32Array.of(2) })).toThrow('ids.a[0] is 2');
});

test('a key keeps its shard when its fields are widened or its names reordered', () => {
  const hashOf = (fields, key) => {
    const shape = checkKey(struct(fields), 'key');
    return hasherOf(shape)(encode(shape, key, 'key'), 0);
  };
  const hash = hashOf({ a: i16, b: text(2), c: side, d: uuid }, { a: -2, b: 'é', c: 'buy', d: ID });
  expect(hashOf({ a: i64, b: text(9), c: oneOf('buy', 'x'), d: uuid }, { a: -2n, b: 'é', c: 'buy', d: ID })).toBe(hash);
  expect(hash).toMatchInlineSnapshot(`511101473`);
});

test('columns go to Arrow and back, with nulls for optionals', () => {
  const type = struct({
    side,
    id: uuid,
    n: optional(u64),
    all: array(optional(side), 2),
    in: optional(struct({ xs: array(u8, 2) })),
  });
  const column = {
    side: ['buy', 'sell'],
    id: [ID, NIL],
    n: [undefined, 3n],
    all: ['buy', undefined, undefined, 'sell'],
    in: [{ xs: Uint8Array.of(1, 2) }, undefined],
  };
  const vector = toVector(type, column);
  expect(vector.getChild('n').toJSON()).toEqual([null, 3n]);
  expect(roundTrip(type, vector)).toEqual(column);
  expect(roundTrip(side, arrow.vectorFromArray(['buy', 'buy']))).toEqual(['buy', 'buy']);
});

const NAMES = oneOf('a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', 'sell', 'zoë');
const FEES = { buy: 1, sell: 2 };
const UPPER = ID.toUpperCase();
const KNOWN = new Set([ID, UPPER, 'other']);
const Probe = actor('Probe', {
  key: side,
  state: {
    name: NAMES,
    rows: array(struct({ n: u8, side, id: optional(uuid) }), 3),
    ns: array(optional(u8), 3),
    at: optional(struct({ x: u8 })),
  },
  messages: { run: { args: { side, id: uuid, word: text(36), n: optional(u8) }, returns: array(f32, 16) } },
});
const probes = Probe.implement({
  run({ key, state, random }, args) {
    const { side, id, word } = args;
    const old = state.at;
    args.n ??= 7;
    state.at = { x: args.n };
    state.rows[0] = { n: args.n, side, id };
    state.rows.sort((a, b) => a.n - b.n);
    state.ns[0] = id === NIL ? undefined : args.n;
    state.ns.sort((a, b) => b - a);
    if (side === 'sell') state.name = side;
    else if (word.length < 9) state.name = word;
    return [
      side === key,
      side === state.name,
      side < word,
      id === word,
      id === UPPER,
      id > word,
      id.endsWith('950e'),
      KNOWN.has(id),
      FEES[side],
      state.name.length,
      old?.x ?? -1,
      state.ns.indexOf(undefined),
      state.ns[0] ?? -1,
      state.rows.findIndex((row) => row.id === id && row.side === side),
      Boolean(side && id),
      Math.fround(random()),
    ].map((value) => Number(value));
  },
});

test('a handler gives what it gives in Node, with a turn from testTurn', async () => {
  const silo = await start({ actors: [probes], device: 'cpu', seed: 0 });
  const turn = testTurn(Probe, { key: 'buy' });
  const inputs = fc.record({
    side: fc.constantFrom('buy', 'sell'),
    id: fc.constantFrom(ID, NIL),
    word: fc.constantFrom(ID, NIL, 'zoë', 'c', 'sell'),
    n: fc.constantFrom(undefined, 0, 9),
  });
  for (const args of sample(inputs, 40))
    expect([...(await silo.get(Probe, 'buy').run(args))]).toEqual(probes.handlers.run(turn, { ...args }));
  expect(() => (turn.state.name = 'buy')).toThrow(failure('VALUE_OUT_OF_RANGE', "state.name: 'buy' "));
  expect(() => turn.state.at.x++).toThrow('assign an optional whole');

  const params = { sides: array(side), ids: array(optional(uuid)), wanted: side, id: uuid };
  const mark = kernel(params, (i, { sides, ids, wanted, id }) => void (ids[i] = sides[i] === wanted ? id : undefined));
  using sides = await silo.device.allocate(side, 2);
  await sides.write(['sell', 'buy']);
  const ids = [NIL, undefined];
  await silo.device.run(mark, 2, { sides, ids, wanted: 'buy', id: ID });
  expect(ids).toEqual([undefined, ID]);
  await expect(silo.many(Probe, sides).run(sample(inputs, 1)[0])).rejects.toThrow('packed on the host');
});

const Strict = actor('Strict', {
  key: struct({ a: u8 }),
  state: { side, id: uuid, word: text(36), at: optional(struct({ x: u8 })), plain: struct({ x: u8 }) },
  messages: { run: {} },
});

test.each([
  [({ state }) => (state.side = 'hold'), 'Use one of those names'],
  [({ state }) => (state.id = '0F8FAD5B-D9CB-469F-A165-70867728950E'), 'lower case'],
  [({ state }) => (state.id = state.word), 'Declare that value as uuid'],
  [({ state }) => (state.at = null), 'Assign undefined'],
  [({ state }) => state.at.x++, 'Build a new object'],
  [({ state }) => (state.at = state.plain), 'Spell out the copy'],
  [({ state }) => ((state.plain = state.at), state.plain.x++), 'cop'],
  [({ state }) => (state.at = { x: 1, y: 2 }), 'would be lost'],
  [({ key }) => key.a++, 'cannot be changed'],
  [({ send }) => send(Strict, 1).run(), 'every field'],
])('%s does not compile', async (run, remedy) => {
  await expect(start({ actors: [Strict.implement({ run })], device: 'cpu' })).rejects.toThrow(remedy);
});

test('an upgrade goes by name, makes values optional, and keeps keys apart', async () => {
  const store = new TestStore();
  const open = (version, key, state, options) =>
    start(
      { actors: [actor('A', { version, key, state, messages: {} }).implement({}, options)], device: 'cpu' },
      { store },
    );
  const First = actor('A', {
    key: struct({ side, n: u8 }),
    state: { side, n: u8, id: text(36) },
    messages: { set: {} },
  });
  const set = ({ key, state }) => void ((state.side = key.side), (state.n = key.n), (state.id = ID));
  const first = await start({ actors: [First.implement({ set })], device: 'cpu' }, { store });
  await first.many(First, { side: ['buy', 'sell'], n: [0, 5] }).set();
  await first.stop();
  expect(await readValue(store, ['format'])).toBe(2);

  const names = oneOf('hold', 'buy', 'sell');
  const [key, state] = [
    struct({ side: names, n: u32 }),
    { side: names, n: optional(u32), id: uuid, was: optional(side), more: optional(u8) },
  ];
  await expect(open(2, key, { ...state, side: oneOf('buy') })).rejects.toThrow(
    failure('UPGRADE_FAILED', 'Keep that name'),
  );
  await expect(open(2, struct({ side }), state)).rejects.toThrow(failure('UPGRADE_FAILED', 'Keep its fields'));
  const silo = await open(2, key, state, { upgrade: ({ state, old }) => void (state.was = old.side) });
  expect(await silo.scan(actor('A', { version: 2, key, state, messages: {} }))).toEqual({
    keys: { side: ['buy', 'sell'], n: Uint32Array.of(0, 5) },
    state: { side: ['buy', 'sell'], n: [0, 5], id: [ID, ID], was: ['buy', 'sell'], more: [undefined, undefined] },
  });
});

test('large states are stored, move to host memory, and name their keys in dead letters', async () => {
  const Page = actor('Page', {
    key: uuid,
    state: { filler: array(u64, 512), side, n: optional(u32) },
    messages: { set: { args: { n: optional(u32) } }, tell: {} },
  });
  const pages = Page.implement({
    set({ state }, { n }) {
      [state.side, state.n] = ['buy', n];
      if (n === 9999) throw new Error('too many');
    },
    tell: ({ send }) => send(Page, ID).set({ n: 9999 }),
  });
  const [store, ids] = [new TestStore(), sample(fc.uuid(), 600).sort()];
  const open = () => start({ actors: [pages], device: 'cpu', limits: { deviceBytes: 2 << 20 } }, { store });
  const n = ids.map((_, row) => (row % 3 ? row : undefined));
  const first = await open();
  await first.many(Page, ids).set({});
  await first.many(Page, ids).set({ n });
  await first.get(Page, ids[1]).tell();
  await first.stop();

  const silo = await open();
  expect(await silo.scan(Page, undefined, { fields: ['side', 'n'] })).toEqual({
    keys: ids,
    state: { side: ids.map(() => 'buy'), n },
  });
  const { value } = await silo.deadLetters({ consumer: 'test' })[Symbol.asyncIterator]().next();
  expect(value).toMatchObject({ key: ID, args: { n: 9999 }, from: { actor: 'Page', key: ids[1] } });
});
