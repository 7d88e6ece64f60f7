import { array, createCatalog, Grain, GpuActorsError, kernel, openDevice, u32 } from 'gpu-actors';
import { BatchGrain, kernelGrains } from 'gpu-actors/grains';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { ALL_DEVICES } from '../support/devices.js';
import { start } from '../support/silo.js';
import { catalog, failure, rowsOf, upTo } from './kernels.js';

const hosting = (options = {}, device = 'cpu', ...others) =>
  start({ actors: [...kernelGrains({ catalog, ...options }), ...others], device });

/** Makes the device refuse runs of more than `maxCount` lanes, for want of memory. */
function cramp(device, maxCount) {
  const run = device.run.bind(device);
  vi.spyOn(device, 'run').mockImplementation(async (kernel, count, ...rest) => {
    if (count > maxCount) throw new GpuActorsError('OUT_OF_MEMORY', 'No room.');
    return run(kernel, count, ...rest);
  });
}

describe.each(ALL_DEVICES)('on %s', (device) => {
  test('results come in order, with each failure in its place and a timing for each batch', async () => {
    const silo = await hosting({}, device);
    const inputs = rowsOf('n', [1, 300, 3, 4, 'five', 6, 256]);
    const { values, errors, batches } = await silo
      .get(BatchGrain, 'narrow')
      .run(inputs, { batchSize: 3, profile: true });
    expect(values.map((value) => value?.byte)).toEqual([1, undefined, 3, 4, undefined, 6, undefined]);
    expect(errors.map(({ index, error }) => [index, error.code])).toEqual([
      [1, 'VALUE_OUT_OF_RANGE'],
      [4, 'INVALID_ARGUMENT'],
      [6, 'VALUE_OUT_OF_RANGE'],
    ]);
    const timing = { device: silo.device.info.id, retries: 0, kernelMs: expect.any(Number) };
    expect(batches).toMatchObject([3, 3, 1].map((count, i) => ({ first: 3 * i, count, ...timing })));
  });

  test('a kernel that is not elementwise gets a launch for each input', async () => {
    const grain = (await hosting({}, device)).get(BatchGrain, 'total');
    const { values } = await grain.run(rowsOf('xs', [Float32Array.of(1, 2), new Float32Array(), Float32Array.of(7)]));
    expect(values.map(({ sum }) => sum[0])).toEqual([3, 0, 7]);
  });
});

test('no more batches run at once than allowed, over all calls', async () => {
  const silo = await hosting({ maxConcurrent: 3 });
  const run = silo.device.run.bind(silo.device);
  let [running, most] = [0, 0];
  vi.spyOn(silo.device, 'run').mockImplementation(async (kernel, count, args) => {
    most = Math.max(most, (running += Math.sign(count)));
    await new Promise(setImmediate).then(() => run(kernel, count, args));
    running -= Math.sign(count);
  });
  const call = () =>
    silo.get(BatchGrain, 'scale').run(rowsOf('x', upTo(40)), { batchSize: 2, constants: { factor: 2 } });
  for (const { values } of await Promise.all([call(), call()]))
    expect(values).toEqual(upTo(40).map((x) => ({ y: 2 * x })));
  expect(most).toBe(3);
});

test('an observer hears of each batch in order, and its failure costs no result', async () => {
  const heard = [];
  class Watcher extends Grain {
    static id = 'Watcher';
    async onProgress({ done, total, values, errors }) {
      if (heard.push([done, total, values, errors.length]) === 2) throw new Error('enough');
    }
  }
  const silo = await hosting({}, 'cpu', Watcher);
  const grain = silo.get(BatchGrain, 'narrow');
  const result = await grain.run(rowsOf('n', [1, 999, 3, 4, 5]), { batchSize: 2, observer: silo.get(Watcher, 0) });
  expect(heard).toEqual([
    [2, 5, [{ byte: 1 }, undefined], 1],
    [4, 5, rowsOf('byte', [3, 4]), 0],
  ]);
  expect(result).toMatchObject({ values: { 4: { byte: 5 } }, observerError: { message: 'enough' } });

  const progress = silo.stream('progress').items();
  await grain.run(rowsOf('n', [8]), { observer: 'progress' });
  expect((await progress.next()).value).toMatchObject({ done: 1, values: [{ byte: 8 }] });
});

describe('out of memory', () => {
  const inputs = rowsOf('n', upTo(16));

  test('halves the batch until it fits', async () => {
    const silo = await hosting();
    cramp(silo.device, 5);
    const result = await silo.get(BatchGrain, 'narrow').run(inputs);
    expect(result).toMatchObject({ values: rowsOf('byte', upTo(16)), errors: [], batches: [{ retries: 2 }] });
  });

  test.each([false, true])('then goes to the CPU only if fallback is on: %s', async (isOn) => {
    const reports = [];
    const silo = await hosting(isOn ? { fallback: (report) => reports.push(report) } : {}, 'cuda');
    cramp(silo.device, 0);
    const { values, errors, batches } = await silo.get(BatchGrain, 'narrow').run(inputs);
    expect(errors.map(({ error }) => error.code)).toEqual(isOn ? [] : inputs.map(() => 'OUT_OF_MEMORY'));
    if (isOn) expect([values, batches[0].device, reports.length]).toEqual([rowsOf('byte', upTo(16)), 'cpu:0', 1]);
  });
});

test('a preferred device is used if the grain has it', async () => {
  const gpu = await openDevice('cuda');
  onTestFinished(() => gpu.close());
  const grain = (await hosting({ devices: [gpu] })).get(BatchGrain, 'narrow');
  const devicesFor = async (device) =>
    (await grain.run(rowsOf('n', [1, 2]), { device, batchSize: 1 })).batches.map((batch) => batch.device);
  expect(await devicesFor('cuda')).toEqual([gpu.info.id, gpu.info.id]);
  expect(await devicesFor('cpu')).toEqual(['cpu:0', 'cpu:0']);
  expect(await devicesFor('opencl:9')).toHaveLength(2);
});

test('a mistake of the whole call rejects it', async () => {
  const silo = await hosting();
  const grain = silo.get(BatchGrain, 'scale');
  await expect(silo.get(BatchGrain, 'none').run([])).rejects.toMatchObject(failure('UNKNOWN_KERNEL'));
  await expect(grain.run(rowsOf('x', [1]))).rejects.toMatchObject(failure('INVALID_ARGUMENT', /factor is missing/));
  await expect(grain.run({ x: 1 })).rejects.toMatchObject(failure('INVALID_ARGUMENT', /Pass an array/));
  await expect(grain.run([], { batchSize: 0 })).rejects.toMatchObject(failure('INVALID_ARGUMENT', /batchSize is 0/));
  expect(await grain.run([], { constants: { factor: 1 } })).toMatchObject({ values: [], batches: [] });
  expect(() => kernelGrains({})).toThrow(/has no catalog/);
  const bare = await start({ actors: [BatchGrain], device: 'cpu' });
  await expect(bare.get(BatchGrain, 'scale').run([])).rejects.toThrow(/kernelGrains/);
});

test('a call that is given up stops its kernel, and frees the device', async () => {
  const own = createCatalog();
  const waitWhileOne = kernel({ n: array(u32) }, (i, { n }) => {
    while (n[i] === 1);
    n[i]++;
  });
  own.register('wait', waitWhileOne, { inputs: ['n'], outputs: ['n'], elementwise: true });
  const [silo, controller] = [await hosting({ catalog: own }), new AbortController()];
  const runs = vi.spyOn(silo.device, 'run');
  const endless = silo.get(BatchGrain, 'wait', { signal: controller.signal }).run([{ n: 1 }]);
  await vi.waitFor(() => expect(runs.mock.calls.map(([, count]) => count)).toContain(1), 60_000);
  controller.abort();
  await expect(endless).rejects.toMatchObject(failure('OUTCOME_UNKNOWN'));
  expect((await silo.get(BatchGrain, 'wait').run([{ n: 2 }])).values).toEqual([{ n: 3 }]);
});
