import { beforeEach, describe, expect, test } from 'vitest';
import { allocateWhenReady } from '../../../src/device/allocator.js';
import { openCuda } from '../../../src/device/cuda/backend.js';
import { contexts } from '../../../src/device/cuda/context.js';
import { pinnedAddressOf } from '../../../src/device/cuda/memory.js';
import { built, open, startResident, withCode, wordsOf } from '../../support/cuda/fixtures.js';
import { resetSimulator, simulator } from '../../support/cuda/index.js';
import { addKernel } from '../../support/cuda/kernels.js';
import { ON_REAL_GPU } from '../../support/devices.js';

const MIB = 2 ** 20;

beforeEach(() => void resetSimulator());

async function addOnce(backend, amount) {
  const [queue, memory, result] = [backend.createQueue(), backend.allocate(4), new Int32Array(1)];
  queue.launch(backend.load(addKernel()), 1, [memory.address, amount]);
  queue.read(new Uint8Array(result.buffer), memory.address);
  await queue.finished();
  return result[0];
}

test('new memory is zeroed for work on any queue', async () => {
  const backend = await open();
  const [queues, last] = [[backend.createQueue(), backend.createQueue()], backend.allocateHost(2)];
  for (let round = 0; round < 5; round++) {
    const memory = backend.allocate(8 * MIB);
    queues.forEach((queue, at) => queue.read(last.bytes.subarray(at, at + 1), memory.address + 8 * MIB - 1));
    await Promise.all(queues.map((queue) => queue.finished()));
    expect([...last.bytes]).toEqual([0, 0]);
    queues[0].fill(memory.address, 255, 8 * MIB);
    await queues[0].finished();
    memory.free();
  }
});

test('host memory is page-aligned, and its views outlive it', async () => {
  const backend = await open();
  const [queue, host, memory] = [backend.createQueue(), backend.allocateHost(10), backend.allocate(10)];
  expect([host.address % 4096, host.bytes.length]).toEqual([0, 10]);
  host.free();
  host.free();
  queue.write(memory.address, host.bytes.fill(7));
  const copy = new Uint8Array(10);
  queue.read(copy, memory.address);
  await queue.finished();
  expect([...copy]).toEqual(Array(10).fill(7));
});

test('sizes are checked and counted', async () => {
  const backend = await open();
  for (const size of [-1, 1.5, NaN]) expect(() => backend.allocate(size)).toThrow(withCode('INVALID_ARGUMENT'));
  expect(() => backend.allocate(2 ** 50)).toThrow(withCode('OUT_OF_MEMORY', `${2 ** 50} bytes`));
  expect(() => backend.allocateHost(2 ** 50)).toThrow(withCode('OUT_OF_MEMORY'));
  const [memory] = [backend.allocate(100), backend.allocate(20), backend.allocate(0), backend.allocateHost(0)];
  expect(backend.allocatedBytes).toBe(120);
  memory.free();
  memory.free();
  expect(backend.allocatedBytes).toBe(20);
});

test('backends on one device outlive each other and share one residency', async () => {
  const [first, second] = [await open(), await open()];
  const stale = first.claimResidency(() => {});
  expect(second.claimResidency(() => {})).toBeUndefined();
  await first.close();
  expect(() => first.allocate(4)).toThrow(withCode('USE_AFTER_RELEASE'));
  expect(second.claimResidency(() => {})).toBeDefined();
  stale[Symbol.dispose]();
  expect(second.claimResidency(() => {})).toBeUndefined();
  expect(await addOnce(second, 3)).toBe(3);
});

describe.skipIf(ON_REAL_GPU)('on the simulated driver', () => {
  test.each([
    [{ hasDriver: false }, 0, /driver could not be loaded.*Install it/],
    [{ devices: 0 }, 0, /sees no GPU.*CUDA_VISIBLE_DEVICES/],
    [{ devices: 2 }, 2, /no 'cuda:2'.*'cuda:0' to 'cuda:1'/],
    [{ architecture: 61 }, 0, /sm_61.*sm_70/],
  ])('opening on %o gives the cause and a remedy', async (options, ordinal, message) => {
    resetSimulator(options);
    await expect(openCuda(ordinal)).rejects.toMatchObject({
      code: 'DEVICE_NOT_FOUND',
      message: expect.stringMatching(message),
    });
    expect(simulator.contextsCreated).toBe(0);
  });

  test('two devices work side by side in one thread', async () => {
    resetSimulator({ devices: 2 });
    const backends = [await open(0), await open(1)];
    expect(backends[0].info).toEqual({ backend: 'cuda', name: 'PTX interpreter (no GPU)' });
    expect(backends.map((backend) => backend.claimResidency(() => {}))).not.toContain(undefined);
    expect(await Promise.all(backends.map((backend, at) => addOnce(backend, at + 5)))).toEqual([5, 6]);

    const [queue, foreign] = [backends[0].createQueue(), backends[1].allocateHost(4)];
    queue.read(foreign.bytes.fill(9), backends[0].allocate(4).address);
    await queue.finished();
    expect(wordsOf(foreign)[0]).toBe(0);
  });

  test('closing gives everything back, and the device opens again', async () => {
    for (const amount of [1, 2]) {
      const backend = await open();
      expect(await addOnce(backend, amount)).toBe(amount);
      await backend.close();
      expect(Object.values(simulator.live)).toEqual([0, 0, 0, 0, 0, 0]);
    }
  });

  test('a module stays loaded until its last program is released', async () => {
    const [backend, kernel] = [await open(), addKernel()];
    const programs = [await built(backend, kernel), await built(await open(), kernel)];
    programs[0].release();
    programs[0].release();
    await backend.reclaim();
    expect(simulator.live.modules).toBe(1);
    programs[1].release();
    await backend.reclaim();
    expect(simulator.live.modules).toBe(0);
  });

  test('a failed load carries the log, and can be tried again', async () => {
    const [backend, kernel] = [await open(), addKernel()];
    simulator.failNextLoad('line 3: no such register');
    const [program, queue] = [backend.load(kernel), backend.createQueue()];
    const failure = withCode('DEVICE_ERROR', '(CUDA error 218).\nline 3: no such register');
    queue.launch(program, 1, [0, 0]);
    await expect(queue.finished()).rejects.toThrow(failure);
    expect(program.error).toEqual(failure);
    expect(() => backend.createQueue().launch(program, 1, [0, 0])).toThrow(failure);
    await built(backend, kernel);
    expect(simulator.live.modules).toBe(1);
  });

  test('releases wait for the device to be idle, even if nobody waits for the queue', async () => {
    const backend = await open();
    const [kernel, revived] = [addKernel(), addKernel()];
    const programs = [backend.load(kernel), backend.load(revived)];
    const resident = await startResident(backend);
    for (const program of programs) program.release();
    backend.load(revived);
    backend.allocate(4).free();
    backend.allocateHost(4).free();
    expect(simulator.live).toMatchObject({ allocations: 1, registrations: 2, modules: 3 });
    resident.stop();
    await expect.poll(() => simulator.live, { timeout: 60_000 }).toMatchObject({ allocations: 0, modules: 2 });
    expect(simulator.live.registrations).toBe(1);
  });

  test('an allocation that needs deferred frees fails at once, and the allocator awaits them', async () => {
    resetSimulator({ memoryLimitBytes: MIB });
    const backend = await open();
    backend.claimResidency((await startResident(backend)).stop);
    backend.allocate(MIB).free();
    expect(() => backend.allocate(MIB)).toThrow(withCode('OUT_OF_MEMORY'));
    expect((await allocateWhenReady(backend, () => backend.allocate(MIB))).byteLength).toBe(MIB);
    expect(() => backend.allocate(1)).toThrow(withCode('OUT_OF_MEMORY'));
    expect(backend.allocatedBytes).toBe(MIB);
  });

  test('host memory that can be pinned only after deferred frees works at once, and is pinned after them', async () => {
    resetSimulator({ maxRegistrations: 1 });
    const backend = await open();
    backend.allocateHost(4).free();
    const { bytes } = backend.allocateHost(4);
    expect([...bytes]).toEqual([0, 0, 0, 0]);
    await expect.poll(() => pinnedAddressOf(contexts.get(backend), bytes), { interval: 1 }).toBeDefined();
    expect(() => backend.allocateHost(4)).toThrow(withCode('OUT_OF_MEMORY'));
  });

  test('pinned memory does not pile up behind a device that is never idle', async () => {
    const backend = await open();
    backend.claimResidency((await startResident(backend)).stop);
    for (let count = 0; count < 3; count++) (await backend.allocateInBackground('pinned', 100 * MIB)).free();
    await expect.poll(() => simulator.live.registrations, { timeout: 60_000 }).toBe(1);
  });

  test('a fault ends every device for good, and cleaning up still works', async () => {
    resetSimulator({ devices: 2 });
    const [backend, other] = [await open(0), await open(1)];
    const [kernel, memory, idle] = [addKernel(), backend.allocate(8 * MIB), other.createQueue()];
    const program = backend.load(kernel);
    const { queue } = await startResident(backend);
    queue.read(new Uint8Array(8 * MIB), memory.address);
    const finished = queue.finished();
    simulator.injectFault();

    const lost = withCode('DEVICE_LOST', 'illegal memory access');
    await expect(finished).rejects.toThrow(lost);
    // The backend must remember, whatever the driver says later.
    simulator.fault = undefined;
    await expect(idle.finished()).rejects.toThrow(lost);
    await expect(openCuda(1)).rejects.toThrow(lost);
    for (const call of [() => queue.isIdle(), () => backend.load(kernel), () => other.allocate(4)]) {
      expect(call).toThrow(lost);
    }
    memory.free();
    program.release();
    await backend.close();
  });
});
