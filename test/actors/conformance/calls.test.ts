import { actor, array, dense, f32, f64, i16, i32, i64, i8, struct, u16, u32, u64, u8 } from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { compiledTest, CLUSTER, DEVICES, localTest } from '../../support/devices.js';
import { forgetKernels } from '../../support/share-kernels.js';
import { start } from '../../support/silo.js';
import { Counter, counters, shareSilo, upTo } from '../fixtures.js';

const journal = (name, key) =>
  actor(name, {
    key,
    state: { digits: f64 },
    messages: { note: { args: { digit: u8 }, returns: struct({ key, digits: f64 }) } },
  }).implement({
    note: ({ state, key }, { digit }) => ({ key, digits: (state.digits = state.digits * 10 + digit) }),
  });

const KEYS = [
  ['dense', dense(5), Uint32Array.of(0, 1, 4)],
  ['i8', i8, Int8Array.of(0, -1, -128, 127)],
  ['u8', u8, Uint8Array.of(0, 128, 255)],
  ['i16', i16, Int16Array.of(0, -1, 255, -32768, 32767)],
  ['u16', u16, Uint16Array.of(0, 256, 65535)],
  ['i32', i32, Int32Array.of(0, -1, 65535, -(2 ** 31), 2 ** 31 - 1)],
  ['u32', u32, Uint32Array.of(0, 2 ** 31, 2 ** 32 - 1)],
  ['i64', i64, BigInt64Array.of(0n, -1n, 2n ** 32n, 2n ** 32n - 1n, -(2n ** 63n), 2n ** 63n - 1n)],
  ['u64', u64, BigUint64Array.of(0n, 1n, 2n ** 32n + 1n, 2n ** 63n, 2n ** 64n - 1n)],
].map(([name, key, keys]) => ({ name, keys, journals: journal(name, key) }));

const LENGTH = 3001;
const Mirror = actor('Mirror', {
  key: u32,
  state: { last: f32 },
  messages: {
    reverse: { args: { values: array(f32, LENGTH) }, returns: array(f32, LENGTH) },
    constructor: { returns: u8 },
    toString: { args: { valueOf: u8 }, returns: u8 },
  },
});
const mirrors = Mirror.implement({
  reverse(_, { values }) {
    const reversed = new Float32Array(LENGTH);
    for (let i = 0; i < LENGTH; i++) reversed[i] = values[LENGTH - 1 - i];
    return reversed;
  },
  constructor: () => 1,
  toString: (_, { valueOf }) => valueOf,
});

describe.each(DEVICES)('on %s', (device) => {
  describe('with a type for each kind of key', () => {
    let silo;
    shareSilo({ actors: KEYS.map(({ journals }) => journals), device }, (started) => (silo = started));

    test.each(KEYS)('each $name key is one actor in both lanes', async ({ journals: { type }, keys }) => {
      const noteEach = (digit) => Promise.all([...keys].map((key) => silo.get(type, key).note({ digit })));
      await noteEach(1);
      const { values } = await silo.many(type, keys).note({ digit: 2 });
      expect(values).toEqual({ key: keys, digits: new Float64Array(keys.length).fill(12) });
      expect(await noteEach(3)).toEqual([...keys].map((key) => ({ key, digits: 123 })));
    });

    test('calls run in the order made, awaited or not, single or bulk', async () => {
      const [a, b] = KEYS.map(({ journals }) => journals.type);
      const single = (type, digit) => silo.get(type, 2).note({ digit });
      const bulk = (type, ...digits) =>
        silo
          .many(
            type,
            (type === a ? Uint32Array : Int8Array).from(digits, () => 2),
          )
          .note({ digit: Uint8Array.from(digits) });
      const calls = [
        single(a, 1),
        single(b, 9),
        bulk(a, 2, 3),
        single(a, 4),
        bulk(b, 8, 7),
        bulk(a, 5),
        single(b, 6),
        single(a, 6),
      ];
      const settled = [];
      calls.forEach((call, i) => call.then(() => settled.push(i)));
      const replies = await Promise.all(calls);
      expect(replies.slice(-2).map(({ digits }) => digits)).toEqual([9876, 123456]);
      // Shards answer in any order.
      if (!CLUSTER) expect(settled).toEqual(upTo(calls.length));
    });
  });

  describe('with large and oddly named messages', () => {
    let silo;
    shareSilo({ actors: [mirrors, counters], device }, (started) => (silo = started));

    test('large arrays go both ways in single calls, among small ones', async () => {
      const inputs = upTo(3, (call) => Float32Array.from(upTo(LENGTH, (i) => i + call / 4)));
      const calls = inputs.flatMap((values, i) => [
        silo.get(Mirror, i % 2).reverse({ values }),
        silo.get(Counter, 1).add({ amount: 1 }),
      ]);
      expect(await Promise.all(calls)).toEqual(inputs.flatMap((values, i) => [values.toReversed(), i + 1]));
    });

    test('a single call takes its arguments as they are when it is made', async () => {
      const values = new Float32Array(LENGTH).fill(1);
      const call = silo.get(Mirror, 1).reverse({ values });
      values.fill(2);
      expect(await call).toEqual(new Float32Array(LENGTH).fill(1));
    });

    test("messages may have the names of Object's methods", async () => {
      expect(await silo.get(Mirror, 1).constructor()).toBe(1);
      expect(await silo.get(Mirror, 1).toString({ valueOf: 2 })).toBe(2);
      const { values } = await silo.many(Mirror, Uint32Array.of(1)).toString({ valueOf: 3 });
      expect(values).toEqual(Uint8Array.of(3));
    });

    test('references can be destructured, and returned from async functions', async () => {
      const { add } = await Promise.resolve(silo.get(Counter, 2));
      const { read } = silo.many(Counter, Uint32Array.of(2, 3));
      await add({ amount: 5 });
      expect((await read()).values).toEqual(Float64Array.of(5, 0));
    });
  });

  compiledTest('captured values are read once, when the silo starts', async () => {
    const settings = { rate: 2, steps: Float64Array.of(10, 20) };
    let offset = 1;
    const Meter = actor('Meter', { key: dense(2), state: {}, messages: { price: { returns: f64 } } });
    const meters = Meter.implement({ price: ({ key }) => settings.rate * settings.steps[key] + offset });
    const first = await start({ actors: [meters], device });
    [settings.rate, settings.steps[1], offset] = [3, 30, 2];
    expect(await first.get(Meter, 1).price()).toBe(41);
    expect((await first.many(Meter, Uint32Array.of(1)).price()).values[0]).toBe(41);
    forgetKernels();
    const second = await start({ actors: [meters], device });
    expect(await second.get(Meter, 1).price()).toBe(92);
  });

  localTest('a silo with no actors is still a device', async () => {
    const silo = await start({ actors: [], device });
    expect(silo.device.info).toMatchObject({ backend: device, reason: 'asked for by name' });
    using numbers = await silo.device.upload(Int32Array.of(1, 2));
    expect(await numbers.read()).toEqual(Int32Array.of(1, 2));
  });

  test('two silos keep apart, and one outlives the other', async () => {
    const silos = [await start({ actors: [counters], device }), await start({ actors: [counters], device })];
    for (let round = 1; round <= 3; round++) {
      const singles = silos.map((silo, i) => silo.get(Counter, 1).add({ amount: i + 1 }));
      const bulks = silos.map((silo) => silo.many(Counter, Uint32Array.of(1)).read());
      expect(await Promise.all(singles)).toEqual([round, 2 * round]);
      expect((await Promise.all(bulks)).map(({ values }) => values[0])).toEqual([round, 2 * round]);
    }
    await silos[0].stop();
    expect(await silos[1].get(Counter, 1).read()).toBe(6);
  });
});
