import { GpuActorsError } from '../../schema/errors.js';
import { Api, textOf } from './api.js';
import {
  ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
  ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
  ATTRIBUTE_MULTIPROCESSOR_COUNT,
  ERROR_NO_DEVICE,
  SUCCESS,
  type Driver,
} from './driver.js';
import { loadDriver } from './library.js';

const MIN_CAPABILITY_MAJOR = 7;

export interface Gpu {
  readonly api: Api;
  /** The driver's `CUdevice`. */
  readonly device: number;
  readonly name: string;
  readonly computeUnits: number;
}

const apis = new WeakMap<Driver, Api>();

/** Finds a GPU that can run the emitted PTX, or says why there is none. */
export async function findGpu(ordinal: number): Promise<Gpu> {
  const driver = await loadDriver().catch((cause: Error) => {
    throw notFound(`NVIDIA's driver could not be loaded (${cause.message}).`, 'Install it', cause);
  });
  if (!apis.has(driver)) apis.set(driver, new Api(driver));
  const api = apis.get(driver)!;
  if (api.lost) throw api.lost;

  const status = driver.cuInit(0);
  if (status !== SUCCESS && status !== ERROR_NO_DEVICE) {
    throw notFound(`NVIDIA's driver could not start: ${api.describe(status)}.`, 'See what nvidia-smi reports');
  }
  const count = status === SUCCESS ? api.get('count devices', (out) => driver.cuDeviceGetCount(out)) : 0;
  if (count === 0) throw notFound("NVIDIA's driver sees no GPU.", 'Check nvidia-smi and CUDA_VISIBLE_DEVICES');
  if (!Number.isInteger(ordinal) || ordinal < 0 || ordinal >= count) {
    const remedy = count === 1 ? "Use 'cuda:0'" : `Use one of 'cuda:0' to 'cuda:${count - 1}'`;
    throw notFound(
      `There is no 'cuda:${ordinal}': NVIDIA's driver sees ${count} GPU${count === 1 ? '' : 's'}.`,
      remedy,
    );
  }

  const action = 'describe the device';
  const device = api.get(action, (out) => driver.cuDeviceGet(out, ordinal));
  const attribute = (which: number) => api.get(action, (out) => driver.cuDeviceGetAttribute(out, which, device));
  const nameBytes = new Uint8Array(256);
  api.check(action, driver.cuDeviceGetName(nameBytes, nameBytes.length, device));
  const name = textOf(nameBytes);

  const major = attribute(ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  if (major < MIN_CAPABILITY_MAJOR) {
    const minor = attribute(ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    throw notFound(`${name} is too old: it is sm_${major}${minor}.`, 'Use a GPU of sm_70 (Volta) or later');
  }
  return { api, device, name, computeUnits: attribute(ATTRIBUTE_MULTIPROCESSOR_COUNT) };
}

const notFound = (problem: string, remedy: string, cause?: Error) =>
  new GpuActorsError('DEVICE_NOT_FOUND', `${problem} ${remedy}, or use device 'cpu'.`, cause && { cause });
