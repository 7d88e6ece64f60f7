import { setImmediate } from 'node:timers/promises';
import { createRingBuffer, u32 } from 'gpu-actors';
import { describe, expect, test, vi } from 'vitest';
import { loadLibrary, MEM_ALLOC_HOST_PTR, MEM_USE_HOST_PTR } from '../../../src/device/opencl/library.js';
import { affine } from '../../compiler/emit/wasm/build.js';
import { collectGarbage } from '../../support/garbage.js';
import { LEAST_GPU } from '../../support/opencl-pose.js';
import { HAS_OPENCL } from '../../support/opencl.js';
import { open, openBackend, pose, watch } from './fixtures.js';

const madeBy = (vendorId) => ({ answers: { ...LEAST_GPU.answers, vendorId } });
const [NVIDIA, AMD] = [madeBy(0x10de), madeBy(0x1002)];

describe.skipIf(!HAS_OPENCL)('host memory on opencl', () => {
  describe.each([
    ['NVIDIA', NVIDIA, MEM_ALLOC_HOST_PTR],
    ['AMD', AMD, MEM_USE_HOST_PTR],
  ])("as %s's GPU", (_, traits, flags) => {
    test('is pinned, and is copied in place by its bytes or by its address', async () => {
      pose(traits);
      const driver = watch();
      const { backend, queue } = await openBackend();
      const [host, memory] = [backend.allocateHost(8), backend.allocate(4)];
      expect([...driver.mapped.values()]).toMatchObject([{ flags }]);
      using created = vi.spyOn(loadLibrary(), 'clCreateBuffer');
      host.bytes.set([1, 2, 3, 4]);
      queue.write(memory.address, host.bytes.subarray(0, 2));
      queue.copy(memory.address + 2, host.address + 2, 2);
      queue.copy(host.address + 6, memory.address, 2);
      queue.read(host.bytes.subarray(4, 6), memory.address + 2);
      await queue.finished();
      expect([...host.bytes]).toEqual([1, 2, 3, 4, 3, 4, 1, 2]);
      expect(driver.pageable).toEqual([]);
      expect(created).not.toHaveBeenCalled();
    });

    test('is ordinary memory if its map is held up, and is then never copied behind a kernel', async () => {
      pose(traits);
      const driver = watch();
      const { backend, queue } = await openBackend();
      const program = backend.load(affine());
      await program.built;
      driver.stallsMaps = true;
      const [host, memory] = [backend.allocateHost(8), backend.allocate(4)];
      expect(driver).toMatchObject({ blocking: [], mapped: { size: 0 } });
      driver.stalls = true;
      queue.launch(program, 1, [host.address, 1, 7]);
      queue.launch(program, 1, [host.address, 2, 1]);
      queue.copy(memory.address, host.address, 4);
      queue.launch(program, 1, [memory.address, 1, 1]);
      queue.copy(host.address + 4, memory.address, 4);
      driver.stalls = false;
      await queue.finished();
      expect([host.bytes[0], host.bytes[4], driver.blocking]).toEqual([15, 16, []]);
    });

    test('awaits its map if it is a large array', async () => {
      pose(traits);
      const driver = watch();
      const [device, onAllocated] = [await open(), vi.fn((array) => array.view())];
      driver.stallsMaps = true;
      const allocating = device.allocate(u32, 4 << 20, { kind: 'pinned' }).then(onAllocated);
      for (let turn = 0; turn < 5; turn++) await setImmediate();
      expect(onAllocated).not.toHaveBeenCalled();
      driver.stallsMaps = false;
      expect([(await allocating).at(-1), driver.mapped.size, driver.blocking]).toEqual([0, 1, []]);
    });

    test('can hold a ring buffer that threads share', async () => {
      pose(traits);
      using ring = await createRingBuffer(u32, 16, { pinnedOn: await open() });
      expect(ring.share().bytes.buffer).toBeInstanceOf(SharedArrayBuffer);
    });
  });

  test("that is the process's own is unpinned when it is freed", async () => {
    pose(AMD);
    const driver = watch();
    (await openBackend()).backend.allocateHost(8).free();
    expect(driver.mapped.size).toBe(0);
  });

  test("that is the driver's lasts past free and close, until no view is left", async () => {
    pose(NVIDIA);
    const driver = watch();
    const views = [];
    await (async () => {
      const { backend } = await openBackend();
      const host = backend.allocateHost(1 << 20);
      views.push(host.bytes.subarray(1 << 19));
      host.free();
      await backend.close();
    })();
    const collect = async () => (collectGarbage(), await setImmediate(), driver.mapped.size);
    expect([await collect(), await collect()]).toEqual([1, 1]);
    expect(views.pop().fill(7).at(-1)).toBe(7);
    await expect.poll(collect, { timeout: 60_000 }).toBe(0);
  });

  test('is ordinary memory once the driver will pin no more', async () => {
    pose(NVIDIA);
    const { backend, queue } = await openBackend();
    using _refusing = vi.spyOn(loadLibrary(), 'clEnqueueMapBuffer').mockImplementation((...args) => {
      args.at(-1)[0] = -12;
      return 0;
    });
    const host = backend.allocateHost(2);
    queue.fill(host.address, 9, 2);
    await queue.finished();
    expect([...host.bytes]).toEqual([9, 9]);
  });
});
