import { setTimeout } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { beforeEach, describe, expect, test, vi } from 'vitest';
import { emitPtx } from '../../../src/compiler/emit/ptx.js';
import { openCpu } from '../../../src/device/cpu/backend.js';
import { cudaProvider } from '../../../src/device/cuda/provider.js';
import { open, startResident, withCode, wordsOf } from '../../support/cuda/fixtures.js';
import { resetSimulator, simulator, takeRefusals } from '../../support/cuda/index.js';
import { addKernel } from '../../support/cuda/kernels.js';
import { ON_REAL_GPU } from '../../support/devices.js';

beforeEach(() => void resetSimulator());

test('the host and kernels use the same shared memory, which starts as zeros', async () => {
  const backend = await open();
  if (!backend.allocateShared)
    return expect((await cudaProvider.list())[0].capabilities.memoryKinds).not.toContain('shared');
  const [queue, memory] = [backend.createQueue(), backend.allocateShared(12)];
  wordsOf(memory)[1] = 5;
  queue.launch(backend.load(addKernel()), 3, [memory.address, 2]);
  await queue.finished();
  memory.free();
  expect([...wordsOf(memory)]).toEqual([2, 7, 2]);
  expect(() => backend.allocateShared(2 ** 53 - 1)).toThrow(withCode('OUT_OF_MEMORY'));
});

test('work is timed, behind a staged copy too, and timings may nest', async () => {
  const backend = await open();
  const [queue, memory, program] = [backend.createQueue(), backend.allocate(2 ** 20), backend.load(addKernel())];
  const launch = () => queue.launch(program, 200, [memory.address, 1]);
  queue.write(memory.address, new Uint8Array(2 ** 20));
  let inner;
  const outer = queue.time(() => {
    inner = queue.time(launch);
    launch();
  });
  await queue.finished();
  expect(inner()).toBeGreaterThan(0);
  expect(outer()).toBeGreaterThan(inner());
});

test('usage counts what is allocated', async () => {
  const backend = await open();
  backend.allocate(2 ** 20);
  const { usedBytes, totalBytes } = await backend.usage();
  expect(usedBytes).toBeGreaterThanOrEqual(2 ** 20);
  expect(totalBytes).toBeGreaterThan(usedBytes);
  await backend.close();
  await expect(backend.usage()).rejects.toThrow(withCode('USE_AFTER_RELEASE'));
});

async function copyBetween(from, to) {
  const [source, target, queue] = [from.allocate(8), to.allocate(8), to.createQueue()];
  const writes = from.createQueue();
  writes.fill(source.address, 9, 4);
  await writes.finished();
  if (!queue.copyFromPeer(target.address, from, source.address, 8)) return undefined;
  const bytes = new Uint8Array(8);
  queue.read(bytes, target.address);
  await queue.finished();
  return bytes.join('');
}

test('two backends on one GPU are peers, and the CPU is none', async () => {
  expect(await copyBetween(await open(), await open())).toBe('99990000');
  const cpu = await openCpu();
  expect(await copyBetween(cpu, await open())).toBeUndefined();
  await cpu.close();
});

describe.skipIf(ON_REAL_GPU)('on the simulated driver', () => {
  test('listing opens no context', async () => {
    resetSimulator({ devices: 2, hasConcurrentManagedAccess: false });
    const devices = await cudaProvider.list();
    expect(devices.map(({ id }) => id)).toEqual(['cuda:0', 'cuda:1']);
    expect(devices[1]).toMatchObject({ kind: 'gpu', memoryBytes: 2 ** 31, computeUnits: 2 });
    expect(devices[1].capabilities.memoryKinds).toEqual(['device', 'pinned', 'constant', 'texture']);
    expect(simulator.contextsCreated).toBe(0);
    expect((await open()).allocateShared).toBeUndefined();
  });

  test.each([{ devices: 0 }, { hasDriver: false }, { architecture: 61 }])(
    'listing says why not: %o',
    async (machine) => {
      resetSimulator(machine);
      await expect(cudaProvider.list()).rejects.toThrow(withCode('DEVICE_NOT_FOUND'));
    },
  );

  test('shared memory, and its context, last until no view of it is left', async () => {
    setFlagsFromString('--expose-gc');
    const collect = runInNewContext('gc');
    const backend = await open();
    const views = [backend.allocateShared(8).bytes];
    await backend.close({ releasesDriver: true });
    collect();
    await setTimeout(5);
    expect([simulator.live.allocations, simulator.devices[0].retained]).toEqual([1, 1]);
    views.pop();
    await vi.waitFor(() => {
      collect();
      expect(simulator.live.allocations).toBe(0);
    });
  });

  test('a second wait, with no work between, does not go to the device', async () => {
    const backend = await open();
    const [queue, memory] = [backend.createQueue(), backend.allocateHost(1)];
    await queue.finished();
    simulator.pause();
    await queue.finished();
    queue.fill(memory.address, 1, 1);
    simulator.resume();
    await queue.finished();
    expect(memory.bytes[0]).toBe(1);
  });

  test('a second wait still waits for memory that has been allocated since to be zeroed', async () => {
    const backend = await open();
    const queue = backend.createQueue();
    await queue.finished();
    backend.allocate(2 ** 24);
    await queue.finished();
    expect(simulator.isBusy).toBe(false);
  });

  test('timing reuses its events and gives them back', async () => {
    const backend = await open();
    const queue = backend.createQueue();
    for (let round = 0; round < 20; round++) {
      queue.time(() => {});
      await queue.finished();
    }
    expect(simulator.live.events).toBeLessThanOrEqual(4);
    await backend.close();
    expect(simulator.live.events).toBe(0);
  });

  test('two GPUs copy directly if they can, and a resident kernel parks for the set-up', async () => {
    resetSimulator({ devices: 2 });
    const [first, second] = [await open(0), await open(1)];
    first.claimResidency((await startResident(first)).stop);
    expect(await copyBetween(first, second)).toBe('99990000');
    resetSimulator({ devices: 2, hasPeerAccess: false });
    expect(await copyBetween(await open(0), await open(1))).toBeUndefined();
  });

  test('read-only parameters go through the non-coherent cache, which nothing may write under', async () => {
    const kernel = { ...addKernel(), readOnly: { 0: 'texture' } };
    expect(emitPtx(kernel)).toContain('ld.global.nc.s32');
    expect(emitPtx(addKernel())).not.toContain('.nc');
    const backend = await open();
    const queue = backend.createQueue();
    queue.launch(backend.load(kernel), 1, [backend.allocate(4).address, 1]);
    await expect(queue.finished()).rejects.toThrow('non-coherent');
    takeRefusals();
  });
});
