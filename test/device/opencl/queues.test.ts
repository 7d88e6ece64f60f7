import { setImmediate } from 'node:timers/promises';
import { describe, expect, test, vi } from 'vitest';
import { loadLibrary } from '../../../src/device/opencl/library.js';
import { Counter, counters, expectRejection, upTo } from '../../actors/fixtures.js';
import { LEAST_GPU } from '../../support/opencl-pose.js';
import { HAS_OPENCL } from '../../support/opencl.js';
import { start, TINY } from '../../support/silo.js';
import { affine } from '../../compiler/emit/wasm/build.js';
import { openBackend, pose, watch, wordAt } from './fixtures.js';

describe.skipIf(!HAS_OPENCL)('on opencl as a GPU', () => {
  test('queues that use different parts of one buffer take turns, and others do not wait', async () => {
    pose(LEAST_GPU);
    const driver = watch();
    const { backend, queue } = await openBackend();
    const [second, third] = [backend.createQueue(), backend.createQueue()];
    const [memory, apart, host] = [backend.allocate(16), backend.allocate(4), backend.allocateHost(4)];
    const program = backend.load(affine());
    await program.built;

    driver.stalls = true;
    queue.launch(program, 1, [memory.address, 1, 7]);
    third.fill(apart.address, 1, 4);
    expect(await wordAt(third, apart.address)).toBe(0x01010101);
    second.fill(memory.address + 4, 2, 4);
    third.read(host.bytes, memory.address + 4);
    queue.copy(memory.address + 8, apart.address, 4);
    second.write(memory.address + 12, Uint8Array.of(3, 0, 0, 0));
    driver.stalls = false;
    await Promise.all([queue, second, third].map((each) => each.finished()));

    expect(driver.conflicts).toEqual([]);
    expect([...host.bytes]).toEqual([2, 2, 2, 2]);
    const words = await Promise.all(upTo(4, (i) => wordAt(queue, memory.address + 4 * i)));
    expect(words).toEqual([7, 0x02020202, 0x01010101, 3]);
  });

  test('a bulk call in several chunks never shares a buffer between queues, or copies behind a kernel', async () => {
    pose(LEAST_GPU);
    const driver = watch();
    const silo = await start({ actors: [counters], device: 'opencl' }, TINY);
    const keys = Uint32Array.from(upTo(500, (i) => i % 100));
    for (const before of [0, 5]) {
      const { values } = await silo.many(Counter, keys).add({ amount: keys.map(() => 1) });
      expect([...values]).toEqual(upTo(500, (i) => before + 1 + Math.floor(i / 100)));
    }
    expect(driver).toMatchObject({ conflicts: [], blocking: [] });
  });

  test.each([
    ['single', (silo, options) => silo.get(Counter, 1, options).add({ amount: 1 })],
    ['bulk', (silo, options) => silo.many(Counter, Uint32Array.of(1), options).add({ amount: 1 })],
  ])('a %s call is given up while its kernel runs, which no write then reaches', async (_, add) => {
    pose(LEAST_GPU);
    const driver = watch();
    const silo = await start({ actors: [counters], device: 'opencl' }, TINY);
    await add(silo);
    using launches = vi.spyOn(loadLibrary(), 'clEnqueueNDRangeKernel');
    driver.stalls = true;
    const controller = new AbortController();
    const call = add(silo, { signal: controller.signal });
    while (launches.mock.calls.length === 0) await setImmediate();
    controller.abort();
    await expectRejection(call, 'OUTCOME_UNKNOWN');
    await expectRejection(add(silo, { timeoutMs: 1 }), 'TIMEOUT');
    driver.stalls = false;
    expect([1, 2]).toContain(await silo.get(Counter, 1).read());
    expect(driver).toMatchObject({ conflicts: [], blocking: [] });
  });
});
