import { array, f32, kernel, openDevice } from 'gpu-actors';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { resetSimulator } from '../support/cuda/index.js';
import { ALL_DEVICES, ON_REAL_GPU } from '../support/devices.js';

async function infoOf(name) {
  await using device = await openDevice(name);
  return device.info;
}
const notFound = (pattern) => ({ code: 'DEVICE_NOT_FOUND', message: expect.stringMatching(pattern) });

afterEach(() => {
  vi.unstubAllEnvs();
  resetSimulator();
});

test.each([...ALL_DEVICES, 'cuda:0'])('%s opens by name, whatever GPU_ACTORS_DEVICE says', async (name) => {
  vi.stubEnv('GPU_ACTORS_DEVICE', 'nonsense');
  expect(await infoOf(name)).toMatchObject({
    id: `${name.split(':')[0]}:0`,
    backend: name.split(':')[0],
    name: expect.any(String),
    reason: 'asked for by name',
  });
});

test.each([undefined, 'auto'])('%s picks CUDA', async (name) => {
  vi.stubEnv('GPU_ACTORS_DEVICE', '');
  expect(await infoOf(name)).toMatchObject({
    backend: 'cuda',
    reason: 'auto chose cuda:0, the first GPU that can be used.',
  });
});

test('GPU_ACTORS_DEVICE is the default', async () => {
  vi.stubEnv('GPU_ACTORS_DEVICE', 'cpu');
  expect(await infoOf(undefined)).toMatchObject({ backend: 'cpu', reason: 'named by GPU_ACTORS_DEVICE' });
  vi.stubEnv('GPU_ACTORS_DEVICE', 'tpu');
  await expect(openDevice()).rejects.toMatchObject(notFound(/'tpu', named by GPU_ACTORS_DEVICE/));
});

test.each(['', 'gpu', 'CUDA', 'cuda:', 'cuda:-1', 'cuda:1.5', 'cpu:0:0', 0, {}])('%j is no device', async (name) => {
  await expect(openDevice(name)).rejects.toMatchObject(notFound(/Use auto, cpu, cuda/));
});

test('a GPU past the last is missing', async () => {
  await expect(openDevice('cuda:99')).rejects.toMatchObject(notFound(/There is no 'cuda:99'/));
});

describe.skipIf(ON_REAL_GPU).each([
  ['no driver', { hasDriver: false }, /driver could not be loaded/],
  ['no GPU', { devices: 0 }, /sees no GPU/],
  ['an old GPU', { architecture: 61 }, /too old/],
])('with %s', (_, machine, why) => {
  test('auto takes the CPU, says why, and runs kernels', async () => {
    resetSimulator(machine);
    await using device = await openDevice('auto');
    expect(device.info).toMatchObject({ backend: 'cpu', reason: expect.stringMatching(why) });
    const xs = new Float32Array(2);
    await device.run(
      kernel({ xs: array(f32) }, (i, { xs }) => (xs[i] = i + 1)),
      2,
      { xs },
    );
    expect([...xs]).toEqual([1, 2]);
  });

  test('cuda is an error, by name or by GPU_ACTORS_DEVICE', async () => {
    resetSimulator(machine);
    vi.stubEnv('GPU_ACTORS_DEVICE', 'cuda');
    await expect(openDevice('cuda')).rejects.toMatchObject(notFound(why));
    await expect(openDevice()).rejects.toMatchObject(notFound(why));
  });
});
