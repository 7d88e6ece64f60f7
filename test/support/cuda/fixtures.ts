import { expect, onTestFinished } from 'vitest';
import type { GpuBackend, HostMemory } from '../../../src/device/backend.js';
import { openCuda } from '../../../src/device/cuda/backend.js';
import { residentKernel } from './kernels.js';

/** A backend that is closed when the test ends. */
export async function open(ordinal = 0): Promise<GpuBackend> {
  const backend = await openCuda(ordinal);
  onTestFinished(() => backend.close());
  return backend;
}

export const wordsOf = ({ bytes }: HostMemory) => new Int32Array(bytes.buffer, bytes.byteOffset, bytes.length / 4);

export const withCode = (code: string, text = '') =>
  expect.objectContaining({ code, message: expect.stringContaining(text) });

/** Launches a kernel that runs until `stop` is called, or for ten seconds of the device's time. */
export function startResident(backend: GpuBackend, timeoutNs = 10_000_000_000n) {
  const flag = backend.allocateHost(4);
  const queue = backend.createQueue();
  queue.launch(backend.load(residentKernel()), 1, [flag.address, timeoutNs]);
  const stop = () => void Atomics.store(wordsOf(flag), 0, 1);
  onTestFinished(stop);
  return { queue, stop };
}
