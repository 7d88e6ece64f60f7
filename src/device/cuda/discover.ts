import { throwIfIncomplete } from '../../base/add-ons.js';
import { noDevice } from '../checks.js';
import { Api, textOf } from './api.js';
import * as CU from './driver.js';
import type { Driver } from './driver.js';
import { loadDriver } from './library.js';

const MIN_ARCHITECTURE = 70;

export type Gpu = ReturnType<typeof gpuAt>;

const apis = new WeakMap<Driver, Api>();

/** Finds a GPU that can run the emitted PTX, or says why there is none. */
export async function findGpu(ordinal: number): Promise<Gpu> {
  const api = await startDriver();
  const count = api.deviceCount;
  if (!Number.isInteger(ordinal) || ordinal < 0 || ordinal >= count) {
    const remedy = count === 1 ? "Use 'cuda:0'" : `Use one of 'cuda:0' to 'cuda:${count - 1}'`;
    const seen = `${count} GPU${count === 1 ? '' : 's'}`;
    throw noDevice(`There is no 'cuda:${ordinal}': NVIDIA's driver sees ${seen}.`, remedy);
  }
  const gpu = gpuAt(api, ordinal);
  if (!isNewEnough(gpu)) throw tooOld(gpu);
  return gpu;
}

/** Finds all the GPUs that can run it, or says why there is none. It opens no context. */
export async function findGpus(): Promise<Gpu[]> {
  const api = await startDriver();
  const gpus = Array.from({ length: api.deviceCount }, (_, ordinal) => gpuAt(api, ordinal));
  if (!gpus.some(isNewEnough)) throw tooOld(gpus[0]);
  return gpus.filter(isNewEnough);
}

async function startDriver(): Promise<Api> {
  const driver = await loadDriver().catch((cause: Error) => {
    throwIfIncomplete(cause);
    throw noDevice(`NVIDIA's driver could not be loaded (${cause.message}).`, 'Install it', cause);
  });
  if (!apis.has(driver)) apis.set(driver, new Api(driver));
  const api = apis.get(driver)!;
  if (api.lost) throw api.lost;
  if (api.deviceCount > 0) return api;

  const status = await api.threadOf(0).cuInit(0);
  if (status !== CU.SUCCESS && status !== CU.ERROR_NO_DEVICE) {
    throw noDevice(`NVIDIA's driver could not start: ${api.describe(status)}.`, 'See what nvidia-smi reports');
  }
  const count = status === CU.SUCCESS ? api.get('count devices', (out) => driver.cuDeviceGetCount(out)) : 0;
  if (count === 0) throw noDevice("NVIDIA's driver sees no GPU.", 'Check nvidia-smi and CUDA_VISIBLE_DEVICES');
  api.deviceCount = count;
  return api;
}

function gpuAt(api: Api, ordinal: number) {
  const { driver } = api;
  const action = 'describe the device';
  const device = api.get(action, (out) => driver.cuDeviceGet(out, ordinal));
  const attribute = (which: number) => api.get(action, (out) => driver.cuDeviceGetAttribute(out, which, device));
  const name = new Uint8Array(256);
  api.check(action, driver.cuDeviceGetName(name, name.length, device));
  return {
    api,
    ordinal,
    /** The driver's `CUdevice`. */
    device,
    name: textOf(name),
    /** As in `sm_90`. */
    architecture:
      10 * attribute(CU.ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) + attribute(CU.ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
    computeUnits: attribute(CU.ATTRIBUTE_MULTIPROCESSOR_COUNT),
    /**
     * Whether the host may touch managed memory while kernels run. Where it may not, as on Windows, a touch during any
     * kernel in the process ends the process, so shared memory is not offered there.
     */
    sharesMemory: attribute(CU.ATTRIBUTE_CONCURRENT_MANAGED_ACCESS) === 1,
    attribute,
  };
}

const isNewEnough = (gpu: Gpu): boolean => gpu.architecture >= MIN_ARCHITECTURE;

const tooOld = ({ name, architecture }: Gpu) =>
  noDevice(`${name} is too old: it is sm_${architecture}.`, 'Use a GPU of sm_70 (Volta) or later');
