import { u8 } from 'gpu-actors';
import { beforeEach, describe, expect, test, vi } from 'vitest';
import { MIN_BACKGROUND_BYTES } from '../../../src/device/allocator.js';
import { contexts } from '../../../src/device/cuda/context.js';
import { DeviceColumn } from '../../../src/device/device-array.js';
import { WorkOrder } from '../../../src/device/work-order.js';
import { Meter } from '../../../src/service/quota/meter.js';
import { meterBackend } from '../../../src/service/quota/metered-backend.js';
import { DEFAULT_QUOTA } from '../../../src/service/quota/quota.js';
import { open, withCode } from '../../support/cuda/fixtures.js';
import { resetSimulator } from '../../support/cuda/index.js';
import { ON_REAL_GPU } from '../../support/devices.js';

const LARGE = MIN_BACKGROUND_BYTES;

describe.skipIf(ON_REAL_GPU)("a tenant's large pinned memory", () => {
  let meter, backend, context;
  beforeEach(async () => {
    resetSimulator();
    meter = new Meter({ ...DEFAULT_QUOTA, memoryBytes: 1.5 * LARGE }, () => 1);
    backend = meterBackend(await open(), meter);
    context = contexts.get(backend);
  });

  test("is pinned on the driver's thread, and not on the event loop", async () => {
    const [onEventLoop, onThread] = [context.api.driver, context.thread].map((calls) =>
      vi.spyOn(calls, 'cuMemHostRegister_v2'),
    );
    const order = new WorkOrder(backend);
    const array = await DeviceColumn.create(order, u8, LARGE, { kind: 'pinned' });
    expect([onEventLoop.mock.calls.length, onThread.mock.calls.length]).toEqual([0, 1]);
    expect(meter.usage().memoryBytes).toBe(LARGE);
    array[Symbol.dispose]();
    await order.close();
    expect(meter.usage().memoryBytes).toBe(0);
  });

  test('counts against the quota while it is being pinned', async () => {
    const pinning = backend.allocateInBackground('pinned', LARGE);
    await expect(backend.allocateInBackground('pinned', LARGE)).rejects.toEqual(withCode('OUT_OF_MEMORY', 'quota'));
    const memory = await pinning;
    memory.free();
    memory.free();
    expect(meter.usage().memoryBytes).toBe(0);
  });

  test('costs nothing if the driver refuses it', async () => {
    vi.spyOn(context.thread, 'cuMemHostRegister_v2').mockResolvedValueOnce(2);
    await expect(backend.allocateInBackground('pinned', LARGE)).rejects.toEqual(withCode('OUT_OF_MEMORY', 'pin'));
    expect(meter.usage().memoryBytes).toBe(0);
  });
});
