import { describe, expect, test } from 'vitest';
import { contexts } from '../../../src/device/cuda/context.js';
import { built, open, startResident, wordsOf } from '../../support/cuda/fixtures.js';
import { resetSimulator, takeRefusals } from '../../support/cuda/index.js';
import { addKernel } from '../../support/cuda/kernels.js';
import { ON_REAL_GPU } from '../../support/devices.js';

const refusals = () => takeRefusals().map((error) => error.message);

describe.skipIf(ON_REAL_GPU)('the simulated driver', () => {
  test('interleaves unlinked queues by its seed', async () => {
    async function winner(seed) {
      const simulator = resetSimulator({ seed });
      const backend = await open();
      const { address, bytes } = backend.allocateHost(1);
      for (const byte of [1, 2]) backend.createQueue().fill(address, byte, 1);
      simulator.step(10_000);
      return bytes[0];
    }
    const winners = [];
    for (let seed = 0; seed < 24; seed++) winners.push(await winner(seed % 12));
    expect(new Set(winners)).toEqual(new Set([1, 2]));
    expect(winners.slice(12)).toEqual(winners.slice(0, 12));
  });

  test('runs work that nobody asks about, unless it is paused', async () => {
    const simulator = resetSimulator();
    const backend = await open();
    const [queue, words] = [backend.createQueue(), backend.allocateHost(4)];
    simulator.pause();
    queue.launch(await built(backend, addKernel()), 1, [words.address, 1]);
    for (let turn = 0; turn < 20; turn++) await new Promise(setImmediate);
    expect([queue.isIdle(), wordsOf(words)[0]]).toEqual([false, 0]);
    simulator.resume();
    await expect.poll(() => wordsOf(words)[0], { timeout: 60_000 }).toBe(1);
  });

  test('counts launches, copies, fills and waits', async () => {
    const simulator = resetSimulator();
    const backend = await open();
    const [queue, { address }, program] = [backend.createQueue(), backend.allocate(64), backend.load(addKernel())];
    const counts = await simulator.countsDuring(async () => {
      queue.write(address, new Uint8Array(12));
      queue.launch(program, 1, [address, 1]);
      queue.copy(address + 32, address, 8);
      queue.fill(address, 0, 4);
      queue.read(new Uint8Array(4), address);
      await queue.finished();
      await queue.finished();
    });
    const bytes = { bytesToDevice: 12, bytesToHost: 4, bytesWithinDevice: 8 };
    expect(counts).toEqual({ launches: 1, copies: 3, ...bytes, fills: 1, waits: 1 });
  });

  test('lets 100 microseconds pass in a few thousand instructions', async () => {
    const simulator = resetSimulator();
    await startResident(await open(), 100_000n);
    simulator.step(3000);
    expect(simulator.isBusy).toBe(true);
    simulator.step(2000);
    expect(simulator.isBusy).toBe(false);
  });

  test('refuses a call that waits, on the event loop or beside a kernel', async () => {
    resetSimulator();
    const backend = await open();
    const [context, { address }] = [contexts.get(backend), backend.allocate(4)];
    await startResident(backend);
    await expect(context.thread.cuMemFree_v2(address)).rejects.toThrow('would wait for a kernel');
    expect(() => context.api.driver.cuMemFree_v2(address)).toThrow('would block the event loop');
    expect(refusals()).toHaveLength(2);
  });

  test('gives each thread its own current context', async () => {
    resetSimulator();
    const { api } = contexts.get(await open());
    await expect(api.driver.startThread().cuMemGetInfo_v2([0], [0])).rejects.toThrow('No context is current');
    expect(refusals()).toHaveLength(1);
  });

  test('refuses an access outside an allocation', async () => {
    resetSimulator();
    const backend = await open();
    const queue = backend.createQueue();
    queue.launch(backend.load(addKernel()), 2, [backend.allocate(4).address, 1]);
    await expect(queue.finished()).rejects.toThrow('outside every allocation');
    expect(refusals()).toEqual([expect.stringContaining('outside every allocation')]);
  });

  test('refuses to free memory that queued work uses', async () => {
    resetSimulator().pause();
    const backend = await open();
    const memory = backend.allocate(4);
    backend.createQueue().copy(backend.allocate(4).address, memory.address, 4);
    await expect(contexts.get(backend).thread.cuMemFree_v2(memory.address)).rejects.toThrow('still uses');
    expect(refusals()).toHaveLength(1);
  });
});
