import { GpuActorsError } from '../../base/errors.js';
import type { BackendProvider } from '../backend.js';
import { MEMORY_KINDS } from '../block-pool.js';
import { cpuName, openCpu, threadCount } from './backend.js';
import { LIMIT_BYTES } from './heap.js';

export const cpuProvider: BackendProvider = {
  name: 'cpu',

  async list() {
    const threads = threadCount(undefined);
    return [
      {
        id: 'cpu:0',
        backend: 'cpu',
        name: cpuName(threads),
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
      },
    ];
  },

  async open(ordinal) {
    if (ordinal === 0) return openCpu();
    throw new GpuActorsError('DEVICE_NOT_FOUND', `There is no 'cpu:${ordinal}': all cores are one device. Use 'cpu'.`);
  },
};
