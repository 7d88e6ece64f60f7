import type { DeviceUsage } from '../backend.js';
import { textOf } from './api.js';
import type { Context } from './context.js';
import type { Gpu } from './discover.js';
import type { Out } from './driver.js';
import { readNvml } from './nvml.js';

/** Reads a GPU's usage from NVML, or else from the driver. `usableContext` throws if the backend closes meanwhile. */
export async function usageOf({ api, device }: Gpu, usableContext: () => Context): Promise<DeviceUsage> {
  // NVML numbers the GPUs in an order of its own, and ignores CUDA_VISIBLE_DEVICES.
  const busId = new Uint8Array(32);
  api.check('describe the device', api.driver.cuDeviceGetPCIBusId(busId, busId.length, device));
  const usage = await readNvml(textOf(busId));
  const context = usableContext();
  if (usage.totalBytes !== undefined) return usage;
  const [free, total]: Out[] = [[0], [0]];
  api.check('read the free memory', await context.thread.cuMemGetInfo_v2(free, total));
  return { ...usage, usedBytes: total[0] - free[0], totalBytes: total[0] };
}
