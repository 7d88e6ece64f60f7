import * as arrow from 'apache-arrow';
import { actor, array, bool, f32, f64, i64, kernel, list, map, optional, set } from 'gpu-actors';
import { struct, text, toColumn, toRows, u16, u32 } from 'gpu-actors';
import { repliesToTable, scanToTable, toVector } from 'gpu-actors/arrow';
import { kernelGrains, ResidentGrain } from 'gpu-actors/grains';
import { pipeline } from 'gpu-actors/pipeline';
import { describe, expect, test } from 'vitest';
import { splitColumn } from '../../src/schema/columns.js';
import { DEVICES } from '../support/devices.js';
import { start } from '../support/silo.js';
import { catalog, scale, upTo } from './kernels.js';

const Meter = actor('Meter', {
  key: text(8),
  state: { key: u32, total: f64, on: bool },
  messages: { add: { args: { amount: f64, on: bool }, returns: f64 }, clear: {} },
});
const meters = Meter.implement({
  add({ state }, { amount, on }) {
    if (amount < 0) throw new Error('negative');
    state.on = on;
    return (state.total += amount);
  },
  clear() {},
});

const Row = struct({
  id: i64,
  on: bool,
  name: text(4),
  at: struct({ xy: array(f32, 2) }),
  legs: array(struct({ n: u16 }), 3),
});
const ROWS = upTo(20).map((n) => ({
  id: BigInt(-n),
  on: n % 3 === 0,
  name: `é${n}`,
  at: { xy: Float32Array.of(n, -n - 1) },
  legs: upTo(3).map((leg) => ({ n: n + leg })),
}));

const throughIpc = (table) => arrow.tableFromIPC(arrow.tableToIPC(table));
const plain = (table) =>
  throughIpc(table)
    .toArray()
    .map((row) => row.toJSON());

test('a vector of any type is its column, also when sliced, in chunks or read from bytes', () => {
  const vector = toVector(Row, toColumn(Row, ROWS));
  expect(vector.get(4).legs.get(2).n).toBe(6);
  expect(toRows(Row, vector)).toEqual(ROWS);
  expect(toRows(Row, vector.slice(9, 13))).toEqual(ROWS.slice(9, 13));
  expect(toRows(Row, vector.slice(15).concat(vector.slice(1, 3)))).toEqual([...ROWS.slice(15), ...ROWS.slice(1, 3)]);
  expect(toRows(Row, throughIpc(new arrow.Table({ vector })).getChild('vector'))).toEqual(ROWS);
  expect(toRows(Row, vector.slice(0, 0))).toEqual([]);
});

test('text may be in any of its layouts, also behind a dictionary', () => {
  const names = ['', 'é', 'longer than twelve bytes', 'é'];
  for (const layout of [new arrow.Utf8(), new arrow.LargeUtf8(), new arrow.Utf8View()]) {
    for (const type of [layout, new arrow.Dictionary(layout, new arrow.Uint32())]) {
      const table = throughIpc(new arrow.Table({ names: arrow.vectorFromArray(names, type) }));
      expect(toRows(text(30), table.getChild('names').slice(1))).toEqual(names.slice(1));
    }
  }
});

test('numbers are not copied, either way', () => {
  const values = Float32Array.of(1, 2, 3, 4);
  const [seen] = splitColumn(array(f32, 2), toVector(array(f32, 2), values).slice(1), 'x').arrays;
  expect([seen.buffer === values.buffer, seen]).toEqual([true, Float32Array.of(3, 4)]);
});

test('data that would be misread is refused', () => {
  const halves = arrow.vectorFromArray([1, 2], new arrow.Float16());
  const pairs = toVector(array(f32, 2), new Float32Array(12));
  const holed = arrow.vectorFromArray([{ n: 1 }, null], new arrow.Struct([new arrow.Field('n', new arrow.Float64())]));
  for (const [type, vector, message] of [
    [f64, arrow.vectorFromArray([1, null]), /has nulls/],
    [struct({ n: f64 }), holed, /has nulls/],
    [u16, halves, /Arrow Float16, which is no column of u16/],
    [f32, arrow.vectorFromArray([1, 2]), /is a Float32Array/],
    [text(4), arrow.vectorFromArray([1]), /no column of text/],
    [array(f32, 3), pairs, /lists of 2 elements, where a row has 3/],
    [struct({ m: f64 }), arrow.tableFromArrays({ n: [1] }), /column.m is undefined/],
  ])
    expect(() => toRows(type, vector)).toThrow(message);
  expect(() => toVector(f32, [1])).toThrow(/Pass a Float32Array/);
  expect(() => toVector(array(f32, 2), new Float32Array(3))).toThrow(/whole rows/);
});

describe.each(DEVICES)('on %s', (device) => {
  test('calls take vectors and tables, and replies and scans become tables', async () => {
    const silo = await start({ actors: [meters], device });
    const table = arrow.tableFromArrays({
      who: ['b', 'a', 'b', 'c'],
      amount: [1, 2, 3, -1],
      on: [true, false, true, true],
    });
    const replies = await silo.many(Meter, table.getChild('who')).add(table);
    expect(plain(repliesToTable(Meter, 'add', replies))).toEqual([
      ...[1, 2, 4].map((value) => ({ value, error: null })),
      { value: null, error: 'HANDLER_THREW' },
    ]);
    await silo.many(Meter, ['a']).add({ amount: arrow.vectorFromArray([5]), on: false });
    expect(plain(repliesToTable(Meter, 'add', await silo.all(Meter).add({ amount: 0, on: true })))).toEqual([
      { key: 'a', value: 7, error: null },
      { key: 'b', value: 4, error: null },
    ]);
    expect(plain(scanToTable(Meter, await silo.scan(Meter)))[1]).toEqual({ _key: 'b', key: 0, total: 4, on: true });
    const best = await silo.top(Meter, 1, ({ state }) => state.total, { fields: [] });
    expect(plain(scanToTable(Meter, best))).toEqual([{ _key: 'a', value: 7 }]);
    expect(scanToTable(Meter, await silo.scan(Meter, () => false)).numRows).toBe(0);
    expect(() => repliesToTable(Meter, 'clear', replies)).toThrow(/with a reply/);
  });

  test('kernels read vectors, and nothing writes to one', async () => {
    const silo = await start({ actors: [meters], device });
    const x = arrow.vectorFromArray([1, 2]);
    using y = (await scale.on(silo.device, { factor: 3 }).onDevice(new arrow.Table({ x }))).y;
    expect(await y.read()).toEqual(Float64Array.of(3, 6));
    const clear = kernel({ x: array(f64) }, (i, { x }) => void (x[i] = 0));
    const into = silo.many(Meter, ['a', 'b']).add({ amount: 1, on: true }, { into: x });
    for (const write of [into, silo.device.run(clear, 2, { x }), y.readInto(x)].map((each) => each.catch(String)))
      expect(await write).toMatch(/cannot be written to/);
    expect([...x]).toEqual([1, 2]);
  });
});

test('pipelines and resident grains take vectors and tables', async () => {
  const silo = await start({ actors: kernelGrains({ catalog }), device: 'cpu' });
  const [x, constants] = [arrow.vectorFromArray([1, 2]), { factor: 3 }];
  const { y } = await pipeline(silo).kernel(scale, { constants }).run(new arrow.Table({ x }));
  expect(y).toEqual(Float64Array.of(3, 6));
  const memory = silo.get(ResidentGrain, 'm');
  const made = await memory.run('scale', { args: { x }, constants });
  expect(await memory.read(made.y)).toEqual(y);
  await memory.write(made.y, x);
  expect(await memory.read(made.y)).toEqual(Float64Array.of(1, 2));
});

describe('collections', () => {
  const fields = {
    sizes: list(optional(u16), 3),
    legs: map(i64, struct({ xy: array(f32, 2) }), 2),
    tags: set(text(4), 2),
  };
  const columns = {
    sizes: [[1, undefined], [], [3]],
    legs: [new Map(), new Map([2n, -1n].map((id) => [id, { xy: Float32Array.of(1, 2) }])), new Map()],
    tags: [new Set(['é', 'a']), new Set(), new Set(['b'])],
  };
  const Trip = actor('Trip', {
    key: u32,
    state: { ...fields, tags: set(text(4)) },
    messages: { count: { args: fields, returns: list(u16, 3) } },
  });
  const trips = Trip.implement({
    count(_, { sizes, legs, tags }) {
      if (sizes.length === 1) throw new Error('one');
      return [sizes.length, legs.size, tags.size];
    },
  });

  test('they are lists and maps, in loads, scans, arguments and replies', async () => {
    const [silo, keys] = [await start({ actors: [trips], device: DEVICES[0] }), Uint32Array.of(1, 2, 3)];
    const table = throughIpc(scanToTable(Trip, { keys, state: columns }));
    expect(table.schema.fields.map(({ type }) => arrow.Type[type.typeId])).toEqual(['Int', 'List', 'Map', 'List']);
    await silo.load(Trip, { keys, state: table });
    expect((await silo.scan(Trip)).state).toEqual(columns);
    const replies = repliesToTable(Trip, 'count', await silo.many(Trip, keys).count(table));
    expect(plain(replies).map(({ value }) => value && [...value])).toEqual([[2, 0, 2], [0, 2, 0], null]);
  });

  test('a slice is read from its own rows, and a vector of another kind or with a null row is refused', () => {
    const vectorOf = (name) => toVector(fields[name], columns[name]);
    for (const name in fields) expect(toRows(fields[name], vectorOf(name).slice(1))).toEqual(columns[name].slice(1));
    expect(() => toRows(fields.legs, vectorOf('tags'))).toThrow(/is an Arrow List.*Pass a Map vector/);
    const withNull = arrow.vectorFromArray([['a'], null], vectorOf('tags').type);
    expect(() => toRows(fields.tags, withNull)).toThrow(/column\[1\] is missing/);
  });
});
