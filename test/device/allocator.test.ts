import { expect, test, vi } from 'vitest';
import { GpuActorsError } from '../../src/base/errors.js';
import { allocateWhenReady } from '../../src/device/allocator.js';

const shortage = new GpuActorsError('OUT_OF_MEMORY', 'No room.');
const failing = (error) =>
  vi.fn(() => {
    throw error;
  });

test('it makes no promise if there is nothing to wait for', () => {
  expect(allocateWhenReady({}, () => 7)).toBe(7);
});

test('it waits until the driver is free, even if it is taken again at once', async () => {
  let waits = 2;
  const whenCallable = () => (waits > 0 ? Promise.resolve().then(() => void waits--) : undefined);
  expect(await allocateWhenReady({ whenCallable }, () => waits)).toBe(0);
});

test('a shortage is tried again once freed memory is back', async () => {
  const attempt = failing(shortage);
  const reclaim = async () => void attempt.mockImplementation(() => 7);
  expect(await allocateWhenReady({ reclaim }, attempt)).toBe(7);
});

test('it gives up if there is nothing to reclaim, or reclaiming never helps', async () => {
  expect(() => allocateWhenReady({ reclaim: () => undefined }, failing(shortage))).toThrow(shortage);
  await expect(allocateWhenReady({ reclaim: async () => {} }, failing(shortage))).rejects.toBe(shortage);
});

test('no other error is tried again', () => {
  const attempt = failing(new GpuActorsError('DEVICE_LOST', 'Lost.'));
  expect(() => allocateWhenReady({ reclaim: async () => {} }, attempt)).toThrow('Lost.');
  expect(attempt).toHaveBeenCalledOnce();
});
