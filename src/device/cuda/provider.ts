import type { BackendProvider, DeviceDescription } from '../backend.js';
import { findGpus, type Gpu } from './discover.js';
import { ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, ATTRIBUTE_MAX_THREADS_PER_BLOCK } from './driver.js';
import { findNvrtc } from './find-nvrtc.js';

/** NVIDIA's GPUs, through their driver. Listing opens no context, and so takes none of their memory. */
export const cudaProvider: BackendProvider = {
  name: 'cuda',
  list: async () => (await findGpus()).map(describeGpu),
  open: async (ordinal) => (await import('./backend.js')).openCuda(ordinal),
};

function describeGpu({ api, ordinal, device, name, computeUnits, sharesMemory, attribute }: Gpu): DeviceDescription {
  return {
    id: `cuda:${ordinal}`,
    backend: 'cuda',
    name,
    kind: 'gpu',
    memoryBytes: api.get('describe the device', (out) => api.driver.cuDeviceTotalMem_v2(out, device)),
    computeUnits,
    capabilities: {
      f64: true,
      maxGroupSize: attribute(ATTRIBUTE_MAX_THREADS_PER_BLOCK),
      maxSharedBytes: attribute(ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK),
      memoryKinds: ['device', 'pinned', ...(sharesMemory ? (['shared'] as const) : []), 'constant', 'texture'],
      nativeLanguages: findNvrtc() ? ['cuda', 'ptx'] : ['ptx'],
    },
  };
}
