import { f32, f64, openDevice, struct } from 'gpu-actors';
import { add, prefixSum, reduce, scale, sort } from 'gpu-actors/kernels';
import { expect, test } from 'vitest';
import { numbers, onEachDevice, usualTypes } from './plain.js';

const TYPES = [Float32Array, Float64Array, Int32Array, Uint32Array];
const EDGES = [
  0,
  -0,
  NaN,
  -NaN,
  Infinity,
  -Infinity,
  1,
  -1,
  1 + 2 ** -40,
  -1 - 2 ** -40,
  2 ** -149,
  -(2 ** -130),
  2 ** -126,
  5e-324,
  3e38,
  2 ** 31,
  2 ** 31 - 1,
];
const refusal = (text, code = 'INVALID_ARGUMENT') => ({ code, message: expect.stringContaining(text) });

/** Unlike `toEqual`, it is quick on long arrays. */
function expectSame(actual, expected) {
  expect([actual.constructor, actual.length]).toEqual([expected.constructor, expected.length]);
  expect(actual.findIndex((value, i) => !Object.is(value, expected[i]))).toBe(-1);
}

onEachDevice((on) => {
  // On either side of a batch and of a tile.
  const lengths = on.isSlow ? [0, 4097] : [0, 1, 9, 4096, 4097, 20_000];

  test.each(TYPES)('add and scale of %o', async (Type) => {
    for (const length of [0, 1, 300]) {
      const [a, b] = [numbers(Type, length), numbers(Type, length, 2)];
      expectSame(
        await add(on.device, a, b),
        a.map((value, i) => value + b[i]),
      );
      expectSame(
        await scale(on.device, a, 3),
        a.map((value) => value * 3),
      );
    }
  });

  test.each(usualTypes(TYPES))('reduce and prefixSum of whole numbers in %o', async (Type) => {
    for (const length of lengths) {
      const values = numbers(Type, length).map(Math.round);
      let total = 0;
      const inclusive = values.map((value) => (total += value));
      expect(await reduce(on.device, values)).toBe(total);
      expectSame(await prefixSum(on.device, values, { inclusive: true }), inclusive);
      if (!on.isSlow)
        expectSame(
          await prefixSum(on.device, values),
          inclusive.map((_, i) => inclusive[i - 1] ?? 0),
        );
    }
  });

  test.each(on.isSlow ? [Float32Array] : usualTypes(TYPES))('sort of %o', async (Type) => {
    for (const length of on.isSlow ? [0, 40] : lengths) {
      const values = Type.from([...EDGES, ...numbers(Type, length)]).slice(0, length);
      expectSame(await sort(on.device, values), values.toSorted());
    }
  });

  test('NaN, zeros and infinities are as in JavaScript', async () => {
    const values = Float64Array.from(EDGES);
    expectSame(
      await add(on.device, values, values.toReversed()),
      values.map((value, i) => value + values.at(-1 - i)),
    );
    expectSame(
      await scale(on.device, values, -0),
      values.map((value) => value * -0),
    );
    expect(
      await reduce(
        on.device,
        new Int32Array(1600).map((_, i) => i),
        'product',
      ),
    ).toBe(0);
    for (const list of [[], [0, -0], [-0, 0], [3, NaN, 1], [-Infinity, 2, 0.25]]) {
      const results = ['min', 'max', 'product'].map((how) => reduce(on.device, Float64Array.from(list), how));
      expect(await Promise.all(results)).toEqual([
        Math.min(...list),
        Math.max(...list),
        list.reduce((a, b) => a * b, 1),
      ]);
    }
  });

  test('sums of floats have the bits that they have on the CPU, and are accurate', async () => {
    await using cpu = await openDevice('cpu');
    const values = numbers(Float64Array, 5000).map((value, i) => value * 2 ** (i % 20));
    const total = await reduce(on.device, values);
    expect(total).toBe(await reduce(cpu, values));
    expect(total).toBeCloseTo(
      values.reduce((a, b) => a + b),
      3,
    );
    expectSame(await prefixSum(on.device, values), await prefixSum(cpu, values));
  });

  test('a result is where the first operand is, or goes into what is given', async () => {
    const { device } = on;
    const values = Float32Array.of(3, 1, 2);
    using resident = await device.upload(values);
    using doubled = await add(device, resident, values);
    expect(await doubled.read()).toEqual(Float32Array.of(6, 2, 4));
    expect(await add(device, values, doubled)).toEqual(Float32Array.of(9, 3, 6));
    expect(await prefixSum(device, doubled, { into: doubled })).toBe(doubled);
    expect(await doubled.read()).toEqual(Float32Array.of(0, 6, 8));
    if (!on.isSlow) expect(await (await sort(device, resident, { into: resident })).read()).toEqual(values.toSorted());
    expect(await scale(device, values, 0.1, { into: values })).toBe(values);
    expect(values).toEqual(Float32Array.of(3, 1, 2).map((value) => value * Math.fround(0.1)));
  });

  test('bad input is refused, and leaves nothing allocated', async () => {
    const { device } = on;
    const three = new Float32Array(3);
    using points = await device.allocate(struct({ x: f32 }), 3);
    const released = await device.allocate(f32, 3);
    released[Symbol.dispose]();
    const large = Int32Array.of(2 ** 31 - 1, 1);
    const live = (await device.pool.allocations()).length;
    const cases = [
      [() => add(device, three, new Float32Array(2)), refusal('b has 2 elements. Pass 3')],
      [() => add(device, three, new Float64Array(3)), refusal('Pass one of Float32Array,')],
      [() => add(three, three), refusal('Expected a device')],
      [() => add(device, three, three, { into: new Float32Array(4) }), refusal('into has 4 elements')],
      [() => add(device, three, three, { out: three }), refusal('has no option')],
      [() => scale(device, three, '2'), refusal('factor')],
      [() => sort(device, [2, 1]), refusal('sort(): values is')],
      [() => sort(device, points), refusal('a device array of another type')],
      [() => reduce(device, three, 'toString'), refusal('sum, product, min, max')],
      [() => reduce(device, released), refusal('released', 'USE_AFTER_RELEASE')],
      [() => prefixSum(device, three, { inclusive: 1 }), refusal('true or false')],
      [() => add(device, large, large), refusal('index 0', 'VALUE_OUT_OF_RANGE')],
      [() => prefixSum(device, large, { inclusive: true }), refusal('prefixSum', 'VALUE_OUT_OF_RANGE')],
    ];
    for (const [call, error] of cases) await expect(call()).rejects.toMatchObject(error);
    expect(await device.pool.allocations()).toHaveLength(live);
  });
});

test('on the CPU, sums reach a third level of tiles, and sorts a second band', async () => {
  await using device = await openDevice('cpu');
  const length = 4096 ** 2 + 5;
  using values = await device.allocate(f64, length);
  for (const at of [0, 5000, length - 3]) await values.write(Float64Array.of(at + 1), at);
  expect(await reduce(device, values)).toBe(length + 5000);
  await prefixSum(device, values, { into: values });
  expect([...(await values.read(length - 3))]).toEqual([5002, length + 5000, length + 5000]);
  const many = numbers(Float32Array, 140_000);
  expectSame(await sort(device, many), many.toSorted());
});
