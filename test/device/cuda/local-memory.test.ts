import { array, kernel, openDevice, u32, u8 } from 'gpu-actors';
import { beforeEach, describe, expect, test } from 'vitest';
import { contexts } from '../../../src/device/cuda/context.js';
import { LIMIT_STACK_SIZE } from '../../../src/device/cuda/driver.js';
import { Meter } from '../../../src/service/quota/meter.js';
import { meterBackend } from '../../../src/service/quota/metered-backend.js';
import { DEFAULT_QUOTA } from '../../../src/service/quota/quota.js';
import { built, open, withCode } from '../../support/cuda/fixtures.js';
import { resetSimulator, simulator } from '../../support/cuda/index.js';
import { addKernel } from '../../support/cuda/kernels.js';
import { ON_REAL_GPU } from '../../support/devices.js';

const MIB = 2 ** 20;
const withLocal = (localBytes) => ({ ...addKernel(), localBytes });

const lookUp = kernel({ values: array(u32) }, (_, { values }) => {
  const own = new Uint32Array(8192);
  own[values[0]] = 7;
  values[1] = own[values[1]];
});

beforeEach(() => void resetSimulator());

// The stack limit is this process's own, whereas other processes change how much of a GPU's memory is in use.
test("the driver's stacks grow for local arrays, and shrink once their kernel is gone", async () => {
  const context = contexts.get(await open());
  const stackBytes = () =>
    context.api.get('read a limit', (out) => context.enter().cuCtxGetLimit(out, LIMIT_STACK_SIZE));
  const [before, device] = [stackBytes(), await openDevice('cuda')];
  await device.run(lookUp, 1, { values: Uint32Array.of(5, 5) });
  expect(stackBytes()).toBeGreaterThanOrEqual(4 * 8192);
  await device.close();
  expect(stackBytes()).toBe(before);
});

// The simulated GPU holds 4,096 lanes, whose first 1,024 bytes each come with the context.
describe.skipIf(ON_REAL_GPU)('local memory', () => {
  test("is reserved for the neediest kernel's sake, and given back with it", async () => {
    const backend = await open();
    const programs = await Promise.all([1024, 2048, 5120].map((bytes) => built(backend, withLocal(bytes))));
    for (const usedBytes of [16 * MIB, 4 * MIB, 0]) {
      expect((await backend.usage()).usedBytes).toBe(usedBytes);
      programs.pop().release();
      await backend.reclaim();
    }
  });

  test('that does not fit is refused, and the kernel runs once there is room', async () => {
    resetSimulator({ memoryLimitBytes: 130 * MIB });
    await using device = await openDevice('cuda', { pool: { maxIdleBytes: 0 } });
    const [filler, values] = [await device.allocate(u8, 8 * MIB), Uint32Array.of(5, 5)];
    await expect(device.run(lookUp, 1, { values })).rejects.toThrow(
      withCode('OUT_OF_MEMORY', '32768 bytes of local memory for each of the 4096 lanes'),
    );
    filler[Symbol.dispose]();
    await device.run(lookUp, 1, { values });
    expect(values[1]).toBe(7);
  });

  test("counts once against a tenant's quota, before the driver takes it", async () => {
    const meter = new Meter({ ...DEFAULT_QUOTA, memoryBytes: 20 * MIB }, () => 1);
    const [first, second] = [meterBackend(await open(), meter), meterBackend(await open(), meter)];
    const usedMib = () => Math.floor(meter.usage().memoryBytes / MIB);
    await built(first, withLocal(2048));
    await built(second, withLocal(5120));
    expect(usedMib()).toBe(16);

    const refused = await built(first, withLocal(8192));
    expect(refused.error).toEqual(
      withCode('OUT_OF_MEMORY', "local arrays, which every lane that the GPU can hold gets: the quota's"),
    );
    expect([usedMib(), simulator.devices[0].stackBytes]).toEqual([16, 5120]);
    await second.close();
    expect(usedMib()).toBe(4);
    await first.close();
    expect([meter.usage().memoryBytes, simulator.live.grownStacks]).toEqual([0, 0]);
  });
});
