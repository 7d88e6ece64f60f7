import { array, f32, GpuActorsError, kernel, openDevice, u32 } from 'gpu-actors';
import { describe, expect, onTestFinished, test } from 'vitest';
import { resetSimulator } from '../support/cuda/index.js';
import { DEVICES, ON_REAL_GPU } from '../support/devices.js';

const params = { xs: array(u32) };
const increment = kernel(params, (i, { xs }) => xs[i]++);
const foreign = kernel(params, (i, { xs }) => (xs[i] = Date.now()));
const throwing = kernel(params, (i, { xs }) => {
  if (xs[i] === 0) throw new Error('zero');
});
const endless = kernel(params, (i, { xs }) => {
  while (xs[i] === 0) xs[i + 1] ^= 1;
});

const CAUSES = {
  OUT_OF_MEMORY: (device) => device.allocate(array(f32, 2 ** 20), 2 ** 24),
  COMPILE_ERROR: (device, xs) => device.run(foreign, 1, { xs }),
  HANDLER_THREW: (device, xs) => device.run(throwing, 1, { xs }),
  INDEX_OUT_OF_RANGE: (device) => device.run(increment, 2, { xs: new Uint32Array(1) }),
  TIMEOUT: (device, xs) => device.run(endless, 1, { xs }, { timeoutMs: 5 }),
  DEVICE_NOT_FOUND: (device) => openDevice(`${device.info.backend}:99`),
  INVALID_ARGUMENT: (_, xs) => xs.read(-1),
  OUT_OF_BOUNDS: (_, xs) => xs.read(3),
  USE_AFTER_RELEASE: (device, xs) => (xs[Symbol.dispose](), device.run(increment, 1, { xs })),
};

async function expectCode(promise, code) {
  const error = await promise.catch((thrown) => thrown);
  expect(error).toBeInstanceOf(GpuActorsError);
  expect(error.code).toBe(code);
}

describe.each(DEVICES)('on %s', (name) => {
  test.each(Object.keys(CAUSES))('%s has its own cause, and leaves the device working', async (code) => {
    await using device = await openDevice(name);
    await expectCode(CAUSES[code](device, await device.allocate(u32, 2)), code);
    const xs = Uint32Array.of(1);
    await device.run(increment, 1, { xs });
    expect(xs[0]).toBe(2);
  });
});

test.skipIf(ON_REAL_GPU)('DEVICE_LOST meets every use of a GPU after a fault, but it still closes', async () => {
  const simulator = resetSimulator();
  onTestFinished(() => void resetSimulator());
  await using device = await openDevice('cuda');
  const xs = await device.allocate(u32, 1);
  (await device.allocate(u32, 1))[Symbol.dispose]();
  simulator.injectFault();
  const uses = [
    () => device.run(increment, 1, { xs }),
    () => xs.read(),
    () => device.allocate(u32, 1),
    () => device.allocate(u32, 1000),
    () => device.usage(),
    () => openDevice('cuda'),
  ];
  for (const use of uses) await expectCode(use(), 'DEVICE_LOST');
  await using next = await openDevice('auto');
  expect(next.info.reason).toContain('The GPU has failed');
});
