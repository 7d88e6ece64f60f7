import { openDevice } from 'gpu-actors';
import { expect, onTestFinished } from 'vitest';
import { openclProvider } from '../../../src/device/opencl/provider.js';
import { bytesOf } from '../../../src/schema/storage.js';
import { poseAs } from '../../support/opencl-pose.js';
import { watchDriver } from '../../support/opencl-watch.js';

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

export async function wordAt(queue, address) {
  const word = new Int32Array(1);
  queue.read(bytesOf(word), address);
  await queue.finished();
  return word[0];
}

/** Watches the driver's calls. Call it after `pose`. */
export function watch() {
  const watching = watchDriver();
  onTestFinished(() => watching[Symbol.dispose]());
  return watching;
}

export const failure = (code, pattern) => expect.objectContaining({ code, message: expect.stringMatching(pattern) });
