// The CPU device, with all its work done at once on the calling thread. Its workers would finish in real time.

import type { BackendProvider, CpuBackend, Queue } from '../../../src/device/backend.js';
import { openCpu } from '../../../src/device/cpu/backend.js';
import { cpuProvider } from '../../../src/device/cpu/provider.js';

export const DEVICE = 'inline';

function inlineQueue(cpu: CpuBackend): Queue {
  return {
    write: (address, source) => cpu.view(address, source.length).set(source),
    read: (target, address) => target.set(cpu.view(address, target.length)),
    copy: (target, source, byteLength) => cpu.view(target, byteLength).set(cpu.view(source, byteLength)),
    fill: (address, byte, byteLength) => void cpu.view(address, byteLength).fill(byte),
    launch: (program, groups, args) => cpu.runHere(program, groups, args),
    mark: () => ({}),
    waitFor() {},
    async finished() {},
    close() {},
  };
}

export const inlineProvider: BackendProvider = {
  name: DEVICE,
  list: async () =>
    (await cpuProvider.list()).map((cpu) => ({ ...cpu, id: `${DEVICE}:0`, name: 'Inline CPU', computeUnits: 1 })),
  async open() {
    const cpu = openCpu({ threads: 1 });
    return Object.assign(cpu, { createQueue: () => inlineQueue(cpu) });
  },
};
