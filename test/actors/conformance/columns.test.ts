import { describe, expect, test } from 'vitest';
import { actor, array, bool, dense, f32, f64, i32, struct, u32, u8 } from 'gpu-actors';
import { DEVICES } from '../../support/devices.js';
import { start, TINY } from '../../support/silo.js';
import { Counter, counters, expectRejection, shareSilo, upTo } from '../fixtures.js';

const Point = struct({ x: f32, on: bool });
const Shapes = actor('Shapes', {
  key: dense(1000),
  state: { bins: array(u32, 4) },
  messages: {
    double: { args: { value: u32 }, returns: u32 },
    flip: { args: { point: Point }, returns: Point },
    swap: { args: { pair: array(i32, 2) }, returns: array(i32, 2) },
    tally: { args: { bin: dense(4) }, returns: u32 },
    touch: {},
  },
});
const shapes = Shapes.implement({
  double: ({ key }, { value }) => 2 * value + key,
  flip: (_, { point }) => ({ x: -point.x, on: !point.on }),
  swap: (_, { pair }) => [pair[1], pair[0] + 1],
  tally: ({ state }, { bin }) => ++state.bins[bin],
  touch() {},
});

const KEYS = Uint32Array.of(1, 2, 1);
const VALUES = Uint32Array.of(10, 20, 30);
const DOUBLED = Uint32Array.of(21, 42, 61);

/** Each puts a copy of an array somewhere that a bulk call can use it. */
const PLACES = {
  'a plain array': (_, array) => array.slice(),
  'a subarray': (_, array) => Uint32Array.of(999, ...array, 999).subarray(1, -1),
  'a silo column'(silo, array) {
    const column = silo.column(u32, array.length);
    column.set(array);
    return column;
  },
  'part of a silo column': (silo, array) => PLACES['a silo column'](silo, [999, ...array, 999]).subarray(1, -1),
  'a device array': (silo, array) => silo.device.upload(array),
};
const contentsOf = async (column) => Uint32Array.from(column.read ? await column.read() : column);

describe.each(DEVICES)('on %s', (device) => {
  let silo;
  shareSilo({ actors: [shapes], device }, (started) => (silo = started));

  test.each(Object.keys(PLACES))('keys, arguments and replies may each be %s', async (place) => {
    const [keys, value, into] = await Promise.all([KEYS, VALUES, VALUES].map((array) => PLACES[place](silo, array)));
    const replies = await silo.many(Shapes, keys).double({ value }, { into });
    expect(replies.values).toBe(into);
    expect(replies).toMatchObject({ errors: [], failedSends: 0 });
    expect(await Promise.all([keys, value, into].map(contentsOf))).toEqual([KEYS, VALUES, DOUBLED]);
  });

  test('replies go nowhere but their part of an array', async () => {
    for (const whole of [new Uint32Array(5), silo.column(u32, 5)]) {
      await silo.many(Shapes, KEYS).double({ value: VALUES }, { into: whole.fill(9).subarray(1, 4) });
      expect([...whole]).toEqual([9, ...DOUBLED, 9]);
    }
  });

  test('one value serves for all rows', async () => {
    const { double, flip, swap } = silo.many(Shapes, KEYS);
    expect((await double({ value: 5 })).values).toEqual(Uint32Array.of(11, 12, 11));
    expect((await flip({ point: { x: 2, on: false } })).values).toEqual({
      x: Float32Array.of(-2, -2, -2),
      on: Uint8Array.of(1, 1, 1),
    });
    for (const pair of [[1, 5], Int32Array.of(1, 5)])
      expect((await swap({ pair })).values).toEqual(Int32Array.of(5, 2, 5, 2, 5, 2));
  });

  test('a column of arrays is flat, and a column of structs is an object of columns', async () => {
    const { flip, swap } = silo.many(Shapes, KEYS);
    expect((await swap({ pair: Int32Array.of(1, 2, 3, 4, 5, 6) })).values).toEqual(Int32Array.of(2, 2, 4, 4, 6, 6));
    const { values } = await flip({ point: { x: Float32Array.of(1, 2, 3), on: Uint8Array.of(0, 1, 2) } });
    expect(values).toEqual({ x: Float32Array.of(-1, -2, -3), on: Uint8Array.of(1, 0, 0) });
  });

  test('keys and columns may be plain arrays, and the arguments an object for each row', async () => {
    const { double, flip, swap } = silo.many(Shapes, [...KEYS]);
    for (const args of [{ value: [...VALUES] }, Array.from(VALUES, (value) => ({ value, other: 'ignored' }))])
      expect((await double(args)).values).toEqual(DOUBLED);
    const pairs = upTo(3, (i) => [2 * i, 2 * i + 1]);
    for (const pair of [pairs, pairs.flat(), pairs.map((each) => Int32Array.from(each))])
      expect((await swap({ pair })).values).toEqual(Int32Array.of(1, 1, 3, 3, 5, 5));
    const points = upTo(3, (i) => ({ x: i + 1, on: i === 1 }));
    const fields = { x: Float32Array.of(1, 2, 3), on: [false, true, false] };
    for (const args of [{ point: points }, { point: fields }, points.map((point) => ({ point }))])
      expect((await flip(args)).values).toEqual({ x: Float32Array.of(-1, -2, -3), on: Uint8Array.of(1, 0, 1) });
    for (const args of [[], { pair: [] }]) expect((await silo.many(Shapes, []).swap(args)).values).toHaveLength(0);
    expect((await silo.many(Shapes, [1]).swap([{ pair: [1, 5] }])).values).toEqual(Int32Array.of(5, 2));
  });

  test('structs may be in silo columns and device arrays', async () => {
    using point = silo.column(Point, 3);
    using flipped = await silo.device.allocate(Point, 3);
    using back = silo.column(Point, 3);
    point.x.set([1, 2, 3]);
    point.on.set([1, 0, 1]);
    await silo.many(Shapes, KEYS).flip({ point }, { into: flipped });
    expect(await flipped.read()).toEqual({ x: Float32Array.of(-1, -2, -3), on: Uint8Array.of(0, 1, 0) });
    await silo.many(Shapes, KEYS).flip({ point: flipped }, { into: back });
    expect([...back.x, ...back.on]).toEqual([1, 2, 3, 1, 0, 1]);
  });

  test('a call waits for the writes to its device arrays that came before it', async () => {
    using value = await silo.device.allocate(u32, 3);
    const [, { values }] = await Promise.all([value.write(VALUES), silo.many(Shapes, KEYS).double({ value })]);
    expect(values).toEqual(DOUBLED);
  });

  test('a device array cannot be both an input and `into`', async () => {
    using value = await silo.device.upload(VALUES);
    await expectRejection(
      silo.many(Shapes, KEYS).double({ value }, { into: value }),
      'INVALID_ARGUMENT',
      /also an input/,
    );
    expect(await value.read()).toEqual(VALUES);
  });

  test.each(Object.keys(PLACES))('a dense argument that is out of range in %s refuses the call', async (place) => {
    const bin = await PLACES[place](silo, Uint32Array.of(3, 4, 3));
    await expectRejection(silo.many(Shapes, KEYS).tally({ bin }), 'INVALID_ARGUMENT', /args\.bin\[1\] is 4/);
  });

  test('a message with no reply gives no values', async () => {
    expect(await silo.many(Shapes, KEYS).touch()).toEqual({ values: undefined, errors: [], failedSends: 0 });
  });

  test('a call may have no rows', async () => {
    for (const place of Object.values(PLACES)) {
      const none = await place(silo, new Uint32Array(0));
      expect(await silo.many(Shapes, none).double({ value: none })).toEqual({
        values: new Uint32Array(0),
        errors: [],
        failedSends: 0,
      });
    }
  });

  test('a failed row holds zero in all of its reply, whatever `into` held', async () => {
    for (const into of [new Int32Array(6), silo.column(array(i32, 2), 3)]) {
      const pair = Int32Array.of(1, 2, 2 ** 31 - 1, 4, 5, 6);
      const { errors } = await silo.many(Shapes, KEYS).swap({ pair }, { into: into.fill(9) });
      expect([...into]).toEqual([2, 2, 0, 0, 6, 6]);
      expect(errors).toMatchObject([{ index: 1, error: { code: 'VALUE_OUT_OF_RANGE' } }]);
    }
  });

  test.each(['a silo column', 'a device array'])(
    '%s that is disposed of lasts until its call is over',
    async (place) => {
      const value = await PLACES[place](silo, VALUES);
      const call = silo.many(Shapes, KEYS).double({ value });
      value[Symbol.dispose]();
      const successor = PLACES[place](silo, Uint32Array.of(7, 7, 7));
      expect((await call).values).toEqual(DOUBLED);
      value[Symbol.dispose]();
      await expectRejection(silo.many(Shapes, KEYS).double({ value }), 'USE_AFTER_RELEASE', /args\.value/);
      expect(await contentsOf(await successor)).toEqual(Uint32Array.of(7, 7, 7));
    },
  );

  test('`into` may overlap the inputs on the host, over many chunks', async () => {
    const chunked = await start({ actors: [shapes], device }, TINY);
    const rows = 300;
    for (const memory of [new Uint32Array(rows + 1), chunked.column(u32, rows + 1)]) {
      memory.set(upTo(rows + 1));
      const input = memory.subarray(0, rows);
      await chunked.many(Shapes, input).double({ value: input }, { into: memory.subarray(1) });
      expect([...memory]).toEqual([0, ...upTo(rows, (i) => 3 * i)]);
    }
  });

  test("one silo takes another's columns, but not its device arrays", async () => {
    const other = await start({ actors: [counters], device });
    using amount = PLACES['a silo column'](silo, VALUES);
    using into = silo.column(f64, 3);
    await other.many(Counter, KEYS).add({ amount }, { into });
    expect([...into]).toEqual([10, 20, 40]);
    using foreign = await silo.device.upload(KEYS);
    await expectRejection(other.many(Counter, foreign).read(), 'INVALID_ARGUMENT', /another device/);
  });

  test('a column starts as zeros, even where another has been', async () => {
    silo.column(u8, 100).fill(1)[Symbol.dispose]();
    await silo.get(Shapes, 0).touch();
    expect([...silo.column(u8, 100)]).toEqual(upTo(100, () => 0));
  });
});
