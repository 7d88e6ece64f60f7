// Runs before each test file: counts processes and CUDA contexts, and keeps a device fault from failing later files.
import { Context } from '../../../src/device/cuda/context.js';
import { findGpu } from '../../../src/device/cuda/discover.js';
import { print, TURNED_AWAY } from './reporter.js';

const ON_CUDA = process.env.GPU_ACTORS_TEST_GPU === '1';
const HAS_RUN = Symbol.for('an earlier test file');

if (!globalThis[HAS_RUN]) {
  globalThis[HAS_RUN] = true;
  print('process');
  countContexts();
} else if (ON_CUDA) {
  await findGpu(0).catch((error) => {
    throw error.code === 'DEVICE_LOST' ? new Error(TURNED_AWAY) : error;
  });
}

/** Every user of a context retains it, and a context that is opened anew is a new object. */
function countContexts() {
  const [{ retain }, seen] = [Context.prototype, new WeakSet()];
  Context.prototype.retain = function () {
    if (!seen.has(this)) print('context');
    seen.add(this);
    return retain.call(this);
  };
}
