import { GpuActorsError } from '../../base/errors.js';
import { Inspector } from '../../compiler/source/inspector.js';
import type { BackendProvider, DeviceDescription } from '../backend.js';
import { MEMORY_KINDS } from '../block-pool.js';
import { cpuName, JS_NAME, openCpu, openJs, threadCount } from './backend.js';
import { LIMIT_BYTES } from './heap.js';

const descriptionOf = (backend: string, name: string, threads: number): DeviceDescription => ({
  id: `${backend}:0`,
  backend,
  name,
  kind: 'cpu',
  memoryBytes: LIMIT_BYTES,
  computeUnits: threads,
  // A group has CUDA's limits, so that what runs here runs there. Every kind of memory is the host's own.
  capabilities: {
    f64: true,
    maxGroupSize: 1024,
    maxSharedBytes: 48 * 1024,
    memoryKinds: [...MEMORY_KINDS],
    nativeLanguages: [],
  },
});

export const cpuProvider: BackendProvider = {
  name: 'cpu',

  async list() {
    const threads = threadCount(undefined);
    return [descriptionOf('cpu', cpuName(threads), threads)];
  },

  async open(ordinal) {
    if (ordinal === 0) return openCpu();
    throw new GpuActorsError('DEVICE_NOT_FOUND', `There is no 'cpu:${ordinal}': all cores are one device. Use 'cpu'.`);
  },
};

export const jsProvider: BackendProvider = {
  name: 'js',

  list: async () => [descriptionOf('js', JS_NAME, 1)],

  async open(ordinal) {
    if (ordinal !== 0)
      throw new GpuActorsError('DEVICE_NOT_FOUND', `There is no 'js:${ordinal}': there is one such device. Use 'js'.`);
    Inspector.guardsCoverage = true;
    return openJs();
  },
};
