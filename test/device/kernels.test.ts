import { array, bool, dense, f32, f64, i8, i64, kernel, openDevice, struct, u32, u64 } from 'gpu-actors';
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { GpuActorsError } from '../../src/base/errors.js';
import { ALL_DEVICES, localTest } from '../support/devices.js';
import { openShowing } from '../support/open.js';

const error = (code, pattern) => expect.objectContaining({ code, message: expect.stringMatching(pattern) });
const fails = (promise, code, pattern) => expect(promise).rejects.toEqual(error(code, pattern));

const scale = kernel({ factor: f32, xs: array(f32) }, (i, { factor, xs }) => (xs[i] *= factor), { name: 'Scale' });
const add = kernel({ a: array(f32), b: array(f32), sum: array(f32) }, (i, { a, b, sum }) => (sum[i] = a[i] + b[i]));

test('kernel() refuses what is no kernel', () => {
  const many = Object.fromEntries(Array.from({ length: 251 }, (_, i) => [`p${i}`, f32]));
  expect(() => kernel(many, () => {})).toThrow(error('LIMIT_EXCEEDED', /250 fields/));
  expect(() => kernel({ x: 'f32' }, () => {})).toThrow(error('INVALID_SCHEMA', /params\.x must be a type/));
  expect(() => kernel({}, 5)).toThrow(error('INVALID_SCHEMA', /The body of kernel/));
  expect(() => kernel({}, async () => {})).toThrow(error('INVALID_SCHEMA', /The body of kernel/));
  expect(() => kernel({}, () => {}, { fastmath: true })).toThrow(error('INVALID_SCHEMA', /fastmath/));
  expect(() => kernel({}, () => {}, { unchecked: 1 })).toThrow(error('INVALID_SCHEMA', /true or false/));
});

describe.each(ALL_DEVICES)('kernels on %s', (name) => {
  let backend, device;
  beforeEach(async () => void ({ backend, device } = await openShowing(name)));
  afterEach(() => device.close());

  test.each([0, 1, 255, 256, 257, 1000])('run exactly %i lanes', async (count) => {
    const xs = new Float32Array(1001).fill(1);
    await device.run(scale, count, { factor: 2, xs });
    expect(xs).toEqual(new Float32Array(1001).fill(1).fill(2, 0, count));
    expect(await device.pool.allocations()).toEqual([]);
  });

  test('take scalars as their types store them', async () => {
    const params = { a: i8, b: u32, c: f32, d: bool, e: i64, f: u64, out: array(f64) };
    const copy = kernel(params, (_, { a, b, c, d, e, f, out }) => out.set([a, b, c, +d, Number(e), Number(f)]));
    const out = new Float64Array(6);
    await device.run(copy, 1, { a: -128, b: 2 ** 32 - 1, c: 0.1, d: true, e: -(2n ** 63n), f: 2n ** 64n - 1n, out });
    expect([...out]).toEqual([-128, 2 ** 32 - 1, Math.fround(0.1), 1, -(2 ** 63), 2 ** 64]);
  });

  test('mix host and device arrays, and run in the order asked for', async () => {
    using resident = await device.upload(Float32Array.of(1, 2));
    const sum = new Float32Array(2);
    await Promise.all([
      device.run(scale, 2, { factor: 10, xs: resident }),
      device.run(add, 2, { a: resident, b: Float32Array.of(3, 4), sum }),
      device.run(scale, 2, { factor: 2, xs: sum }),
    ]);
    expect([...sum]).toEqual([26, 48]);
  });

  test('see a flat device array as rows, and take the fields that they need by name', async () => {
    const params = { rows: array(array(f32, 2)), ps: array(struct({ y: f32 })) };
    const total = kernel(params, (i, { rows, ps }) => (ps[i].y = rows[i][0] + rows[i][1] + rows.length));
    using ps = await device.allocate(struct({ x: f32, y: f32 }), 2);
    await device.run(total, 2, { rows: await device.upload(Float32Array.of(1, 2, 3, 4)), ps });
    expect(await ps.read()).toEqual({ x: Float32Array.of(0, 0), y: Float32Array.of(5, 9) });
    await fails(device.run(total, 1, { rows: await device.allocate(f32, 3), ps }), 'INVALID_ARGUMENT', /not rows of/);
  });

  test('take empty arrays', async () => {
    const measure = kernel({ xs: array(f32), out: array(u32) }, (i, { xs, out }) => (out[i] = xs.length));
    for (const xs of [new Float32Array(0), await device.allocate(f32, 0)]) {
      const out = Uint32Array.of(9);
      await device.run(measure, 1, { xs, out });
      expect(out[0]).toBe(0);
      await fails(device.run(scale, 1, { factor: 1, xs }), 'INDEX_OUT_OF_RANGE', /index 0/);
    }
  });

  describe('with aliased arguments', () => {
    const twice = kernel({ a: array(f32), b: array(f32) }, (i, { a, b }) => {
      const before = b[i];
      a[i]++;
      b[i] = b[i] * 10 + before;
    });

    test('see one array', async () => {
      const xs = Float32Array.of(1, 2);
      using resident = await device.upload(xs);
      await device.run(twice, 2, { a: xs, b: xs.subarray() });
      await device.run(twice, 2, { a: resident, b: resident });
      expect([[...xs], [...(await resident.read())]]).toEqual([
        [21, 32],
        [21, 32],
      ]);
    });

    test('allow parts that overlap only if none is written', async () => {
      const xs = Float32Array.of(1, 2, 3, 0, 0);
      const [a, b] = [xs.subarray(0, 2), xs.subarray(1, 3)];
      await device.run(add, 2, { a, b, sum: xs.subarray(3) });
      await fails(device.run(twice, 2, { a, b }), 'INVALID_ARGUMENT', /args\.b partly overlaps .*args\.a/);
      await fails(device.run(add, 2, { a, b, sum: a }), 'INVALID_ARGUMENT', /args\.sum partly overlaps .*args\.b/);
      expect([...xs]).toEqual([1, 2, 3, 3, 5]);
    });
  });

  test('refuse bad input, and change nothing', async () => {
    const xs = Float32Array.of(1);
    const invalid = (pattern, ...args) => fails(device.run(...args), 'INVALID_ARGUMENT', pattern);
    await invalid(/Make one with kernel\(\)/, () => {}, 1, {});
    for (const count of [-1, 0.5, 2 ** 32, '1', undefined])
      await invalid(/number of lanes/, scale, count, { factor: 2, xs });
    await invalid(/^Scale: args is undefined/, scale, 1);
    await invalid(/^Scale: args\.factor is missing/, scale, 1, { xs });
    await invalid(/^Scale: args\.factor is 2n/, scale, 1, { factor: 2n, xs });
    for (const wrong of [undefined, [1], Float64Array.of(1)]) {
      await invalid(/^Scale: args\.xs is .* a Float32Array/, scale, 0, { factor: 2, xs: wrong });
    }
    await invalid(/not rows of f32/, scale, 1, { factor: 2, xs: await device.allocate(f64, 1) });

    const params = { pair: array(f32, 2), ps: array(struct({ x: f32, key: dense(4) })) };
    const typed = kernel(params, (_, { pair }) => pair[0]++);
    const [pair, ps] = [new Float32Array(2), { x: xs, key: Uint32Array.of(3) }];
    await invalid(/has 1 elements, so it is not array\(f32, 2\)/, typed, 1, { pair: xs, ps });
    await invalid(/args\.pair is .* a Float32Array/, typed, 1, { pair: [1, 2], ps });
    await invalid(/same whole number of rows/, typed, 1, { pair, ps: { ...ps, x: pair } });
    await invalid(/is 4, which is not dense\(4\)/, typed, 1, { pair, ps: { ...ps, key: Uint32Array.of(4) } });
    expect([...xs, ...pair]).toEqual([1, 0, 0]);
  });

  test('report a compile error at each run', async () => {
    const broken = kernel({}, () => Date.now());
    await fails(device.run(broken, 1, {}), 'COMPILE_ERROR', /only on the host/);
    await fails(device.run(broken, 0, {}), 'COMPILE_ERROR', /only on the host/);
  });

  test('keep an array that is released while they wait, and refuse it afterwards', async () => {
    const a = await device.upload(Float32Array.of(4));
    const sum = new Float32Array(1);
    const running = device.run(add, 1, { a, b: a, sum });
    a[Symbol.dispose]();
    await fails(device.run(add, 1, { a, b: a, sum }), 'USE_AFTER_RELEASE', /args\.a has been released/);
    await running;
    expect([sum[0], await device.pool.allocations()]).toEqual([8, []]);
  });

  test('run on a second device, with its own arrays, until it closes', async () => {
    const other = await openDevice(name);
    const xs = Float32Array.of(1);
    await fails(other.run(scale, 1, { factor: 2, xs: await device.upload(xs) }), 'INVALID_ARGUMENT', /another device/);
    const running = other.run(scale, 1, { factor: 2, xs });
    await other.close();
    expect(xs[0]).toBe(2);
    await running;
    await fails(other.run(scale, 1, { factor: 2, xs }), 'USE_AFTER_RELEASE', /has been closed/);
  });

  localTest('hold memory for one waiting run at a time, and give it back when there is too little', async () => {
    const xs = new Float32Array(1000).fill(1);
    // The first run allocates what all runs share.
    await device.run(scale, 1, { factor: 1, xs: Float32Array.of(1) });
    const [allocate, limit] = [backend.allocate.bind(backend), backend.allocatedBytes + 1.5 * xs.byteLength];
    vi.spyOn(backend, 'allocate').mockImplementation((bytes) => {
      if (backend.allocatedBytes + bytes > limit) throw new GpuActorsError('OUT_OF_MEMORY', 'Full.');
      return allocate(bytes);
    });
    await fails(device.run(add, 1, { a: xs, b: xs.slice(), sum: xs }), 'OUT_OF_MEMORY', /Full/);
    await Promise.all([2, 3, 5].map((factor) => device.run(scale, 1, { factor, xs })));
    expect([xs[0], await device.pool.allocations()]).toEqual([30, []]);
  });
});
