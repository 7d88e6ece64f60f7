import { openDevice } from 'gpu-actors';
import { expect, onTestFinished } from 'vitest';
import { openclProvider } from '../../src/device/opencl/provider.js';
import { poseAs } from '../support/opencl-pose.js';

/** Each of these lasts until the test ends. */
export function pose(traits) {
  const posing = poseAs(traits);
  onTestFinished(() => posing[Symbol.dispose]());
  return posing;
}

export async function open() {
  const device = await openDevice('opencl');
  onTestFinished(() => device.close());
  return device;
}

export async function openBackend() {
  const backend = await openclProvider.open(0);
  onTestFinished(() => backend.close());
  return { backend, queue: backend.createQueue() };
}

export const failure = (code, pattern) => expect.objectContaining({ code, message: expect.stringMatching(pattern) });
