import { promisify } from 'node:util';
import koffi from 'koffi';
import type { DeviceUsage } from '../backend.js';
import { SUCCESS, type Out } from './driver.js';

const LIBRARY_NAME = process.platform === 'win32' ? 'nvml.dll' : 'libnvidia-ml.so.1';

let nvml: ReturnType<typeof start> | undefined;

/** What NVIDIA's management library knows of the GPU at a PCI address. Without that library, it is nothing. */
export async function readNvml(busId: string): Promise<DeviceUsage> {
  const calls = await (nvml ??= start());
  const device: Out = [0];
  if (!calls || (await calls.deviceAt(busId, device)) !== SUCCESS) return {};
  // `nvmlUtilization_t` is the percentages for kernels and for memory. `nvmlMemory_t` is total, free and used.
  const [rates, memory] = [new Uint32Array(new SharedArrayBuffer(8)), new BigUint64Array(new SharedArrayBuffer(24))];
  // Either may be refused, as on a partitioned GPU.
  const hasRates = (await calls.rates(device[0], rates)) === SUCCESS;
  const hasMemory = (await calls.memory(device[0], memory)) === SUCCESS;
  return {
    ...(hasRates && { utilisation: rates[0] / 100 }),
    ...(hasMemory && { usedBytes: Number(memory[2]), totalBytes: Number(memory[0]) }),
  };
}

async function start() {
  let library: ReturnType<typeof koffi.load>;
  try {
    library = koffi.load(LIBRARY_NAME);
  } catch {
    return undefined;
  }
  // Calls can take many milliseconds, so they run on the thread pool.
  const bind = (prototype: string) =>
    promisify(library.func(`int ${prototype}`).async) as (...args: unknown[]) => Promise<number>;
  if ((await bind('nvmlInit_v2()')()) !== SUCCESS) return undefined;
  return {
    deviceAt: bind('nvmlDeviceGetHandleByPciBusId_v2(const char *, _Out_ uintptr_t *)'),
    rates: bind('nvmlDeviceGetUtilizationRates(uintptr_t, void *)'),
    memory: bind('nvmlDeviceGetMemoryInfo(uintptr_t, void *)'),
  };
}
