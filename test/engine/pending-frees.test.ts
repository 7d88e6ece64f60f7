// CUDA's frees wait for every running kernel. The simulated driver refuses any call that would block the event loop.
import { beforeEach, describe, expect, test, vi } from 'vitest';
import { actor, array, dense, u32 } from 'gpu-actors';
import { upTo } from '../actors/fixtures.js';
import { open, startResident, turns } from '../support/cuda/fixtures.js';
import { resetSimulator, simulator } from '../support/cuda/index.js';
import { ON_REAL_GPU } from '../support/devices.js';
import { start } from '../support/silo.js';

const contract = { state: { hits: u32, padding: array(u32, 256) }, messages: { hit: { returns: u32 } } };
const handlers = { hit: ({ state }) => ++state.hits };
const [Page, DensePage] = [u32, dense(2000)].map((key) => actor('Page', { key, ...contract }));

/** Fills the device with a block that has been freed, but whose free waits for a kernel. Gives what ends that kernel. */
async function fillWithPendingFree() {
  const other = await open();
  const block = other.allocate(8 << 20);
  const { stop } = await startResident(other);
  block.free();
  simulator.settings.memoryLimitBytes = simulator.devices[0].memory.allocatedBytes;
  return stop;
}

describe.skipIf(ON_REAL_GPU)('while the only room is in a free that waits for a running kernel', () => {
  beforeEach(() => void resetSimulator());

  const keys = Uint32Array.from(upTo(70, (i) => i + 1));
  test.each([
    ['single calls', (silo, keys) => Promise.all([...keys].map((key) => silo.get(Page, key).hit()))],
    ['a bulk call', async (silo, keys) => [...(await silo.many(Page, keys).hit()).values]],
  ])('a table grows for %s once the kernel has ended, and the event loop goes on meanwhile', async (_, call) => {
    // With no room on the host, a table that could not grow would fail the calls.
    const silo = await start({ actors: [Page.implement(handlers)], device: 'cuda', limits: { hostBytes: 0 } });
    // The table grows once, which loads the kernels for that.
    await call(silo, keys);
    const endKernel = await fillWithPendingFree();
    using reclaim = vi.spyOn(silo.backend, 'reclaim');
    const onSettled = vi.fn();
    const growing = call(
      silo,
      keys.map((key) => key + 100),
    ).finally(onSettled);
    while (reclaim.mock.calls.length + onSettled.mock.calls.length === 0) await turns(1);
    await turns(20);
    expect(onSettled).not.toHaveBeenCalled();
    endKernel();
    expect(await growing).toEqual(upTo(keys.length, () => 1));
    expect(simulator.callsBehindLock).toEqual([]);
  });

  test('a silo starts once the kernel has ended', async () => {
    const endKernel = await fillWithPendingFree();
    const starting = start({ actors: [DensePage.implement(handlers)], device: 'cuda' });
    await turns(50);
    endKernel();
    expect(await (await starting).get(DensePage, 1999).hit()).toBe(1);
  });
});
