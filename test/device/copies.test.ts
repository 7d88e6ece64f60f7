import { array, bool, dense, f32, i64, kernel, openDevice, struct, text, toColumn, toRows, u32, u8 } from 'gpu-actors';
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { CHUNK_BYTES } from '../../src/device/copy.js';
import { CudaQueue } from '../../src/device/cuda/queue.js';
import { withCode } from '../support/cuda/fixtures.js';
import { resetSimulator } from '../support/cuda/index.js';
import { ALL_DEVICES, ON_REAL_GPU, localTest } from '../support/devices.js';

async function open(name) {
  const device = await openDevice(name);
  onTestFinished(() => device.close());
  return device;
}
const counting = (length) => new Uint32Array(length).map((_, index) => index);
const same = (a, b) => Buffer.compare(new Uint8Array(a.buffer), new Uint8Array(b.buffer)) === 0;
const invalid = (text) => withCode(text?.includes('do not fit') ? 'OUT_OF_BOUNDS' : 'INVALID_ARGUMENT', text);

const add = kernel({ from: array(u32), to: array(u32) }, (i, { from, to }) => (to[i] += from[i]));
const Order = struct({ id: i64, open: bool, name: text(8), box: struct({ size: array(f32, 2) }) });
const ORDERS = [
  { id: -1n, open: true, name: 'één', box: { size: Float32Array.of(1, 2) } },
  { id: 2n, open: false, name: '', box: { size: Float32Array.of(3, 4) } },
];

afterEach(() => {
  vi.restoreAllMocks();
  resetSimulator();
});

describe.each(ALL_DEVICES)('on %s', (name) => {
  test('kernels read every kind of memory, and any kind is copied to any other', async () => {
    const device = await open(name);
    const { memoryKinds } = device.info.capabilities;
    const total = await device.allocate(u32, 2);
    for (const kind of memoryKinds) {
      using from = await device.upload(Uint32Array.of(1, 10), { kind });
      expect([from.kind, from.byteLength]).toEqual([kind, 8]);
      await device.run(add, 2, { from, to: total });
      for (const other of memoryKinds) {
        using to = await device.allocate(u32, 3, { kind: other });
        await to.copyFrom(from, { offset: 1 });
        expect([...(await to.read())]).toEqual([0, 1, 10]);
      }
    }
    expect([...(await total.read())]).toEqual([memoryKinds.length, 10 * memoryKinds.length]);
  });

  localTest('the host and kernels both work in place on pinned and shared memory', async () => {
    const device = await open(name);
    for (const kind of device.info.capabilities.memoryKinds.filter((kind) => /pinned|shared/.test(kind))) {
      const to = await device.allocate(u32, 2, { kind });
      const view = to.view();
      view.set([5, 6]);
      await device.run(add, 2, { from: Uint32Array.of(1, 1), to });
      expect([...view]).toEqual([6, 7]);
      to[Symbol.dispose]();
      expect(() => to.view()).toThrow(withCode('USE_AFTER_RELEASE'));
    }
    const [plain, names] = [await device.allocate(u8, 1), await device.allocate(text(4), 1, { kind: 'pinned' })];
    expect(() => plain.view()).toThrow(invalid('cannot address device memory'));
    expect(() => names.view()).toThrow(invalid('as strings'));
  });

  test("a read fills the caller's array and nothing around it", async () => {
    const xs = await (await open(name)).upload(counting(5));
    const target = new Uint32Array(4).fill(9);
    await xs.readInto(target.subarray(1, 3), 3);
    await expect(xs.readInto(target, 2)).rejects.toEqual(invalid('4 rows at offset 2 do not fit'));
    await expect(xs.readInto(new Float32Array(1))).rejects.toEqual(invalid('is a Uint32Array'));
    expect([...target]).toEqual([9, 3, 4, 9]);
  });

  test('structs go in and come out as objects, and are copied by field name', async () => {
    const device = await open(name);
    const orders = await device.allocate(Order, 3);
    await orders.write(toColumn(Order, ORDERS), 1);
    const last = toColumn(Order, [ORDERS[0]]);
    await orders.readInto(last, 2);
    expect([toRows(Order, await orders.read(1)), toRows(Order, last)]).toEqual([ORDERS, [ORDERS[1]]]);
    const brief = await device.allocate(struct({ name: text(8), id: i64 }), 2);
    await brief.copyFrom(orders, { sourceOffset: 1 });
    expect(await brief.read()).toEqual({ name: ['één', ''], id: BigInt64Array.of(-1n, 2n) });
  });

  test.each([
    [6, 0, 2],
    [6, 2, 0],
    [6, 1, 1],
    [CHUNK_BYTES / 4 + 9, 0, 3],
    [CHUNK_BYTES / 4 + 9, 3, 0],
  ])('%i rows move within one array from %i to %i', async (count, sourceOffset, offset) => {
    const model = counting(count + 3);
    const xs = await (await open(name)).upload(model);
    await xs.copyFrom(xs, { offset, sourceOffset, count });
    expect(same(await xs.read(), model.copyWithin(offset, sourceOffset, sourceOffset + count))).toBe(true);
  });

  test('bad copies and options are refused, and change nothing', async () => {
    const device = await open(name);
    const [to, from] = [await device.upload(Uint32Array.of(7, 8)), await device.upload(counting(3))];
    for (const [source, range, message] of [
      [from, undefined, '3 rows at offset 0 do not fit'],
      [from, { offset: 2, count: 1 }, '1 rows at offset 2 do not fit'],
      [from, { sourceOffset: 4 }, '0 rows at source offset 4 do not fit'],
      [from, { sourceOffset: 2, count: 2 }, '2 rows at source offset 2 do not fit'],
      [from, { count: -1 }, 'count is -1'],
      [from, { length: 1 }, "no option 'length'"],
      [counting(1), undefined, 'use write()'],
      [await device.allocate(f32, 2), undefined, 'holds 2 × f32'],
    ])
      await expect(to.copyFrom(source, range)).rejects.toEqual(invalid(message));
    await expect((await device.allocate(dense(2), 3)).copyFrom(from)).rejects.toEqual(invalid('may not fit dense(2)'));
    for (const options of [{ kind: 'global' }, { label: 1 }, { type: 'pinned' }, 'pinned', null])
      await expect(device.allocate(u8, 1, options)).rejects.toEqual(invalid());
    from[Symbol.dispose]();
    await expect(to.copyFrom(from)).rejects.toEqual(withCode('USE_AFTER_RELEASE', 'The source'));
    expect([...(await to.read())]).toEqual([7, 8]);
  });
});

describe.each(ALL_DEVICES.flatMap((a, i) => ALL_DEVICES.slice(i).map((b) => [a, b])))(
  'between %s and %s',
  (first, second) => {
    test('copies in both directions at once keep the order asked for', async () => {
      const [here, there] = [await open(first), await open(second)];
      const [a, b] = [await here.allocate(u32, 4), await there.allocate(u32, 4)];
      const [modelA, modelB] = [new Uint32Array(4), new Uint32Array(4)];
      const pending = [];
      for (let step = 1; step <= 6; step++) {
        const [to, from, toModel, fromModel] = step % 2 ? [a, b, modelA, modelB] : [b, a, modelB, modelA];
        pending.push(from.write(Uint32Array.of(step)), to.copyFrom(from, { offset: 1, count: 3 }));
        fromModel[0] = step;
        toModel.set(fromModel.subarray(0, 3), 1);
      }
      const reads = [a.read(), b.read()];
      a[Symbol.dispose]();
      await Promise.all([...pending, here.close(), there.close()]);
      expect(await Promise.all(reads)).toEqual([modelA, modelB]);
    });
  },
);

describe.each(ALL_DEVICES)('to %s from another device', (name) => {
  describe.each([...new Set(['cpu', name])])('on %s', (sourceName) => {
    const pair = async () => [await open(name), await open(sourceName)];

    test("a copy counts in the target's rows", async () => {
      const [here, there] = await pair();
      const [pairs, flat] = [await here.allocate(array(u32, 2), 3), await here.allocate(u32, 4)];
      await pairs.copyFrom(await there.upload(counting(6)), { sourceOffset: 1, count: 1 });
      expect([...(await pairs.read())]).toEqual([2, 3, 0, 0, 0, 0]);
      const triples = await there.allocate(array(u32, 3), 2);
      await triples.write(counting(6));
      await flat.copyFrom(triples, { sourceOffset: 2, offset: 1, count: 3 });
      expect([...(await flat.read())]).toEqual([0, 2, 3, 4]);
    });

    test('a copy takes fields by name, and refuses a type that may not fit', async () => {
      const [here, there] = await pair();
      const orders = await there.allocate(Order, 2);
      await orders.write(toColumn(Order, ORDERS));
      const brief = await here.allocate(struct({ name: text(8), id: i64 }), 2);
      await brief.copyFrom(orders);
      expect(await brief.read()).toEqual({ name: ['één', ''], id: BigInt64Array.of(-1n, 2n) });
      await expect((await here.allocate(struct({}), 2)).copyFrom(orders)).resolves.toBeUndefined();
      const [small, zeros] = [await here.allocate(dense(2), 2), await there.allocate(u32, 2)];
      await expect(small.copyFrom(zeros)).rejects.toEqual(invalid('may not fit dense(2)'));
      await expect(brief.copyFrom(zeros)).rejects.toEqual(invalid('holds 2 × u32'));
    });
  });
});

describe.skipIf(ON_REAL_GPU)('between two simulated GPUs', () => {
  const ROWS = (2 * CHUNK_BYTES) / 4 + 5;

  test.each([true, false])('with peer access %s, the host holds two chunks at most', async (hasPeerAccess) => {
    resetSimulator({ devices: 2, hasPeerAccess });
    const data = counting(ROWS);
    const [from, to] = [await (await open('cuda:0')).upload(data), await (await open('cuda:1')).allocate(u32, ROWS)];
    using read = vi.spyOn(CudaQueue.prototype, 'read');
    await to.copyFrom(from);
    const buffers = new Set(read.mock.calls.map(([target]) => target.buffer));
    expect([...buffers].map(({ byteLength }) => byteLength)).toEqual(hasPeerAccess ? [] : [CHUNK_BYTES, CHUNK_BYTES]);
    expect(same(await to.read(), data)).toBe(true);
  });

  test('pinned memory of one is copied to and from the other', async () => {
    resetSimulator({ devices: 2 });
    const pinned = await (await open('cuda:0')).upload(Uint32Array.of(1, 2), { kind: 'pinned' });
    const plain = await (await open('cuda:1')).allocate(u32, 3);
    await plain.copyFrom(pinned, { offset: 1 });
    await pinned.copyFrom(plain, { count: 2 });
    expect([...pinned.view()]).toEqual([0, 1]);
  });

  test('a copy from or to a lost device fails, and leaves the other working', async () => {
    const simulator = resetSimulator();
    const [lost, fine] = [
      await (await open('cuda')).allocate(u8, 1),
      await (await open('cpu')).upload(Uint8Array.of(4)),
    ];
    simulator.injectFault();
    for (let round = 0; round < 2; round++) {
      await expect(fine.copyFrom(lost)).rejects.toEqual(withCode('DEVICE_LOST'));
      await expect(lost.copyFrom(fine)).rejects.toEqual(withCode('DEVICE_LOST'));
    }
    expect([...(await fine.read())]).toEqual([4]);
  });
});

test('rows and columns are checked as they are converted', () => {
  expect(toRows(Order, toColumn(Order, []))).toEqual([]);
  expect(toRows(u8, toColumn(u8, [1, 2]))).toEqual([1, 2]);
  expect(() => toColumn(u8, [1, 256])).toThrow(invalid('rows[1] is 256, which is not u8'));
  expect(() => toColumn(Order, [ORDERS[0], { ...ORDERS[0], open: undefined }])).toThrow(
    invalid('rows[1].open is missing'),
  );
  expect(() => toColumn(u8, 3)).toThrow(invalid('Pass an array'));
  expect(() => toRows(Order, {})).toThrow(invalid('The column.id'));
});
