import type { DeviceUsage } from '../backend.js';
import { bindingsOf, type CallsOf, type Out } from '../c-library.js';
import { startThread, type Thread } from '../library-thread.js';
import { SUCCESS } from './driver.js';

const NVML = {
  nvmlInit_v2: '',
  nvmlDeviceGetHandleByPciBusId_v2: 'const char* busId, _Out_ uintptr_t* device',
  nvmlDeviceGetUtilizationRates: 'uintptr_t device, void* rates',
  nvmlDeviceGetMemoryInfo: 'uintptr_t device, void* memory',
} as const;
type NvmlCalls = CallsOf<typeof NVML>;

export const NVML_BINDINGS = bindingsOf(process.platform === 'win32' ? 'nvml.dll' : 'libnvidia-ml.so.1', NVML);

let nvml: ReturnType<typeof start> | undefined;

/** What NVIDIA's management library knows of the GPU at a PCI address. Without that library, it is nothing. */
export async function readNvml(busId: string): Promise<DeviceUsage> {
  const calls = await (nvml ??= start());
  const device: Out = [0];
  if (!calls || (await calls.nvmlDeviceGetHandleByPciBusId_v2(busId, device)) !== SUCCESS) return {};
  // `nvmlUtilization_t` is the percentages for kernels and for memory. `nvmlMemory_t` is total, free and used.
  const [rates, memory] = [new Uint32Array(new SharedArrayBuffer(8)), new BigUint64Array(new SharedArrayBuffer(24))];
  // Either may be refused, as on a partitioned GPU.
  const hasRates = (await calls.nvmlDeviceGetUtilizationRates(device[0], rates)) === SUCCESS;
  const hasMemory = (await calls.nvmlDeviceGetMemoryInfo(device[0], memory)) === SUCCESS;
  return {
    ...(hasRates && { utilisation: rates[0] / 100 }),
    ...(hasMemory && { usedBytes: Number(memory[2]), totalBytes: Number(memory[0]) }),
  };
}

/** NVML has a thread of its own: its calls take milliseconds, and should not wait behind the driver's compiler. */
async function start(): Promise<Thread<NvmlCalls> | undefined> {
  const thread = startThread<NvmlCalls>(NVML_BINDINGS);
  const status = await thread.nvmlInit_v2().catch(() => undefined);
  return status === SUCCESS ? thread : undefined;
}
