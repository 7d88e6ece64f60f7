import { array, kernel, openDevice, u32 } from 'gpu-actors';
import { expect, test } from 'vitest';
import { simulator } from '../support/cuda/index.js';
import { ON_REAL_GPU } from '../support/devices.js';
import { collectUntil } from '../support/garbage.js';

const storing = (value) => kernel({ xs: array(u32) }, (i, { xs }) => void (xs[i] = value));

const LOADED = {
  cpu: async (device) => (await device.usage()).usedBytes,
  ...(!ON_REAL_GPU && { cuda: () => simulator.live.modules }),
};

test.each(Object.keys(LOADED))('%s unloads the kernels that have been dropped, and no other', async (name) => {
  await using device = await openDevice(name);
  const [kept, xs] = [storing(100), new Uint32Array(1)];
  await device.run(kept, 1, { xs });
  const before = await LOADED[name](device);
  const dropped = [1, 2, 3, 4].map(storing);
  for (let i = 0; i < dropped.length; i++) await device.run(dropped[i], 1, { xs });
  expect(await LOADED[name](device)).toBeGreaterThan(before);
  dropped.length = 0;
  await device.run(kept, 1, { xs });
  await collectUntil(async () => (await LOADED[name](device)) <= before);
  await device.run(kept, 1, { xs: xs.fill(0) });
  expect(xs[0]).toBe(100);
});

test.each(Object.keys(LOADED))('a kernel may be dropped after %s has closed', async (name) => {
  const device = await openDevice(name);
  const held = [storing(1)];
  const weak = new WeakRef(held[0]);
  await device.run(held[0], 1, { xs: new Uint32Array(1) });
  await device.close();
  held.pop();
  await collectUntil(() => !weak.deref());
  expect(weak.deref()).toBeUndefined();
});

test('a dropped array is released, unless a view of it may still be in use', async () => {
  await using device = await openDevice('cpu');
  const view = (await device.allocate(u32, 4, { kind: 'pinned', label: 'viewed' })).view().fill(7);
  using kept = await device.allocate(u32, 4, { label: 'kept' });
  await device.allocate(u32, 4, { label: 'dropped' });
  const labels = async () => (await device.pool.allocations()).map(({ label }) => label);
  await collectUntil(async () => !(await labels()).includes('dropped'));
  expect([await labels(), view[0], kept.length]).toEqual([['viewed', 'kept'], 7, 4]);
});
