import { array, bool, dense, f32, f64, i64, openDevice, struct, u8, u16 } from 'gpu-actors';
import { afterEach, beforeEach, describe, expect, test } from 'vitest';
import { openBackend } from '../../src/device/open.js';
import { LocalDevice } from '../../src/device/device.js';
import { WorkOrder } from '../../src/device/work-order.js';
import { ALL_DEVICES, localTest } from '../support/devices.js';
import { openShowing } from '../support/open.js';

const fails = (promise, code, pattern) =>
  expect(promise).rejects.toMatchObject({ code, message: expect.stringMatching(pattern) });

describe.each(ALL_DEVICES)('device arrays on %s', (name) => {
  let backend, device;
  beforeEach(async () => void ({ backend, device } = await openShowing(name)));
  afterEach(() => device.close());

  test.each([Int8Array, Uint8Array, Int16Array, Uint16Array, Int32Array, Uint32Array, Float32Array, Float64Array])(
    'part of a %o comes back as it went',
    async (Column) => {
      using column = await device.upload(Column.of(1, 2, 3, 4, 5).subarray(1, 4));
      expect(column.length).toBe(3);
      expect(await column.read()).toEqual(Column.of(2, 3, 4));
    },
  );

  test('start as zeros, even in memory that was used before', async () => {
    (await device.upload(new BigInt64Array(100).fill(-1n)))[Symbol.dispose]();
    expect(await (await device.allocate(i64, 100)).read()).toEqual(new BigInt64Array(100));
  });

  test('are read and written by rows, with a typed array for each field', async () => {
    using rows = await device.allocate(struct({ on: bool, inner: struct({ pair: array(u16, 2) }) }), 3);
    await rows.write({ on: Uint8Array.of(1), inner: { pair: Uint16Array.of(7, 8) } }, 1);
    expect(await rows.read(1)).toEqual({ on: Uint8Array.of(1, 0), inner: { pair: Uint16Array.of(7, 8, 0, 0) } });
    expect(await rows.read(0, 1)).toEqual({ on: Uint8Array.of(0), inner: { pair: Uint16Array.of(0, 0) } });
  });

  test('work in the order asked for, awaited or not', async () => {
    using column = await device.allocate(u8, 1);
    const steps = [1, 2, 3].map((value) => Promise.all([column.write(Uint8Array.of(value)), column.read()]));
    expect((await Promise.all(steps)).map(([, read]) => read[0])).toEqual([1, 2, 3]);
  });

  localTest('refuse work past the bound on what may wait, and take it again later', async () => {
    await using bounded = new LocalDevice(new WorkOrder((await openBackend(name)).backend, 2), 'a test');
    const [column, other] = [await bounded.upload(Uint8Array.of(1)), await device.upload(Uint8Array.of(2))];
    const reads = [column.read(), column.read()];
    const refused = [column.write(Uint8Array.of(3)), column.copyFrom(other), other.copyFrom(column)];
    await Promise.all([...reads, ...refused.map((each) => fails(each, 'OVERLOADED', /2 transfers and runs/))]);
    expect([await column.read(), await other.read()]).toEqual([Uint8Array.of(1), Uint8Array.of(2)]);
  });

  test('may be empty', async () => {
    for (const empty of [await device.allocate(f32, 0), await device.upload(new Float32Array(0))]) {
      await empty.write(new Float32Array(0));
      expect(await empty.read()).toEqual(new Float32Array(0));
    }
    expect(await (await device.allocate(f32, 2)).read(2)).toEqual(new Float32Array(0));
  });

  test('refuse bad input, and keep their data', async () => {
    using column = await device.upload(Float32Array.of(1, 2));
    for (const length of [-1, 1.5, NaN, '2', undefined, 2 ** 32]) {
      await fails(device.allocate(f32, length), 'INVALID_ARGUMENT', /^The length is/);
    }
    await fails(device.allocate('f32', 1), 'INVALID_SCHEMA', /must be a type/);
    for (const data of [[1], new DataView(new ArrayBuffer(1)), new ArrayBuffer(1), null]) {
      await fails(device.upload(data), 'INVALID_ARGUMENT', /Pass a typed array/);
      await fails(column.write(data), 'INVALID_ARGUMENT', /is a Float32Array/);
    }
    await fails(column.write(Float64Array.of(9)), 'INVALID_ARGUMENT', /is a Float32Array/);
    await fails(column.write(Float32Array.of(9, 9), 1), 'OUT_OF_BOUNDS', /2 rows at offset 1 do not fit/);
    await fails(column.write(Float32Array.of(9), -1), 'INVALID_ARGUMENT', /^The offset is -1/);
    await fails(column.read(3), 'OUT_OF_BOUNDS', /0 rows at offset 3/);
    await fails(column.read(1, 2), 'OUT_OF_BOUNDS', /2 rows at offset 1/);
    await fails((await device.allocate(dense(4), 1)).write(Uint32Array.of(4)), 'INVALID_ARGUMENT', /not dense\(4\)/);
    expect(await column.read()).toEqual(Float32Array.of(1, 2));
  });

  localTest('give their memory back once the work that uses them has ended', async () => {
    const column = await device.upload(Float64Array.of(1, 2));
    const reading = column.read();
    column[Symbol.dispose]();
    expect((await device.pool.stats()).inUseBytes).toBe(16);
    expect(await reading).toEqual(Float64Array.of(1, 2));
    column[Symbol.dispose]();
    await device.pool.trim();
    expect(backend.allocatedBytes).toBe(0);
    await fails(column.read(), 'USE_AFTER_RELEASE', /has been released/);
    await fails(column.write(Float64Array.of(1)), 'USE_AFTER_RELEASE', /has been released/);
  });

  localTest('that are too large hold nothing, and leave the device working', async () => {
    const Wide = struct({ small: u8, large: array(f64, 100_000) });
    await fails(device.allocate(Wide, 2 ** 20), 'OUT_OF_MEMORY', /bytes/);
    expect(backend.allocatedBytes).toBe(0);
    expect(await (await device.upload(Uint8Array.of(1))).read()).toEqual(Uint8Array.of(1));
  });

  test('end with their device, which first finishes its work', async () => {
    const other = await openDevice(name);
    const column = await other.upload(Uint8Array.of(5));
    const reading = column.read();
    await Promise.all([other.close(), other.close()]);
    expect(await reading).toEqual(Uint8Array.of(5));
    await fails(column.read(), 'USE_AFTER_RELEASE', /has been released/);
    await fails(other.allocate(u8, 1), 'USE_AFTER_RELEASE', /has been closed/);
    await fails(other.upload(Uint8Array.of(1)), 'USE_AFTER_RELEASE', /has been closed/);
    column[Symbol.dispose]();
  });
});
