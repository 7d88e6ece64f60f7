import {
  array,
  createCatalog,
  f32,
  f64,
  groupKernel,
  kernel,
  nativeKernel,
  openDevice,
  struct,
  text,
  toRows,
  u32,
  u8,
} from 'gpu-actors';
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from 'vitest';
import { CpuQueue } from '../../src/device/cpu/queue.js';
import { definitionOf } from '../../src/device/kernel-definition.js';
import { PTX } from '../device/native/sources.js';
import { DEVICES } from '../support/devices.js';

const error = (code, pattern) => expect.objectContaining({ code, message: expect.stringMatching(pattern) });
const fails = (promise, code, pattern) => expect(promise).rejects.toEqual(error(code, pattern));
const summary = ({ values, errors }) =>
  values.map((value, at) => value ?? errors.find(({ index }) => index === at).error.code);

const catalog = createCatalog();
const scaleKernel = kernel({ factor: f32, xs: array(f32) }, (i, { factor, xs }) => (xs[i] *= factor));
const scale = catalog.register('scale', scaleKernel, { inputs: ['xs'], outputs: ['xs'], metadata: { version: 2 } });

const pairSums = catalog.register(
  'pairSums',
  groupKernel(
    { xs: array(f32), sums: array(f64), count: array(u32, 1) },
    (group, { xs, sums, count }) => {
      const pair = group.shared(f32, 2);
      group.each((lane) => (pair[lane] = xs[group.index * 2 + lane]));
      group.each((lane) => lane === 0 && ((sums[group.index] = pair[0] + pair[1]), Atomics.add(count, 0, 1)));
    },
    { groupSize: 2 },
  ),
  {
    inputs: ['xs'],
    outputs: ['sums', 'count'],
    size: ({ xs }) => Math.ceil(xs.length / 2),
    lengths: { sums: ({ xs }) => Math.ceil(xs.length / 2) },
  },
);

const Order = struct({ item: u8, who: text(8) });
const price = catalog.register(
  'price',
  kernel(
    { prices: array(f64), order: array(Order), amounts: array(array(u32, 2)), total: array(f64), to: array(text(8)) },
    (i, { prices, order, amounts, total, to }) => {
      if (order[i].who === 'thief') throw new Error('No');
      total[i] += prices[order[i].item] * (amounts[i][0] + amounts[i][1]);
      to[i] = order[i].who;
    },
  ),
  { inputs: ['order', 'amounts'], outputs: ['total', 'to'], elementwise: true },
);
const prices = Float64Array.of(0.5, 2);
const order = (item, who = 'zoë') => ({ order: { item, who }, amounts: [1, 2] });

test('a catalog lists and finds its kernels', () => {
  expect(catalog.list().map(({ name }) => name)).toEqual(['scale', 'pairSums', 'price']);
  expect(catalog.get('scale')).toBe(scale);
  expect(scale).toMatchObject({ kernel: scaleKernel, inputs: ['xs'], elementwise: false, metadata: { version: 2 } });
  expect([catalog.has('price'), catalog.has('toString')]).toEqual([true, false]);
  expect(() => catalog.get('scael')).toThrow(error('UNKNOWN_KERNEL', /scael/));
});

test('a catalog refuses a bad entry, and keeps nothing of it', () => {
  const good = { inputs: ['xs'], outputs: ['xs'] };
  expect(() => catalog.register('scale', scaleKernel, good)).toThrow(error('INVALID_ARGUMENT', /already has/));
  expect(() => catalog.register('', scaleKernel, good)).toThrow(error('INVALID_ARGUMENT', /name/));
  expect(() => catalog.register('x', {}, good)).toThrow(error('INVALID_ARGUMENT', /Expected a kernel/));
  for (const [change, pattern] of [
    [{ inputs: ['ys'] }, /inputs/],
    [{ outputs: ['factor'] }, /outputs/],
    [{ inputs: ['xs', 'factor'], elementwise: true }, /inputs/],
    [{ inputs: ['factor'] }, /size is undefined/],
    [{ lengths: { factor: () => 1 } }, /lengths/],
    [{ metdata: {} }, /metdata/],
  ]) {
    expect(() => catalog.register('x', scaleKernel, { ...good, ...change })).toThrow(error('INVALID_SCHEMA', pattern));
  }
  expect(catalog.has('x')).toBe(false);
});

describe.each(DEVICES)('catalog kernels on %s', (name) => {
  let device;
  beforeAll(async () => (device = await openDevice(name)));
  afterEach(async () => {
    vi.restoreAllMocks();
    expect(await device.pool.allocations()).toEqual([]);
  });
  afterAll(() => device.close());

  test('are functions that leave their input as it was', async () => {
    const xs = Float32Array.of(1, 2);
    using resident = await device.upload(xs);
    const triple = scale.on(device, { factor: 3 });
    for (const input of [xs, resident]) expect(await triple({ xs: input })).toEqual({ xs: Float32Array.of(3, 6) });
    expect([xs, await resident.read()]).toEqual([Float32Array.of(1, 2), Float32Array.of(1, 2)]);
    await fails(triple(), 'INVALID_ARGUMENT', /Pass { xs }/);
    await fails(scale.on(device)({ xs }), 'INVALID_ARGUMENT', /factor is missing/);
    await fails(triple({ xs }, { signal: AbortSignal.abort() }), 'ABORTED', /before it began/);
    const undeclared = createCatalog().register('x', scaleKernel, { inputs: ['xs'], outputs: [] });
    await fails(undeclared.on(device, { factor: 3 })({ xs }), 'INVALID_SCHEMA', /write to xs/);
  });

  test('run a batch of launches, each with its own outcome', async () => {
    const inputs = [[1, 2, 3, 4], [1, 2, 3], []].map((xs) => ({ xs: Float32Array.from(xs) }));
    expect(summary(await pairSums.on(device).batch([...inputs, { xs: 5 }]))).toEqual([
      { sums: Float64Array.of(3, 7), count: Uint32Array.of(2) },
      'INDEX_OUT_OF_RANGE',
      { sums: new Float64Array(0), count: Uint32Array.of(0) },
      'INVALID_ARGUMENT',
    ]);
  });

  test('run a batch of rows in one launch, and single out those that fail', async () => {
    const run = vi.spyOn(device, 'run');
    const total = price.on(device, { prices });
    const many = Array.from({ length: 300 }, (_, i) => order(i % 2));
    expect(summary(await total.batch(many))).toEqual(many.map((_, i) => ({ total: i % 2 ? 6 : 1.5, to: 'zoë' })));
    expect(run).toHaveBeenCalledTimes(1);
    const good = { total: 6, to: 'zoë' };
    expect(summary(await total.batch([order(2), order(1), null, order(256), order(0, 'thief'), order(1)]))).toEqual([
      'INDEX_OUT_OF_RANGE',
      good,
      'INVALID_ARGUMENT',
      'INVALID_ARGUMENT',
      'HANDLER_THREW',
      good,
    ]);
    expect([await total(order(1)), await total.batch([])]).toEqual([good, { values: [], errors: [] }]);
    await fails(total.batch(order(1)), 'INVALID_ARGUMENT', /Pass an array/);
  });

  test('may be native', async () => {
    const fallback = (i, { a, x, y }) => (y[i] += a * x[i]);
    const params = { n: u32, a: f32, x: array(f32), y: array(f32) };
    const saxpy = nativeKernel(params, { entry: 'saxpy', ptx: PTX, fallback, readOnly: ['x'] });
    const entry = createCatalog().register('saxpy', saxpy, { inputs: ['n', 'x'], outputs: ['y'] });
    expect(await entry.on(device, { a: 2 })({ n: 2, x: Float32Array.of(1, 2) })).toEqual({ y: Float32Array.of(2, 4) });
  });

  test('hand data on without leaving the device', async () => {
    const double = scale.on(device, { factor: 2 });
    using xs = (await double.onDevice({ xs: Float32Array.of(1, 2, 3, 4) })).xs;
    expect((await double.onDevice({ xs })).xs).toBe(xs);
    using count = await device.upload(Uint32Array.of(40));
    using sums = (await pairSums.on(device).onDevice({ xs, count })).sums;
    expect([await sums.read(), await count.read()]).toEqual([Float64Array.of(12, 28), Uint32Array.of(42)]);
    await fails(pairSums.on(device).onDevice({ xs: new Float32Array(3) }), 'INDEX_OUT_OF_RANGE', /group 1/);

    using amounts = await device.upload(Uint32Array.of(1, 2, 3, 4));
    const columns = { order: { item: Uint8Array.of(1, 0), who: ['a', 'b'] }, amounts };
    const outputs = await price.on(device, { prices }).onDevice(columns);
    using total = outputs.total;
    using to = outputs.to;
    expect([await total.read(), await to.read()]).toEqual([Float64Array.of(6, 3.5), ['a', 'b']]);
    const uneven = { ...columns, amounts: new Uint32Array(6) };
    await fails(price.on(device, { prices }).onDevice(uneven), 'INVALID_ARGUMENT', /differ in length/);
  });
});

describe.each(DEVICES)('on %s, an output that reuses memory', (name) => {
  const params = { x: array(u32), y: array(u32) };
  const points = { x: array(u32), y: array(struct({ a: u32, b: u32 })) };
  const x = Uint32Array.of(1, 2, 3, 4);

  // Each case has the output that plain JavaScript gives on zeros, and whether the kernel is known to fill it.
  test.each([
    ['is filled', true, [2, 4, 6, 8], (i, { x, y }) => void (y[i] = 2 * x[i])],
    ['is filled by both arms', true, [1, 1, 7, 7], (i, { x, y }) => void (x[i] > 2 ? (y[i] = 7) : (y[i] = 1))],
    ['is written by one arm', false, [0, 0, 7, 7], (i, { x, y }) => void (x[i] > 2 && (y[i] = 7))],
    ['is added to', false, [1, 2, 3, 4], (i, { x, y }) => void (y[i] += x[i])],
    ['is changed atomically', false, [1, 1, 1, 1], (i, { y }) => void (y[i] = Atomics.add(y, i, 0) + 1)],
    ['is written at another index', false, [5, 5, 0, 0], (i, { y }) => void (y[i >> 1] = 5)],
    ['is written at a multiple of the index', false, [5, 0, 0, 0], (i, { y }) => void (y[i * 0] = 5)],
    ['is written at an index that has changed', false, [0, 5, 0, 5], (i, { y }) => void ((i |= 1), (y[i] = 5))],
    [
      'is written after an early return',
      false,
      [1, 0, 3, 4],
      (i, { x, y }) => {
        if (x[i] === 2) return;
        y[i] = x[i];
      },
    ],
    [
      'is written in a loop that may not run',
      false,
      [0, 0, 2, 3],
      (i, { x, y }) => {
        for (let n = 2; n < x[i]; n++) y[i] = n;
      },
    ],
    [
      'is written after a break',
      false,
      [9, 9, 0, 9],
      (i, { x, y }) => {
        do {
          if (x[i] === 3) break;
          y[i] = 9;
        } while (x[i] > 100);
      },
    ],
    [
      'is filled after a loop',
      true,
      [0, 1, 3, 6],
      (i, { x, y }) => {
        let sum = 0;
        for (let n = 0; n < x[i]; n++) sum += n;
        y[i] = sum;
      },
    ],
    ['has too few lanes', true, [5, 5, 0, 0], (i, { y }) => void (y[i] = 5), { size: () => 2 }],
    ['is longer than the input', true, [5, 5, 5, 5, 0], (i, { y }) => void (y[i] = 5), { lengths: { y: () => 5 } }],
  ])('and %s shows nothing of it', async (_, isFilled, expected, body, signature = {}) => {
    const made = kernel(params, body);
    expect(await outputOf(made, signature)).toEqual(Uint32Array.from(expected));
    expect(definitionOf(made).bytesFilledByLane(['y'])).toBe(isFilled ? 4 : 0);
  });

  test('and has a field or an element left out shows nothing of it', async () => {
    const oneField = kernel(points, (i, { x, y }) => void (y[i].a = x[i]));
    expect(await outputOf(oneField)).toEqual({ a: x, b: new Uint32Array(4) });
    const oneElement = kernel({ x: array(u32), y: array(array(u32, 2)) }, (i, { x, y }) => void (y[i][0] = x[i]));
    expect(await outputOf(oneElement)).toEqual(Uint32Array.of(1, 0, 2, 0, 3, 0, 4, 0));
  });

  let device;
  beforeAll(async () => void (device = await openDevice(name)));
  afterAll(() => device.close());

  async function outputOf(made, signature = {}) {
    const soilPool = async () => {
      const dirty = await Promise.all([1, 2, 3].map(() => device.upload(new Uint32Array(16).fill(0xdead))));
      for (const array of dirty) array[Symbol.dispose]();
    };
    await soilPool();
    const entry = createCatalog().register('k', made, { inputs: ['x'], outputs: ['y'], ...signature });
    const { misses } = await device.pool.stats();
    const onHost = await entry.on(device)({ x });
    await soilPool();
    using y = (await entry.on(device).onDevice({ x })).y;
    expect(onHost.y).toEqual(await y.read());
    expect((await device.pool.stats()).misses).toBe(misses);
    return await y.read();
  }
});

test('an output that its kernel fills is not zeroed first', async () => {
  await using device = await openDevice('cpu');
  using fill = vi.spyOn(CpuQueue.prototype, 'fill');
  const fillsFor = async (body) => {
    const made = kernel({ x: array(u32), y: array(u32) }, body);
    const { onDevice } = createCatalog()
      .register('k', made, { inputs: ['x'], outputs: ['y'] })
      .on(device);
    const run = async () => (await onDevice({ x: Uint32Array.of(1) })).y[Symbol.dispose]();
    await run().then(() => fill.mockClear());
    return run().then(() => fill.mock.calls.length);
  };
  expect(await fillsFor((i, { x, y }) => void (y[i] = x[i]))).toBe(0);
  expect(await fillsFor((i, { x, y }) => void (y[i] += x[i]))).toBe(1);
});

test('an output on the host that its kernel fills is not uploaded, until it is an input', async () => {
  await using device = await openDevice('cpu');
  using write = vi.spyOn(CpuQueue.prototype, 'write');
  const next = kernel({ x: array(u32), y: array(u32) }, (i, { x, y }) => void (y[i] = x[i] + 1));
  const call = createCatalog()
    .register('next', next, { inputs: ['x'], outputs: ['y'] })
    .on(device);
  const { y } = await call({ x: Uint32Array.of(1) });
  expect(await call({ x: y })).toEqual({ y: Uint32Array.of(3) });
  expect(write).toHaveBeenCalledTimes(2);
});

test.each([true, false])('rows keep any name as text, when generating code is allowed: %s', (isAllowed) => {
  const names = ['"}; throw 1; //', 'a1', 'rows', '7', '\\\n\u2028'];
  const type = struct(Object.fromEntries(names.map((name) => [name, u32])));
  const columns = Object.fromEntries(names.map((name, i) => [name, Uint32Array.of(i, 10 + i)]));
  const rowFrom = (first) => Object.fromEntries(names.map((name, i) => [name, first + i]));
  // This is what Node does under --disallow-code-generation-from-strings.
  if (!isAllowed)
    vi.stubGlobal('Function', function () {
      throw new EvalError('Code generation from strings disallowed for this context');
    });
  const rows = toRows(type, columns);
  vi.unstubAllGlobals();
  expect(rows).toStrictEqual([rowFrom(0), rowFrom(10)]);
});
