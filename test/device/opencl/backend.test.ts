import { setImmediate } from 'node:timers/promises';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { AddressSpace } from '../../../src/device/opencl/address-space.js';
import { loadLibrary } from '../../../src/device/opencl/library.js';
import { openclProvider } from '../../../src/device/opencl/provider.js';
import { temporaryProject } from '../../silo/project.js';
import { LEAST_GPU } from '../../support/opencl-pose.js';
import { HAS_OPENCL } from '../../support/opencl.js';
import { affine } from '../../compiler/emit/wasm/build.js';
import { failure, openBackend, pose, wordAt } from './fixtures.js';

test('an address leads back to its owner, up to just past its end', () => {
  const space = new AddressSpace();
  const owners = [0, 1, 4095, 4096, 4096, 2 ** 36].map((byteLength) => ({ byteLength }));
  const addresses = owners.map((owner) => space.add(owner, owner.byteLength));
  owners.forEach((owner, i) => {
    for (const offset of [0, owner.byteLength]) expect(space.find(addresses[i] + offset)).toEqual({ owner, offset });
  });
  space.remove(addresses[3]);
  expect([0, NaN, -1, addresses[3]].map((address) => space.find(address))).toEqual(Array(4).fill(undefined));
  expect(space.add({}, 5000)).toBe(addresses[3]);
});

describe.skipIf(!HAS_OPENCL)('on opencl', () => {
  test('the event loop turns during a build, and only the work behind its launch waits for it', async () => {
    const { backend, queue } = await openBackend();
    const [memory, other] = [backend.allocate(4), backend.createQueue()];
    const program = backend.load(affine({ groupSize: 1, sharedBytes: 48 }));
    queue.launch(program, 1, [memory.address, 1, 7]);
    program.release();
    expect(other.isIdle()).toBe(true);
    other.waitFor(queue.mark());
    await setImmediate();
    expect([queue.isIdle(), other.isIdle()]).toEqual([false, false]);
    expect(await wordAt(other, memory.address)).toBe(7);
  });

  test('times are those of the commands that they enclose', async () => {
    const { backend, queue } = await openBackend();
    const [memory, program] = [backend.allocate(4000), backend.load(affine())];
    const launch = () => queue.launch(program, 1000, [memory.address, 1, 1]);
    const inner = [];
    const outer = queue.time(() => inner.push(queue.time(launch), queue.time(launch)));
    const nothing = queue.time(() => {});
    await queue.finished();
    expect(Math.min(inner[0](), inner[1]())).toBeGreaterThan(0);
    expect(outer()).toBeGreaterThanOrEqual(inner[0]() + inner[1]());
    expect(nothing()).toBe(0);
  });

  test('a GPU with its own copy of host memory gets each change, and gives each back', async () => {
    pose(LEAST_GPU);
    const { backend, queue } = await openBackend();
    const [host, memory, program] = [backend.allocateHost(16), backend.allocate(4), backend.load(affine())];
    const words = new Int32Array(host.bytes.buffer, host.bytes.byteOffset, 4);
    words.set([1, 2, 3, 4]);
    queue.copy(memory.address, host.address + 12, 4);
    queue.fill(host.address + 12, 0, 4);
    queue.launch(program, 2, [host.address + 4, 10, 1]);
    queue.launch(program, 2, [host.address + 8, 10, 2]);
    queue.copy(host.address, memory.address, 4);
    await queue.finished();
    expect([...words]).toEqual([4, 21, 312, 2]);
    words[0] = 9;
    expect(await wordAt(queue, host.address)).toBe(9);
  });

  test('work outside allocated memory fails its queue and those that wait for it, and no other', async () => {
    const { backend, queue } = await openBackend();
    const [memory, waiting] = [backend.allocate(4), backend.createQueue()];
    queue.fill(memory.address, 1, 5);
    queue.fill(memory.address, 2, 4);
    waiting.waitFor(queue.mark());
    for (const each of [queue, waiting])
      await expect(each.finished()).rejects.toThrow(failure('INVALID_ARGUMENT', /not in this device's memory/));
    expect(await wordAt(backend.createQueue(), memory.address)).toBe(0);
  });

  test('a device that fails is lost, and can be opened afresh', async () => {
    const { backend, queue } = await openBackend();
    queue.fill(backend.allocate(64).address, 1, 64);
    await queue.finished();
    {
      using asked = vi.spyOn(loadLibrary(), 'clGetEventInfo').mockReturnValue(-5);
      queue.fill(backend.allocate(64).address, 1, 64);
      await expect(queue.finished()).rejects.toThrow(failure('DEVICE_LOST', /CL_OUT_OF_RESOURCES/));
      expect(asked).toHaveBeenCalledOnce();
    }
    expect(() => backend.allocate(4)).toThrow(failure('DEVICE_LOST', /Open it again/));
    const again = await openBackend();
    expect(await wordAt(again.queue, again.backend.allocate(4).address)).toBe(0);
  });

  test.each([
    ['clGetEventInfo', -5, 'DEVICE_LOST'],
    ['clGetEventInfo', -14, 'DEVICE_LOST'],
    ['clFlush', -36, 'DEVICE_LOST'],
    ['clEnqueueFillBuffer', -5, 'DEVICE_ERROR'],
  ])('when %s gives %i, the error names the watchdog', async (call, status, code) => {
    const { backend, queue } = await openBackend();
    const { address } = backend.allocate(64);
    await wordAt(queue, address);
    using _failing = vi.spyOn(loadLibrary(), call).mockReturnValue(status);
    queue.fill(address, 1, 64);
    await expect(queue.finished()).rejects.toThrow(failure(code, /drives a display, its watchdog.*smaller launches/));
  });

  test('closing gives back every buffer, kernel, queue and event', async () => {
    pose({ answers: { ...LEAST_GPU.answers, hostUnifiedMemory: 1 } });
    const cl = loadLibrary();
    const spies = Object.keys(cl).map((name) => [name, vi.spyOn(cl, name)]);
    onTestFinished(() => spies.forEach(([, spy]) => spy.mockRestore()));
    const calls = (pattern) => spies.reduce((sum, [name, spy]) => sum + pattern.test(name) * spy.mock.calls.length, 0);
    const backend = await openclProvider.open(0);
    const [queue, other] = [backend.createQueue(), backend.createQueue()];
    const program = backend.load(affine({ constants: Uint8Array.of(1), sharedBytes: 40_000 }));
    for (const memory of [backend.allocate(8), backend.allocateHost(8)]) {
      queue.time(() => queue.launch(program, 2, [memory.address, 1, 1]));
      other.waitFor(queue.mark());
      expect(await wordAt(other, memory.address)).toBe(1);
    }
    await backend.close();
    expect([/ReleaseMem/, /ReleaseKernel/, /ReleaseCommandQueue/, /ReleaseEvent/].map(calls)).toEqual(
      [/CreateBuffer/, /CreateKernel/, /CreateCommandQueue/, /Enqueue/].map(calls),
    );
  });
});

describe('a process', () => {
  const { run } = temporaryProject();
  const runScript = (script) =>
    run('--input-type=module', '-e', `import { array, kernel, openDevice, u32 } from 'gpu-actors'; ${script}`);

  test('with no OpenCL library is told what to install', async () => {
    const script = `process.env.GPU_ACTORS_OPENCL_LIBRARY = 'libmissing.so';
      await openDevice('opencl').catch(({ code, message }) => console.log(code, message));`;
    expect(await runScript(script)).toMatch(/^DEVICE_NOT_FOUND libmissing.so could not be loaded.*Install an OpenCL/s);
  });

  test.skipIf(!HAS_OPENCL)('lives until its kernel on opencl has been built and run, and then ends', async () => {
    const script = `const [device, xs] = [await openDevice('opencl'), new Uint32Array(3)];
      const count = kernel({ xs: array(u32) }, (i, { xs }) => { xs[i] = i; });
      device.run(count, 3, { xs }).then(() => console.log(xs.join()));`;
    expect(await runScript(script)).toBe('0,1,2\n');
  });
});
