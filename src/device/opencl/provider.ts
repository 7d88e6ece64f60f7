import type { BackendProvider, DeviceDescription } from '../backend.js';
import { findDevice, findDevices, type OpenClDevice } from './discover.js';

/** The devices of every OpenCL platform, numbered with the GPUs first. */
export const openclProvider: BackendProvider = {
  name: 'opencl',
  list: async () => (await findDevices()).map(describeDevice),
  async open(ordinal) {
    const device = await findDevice(ordinal);
    return (await import('./backend.js')).openOpenCl(device);
  },
};

function describeDevice(device: OpenClDevice, ordinal: number): DeviceDescription {
  const { name, kind, memoryBytes, computeUnits, f64, atomics64, maxWorkItems, maxSharedBytes } = device;
  return {
    id: `opencl:${ordinal}`,
    backend: 'opencl',
    name,
    kind,
    memoryBytes,
    computeUnits,
    capabilities: {
      f64,
      atomics64,
      maxGroupSize: maxWorkItems,
      maxSharedBytes,
      memoryKinds: ['device', 'pinned', 'constant', 'texture'],
      nativeLanguages: ['opencl'],
    },
  };
}
