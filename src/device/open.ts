import { describe } from '../schema/describe.js';
import { GpuActorsError } from '../schema/errors.js';
import type { AnyBackend } from './backend.js';
import { LocalDevice } from './device.js';
import type { Device, DeviceName } from './device-types.js';
import { WorkOrder } from './work-order.js';

const MAX_IDLE_BYTES = 256 * 2 ** 20;

const openCpu = async (): Promise<AnyBackend> => (await import('./cpu/backend.js')).openCpu();
const openCuda = async (ordinal: number): Promise<AnyBackend> => (await import('./cuda/backend.js')).openCuda(ordinal);

/** Opens a device for kernels and device arrays. One that is asked for by name and is missing is an error. */
export async function openDevice(name?: DeviceName): Promise<Device> {
  const { backend, reason } = await openBackend(name);
  const order = new WorkOrder(backend);
  order.pool.configure({ maxIdleBytes: MAX_IDLE_BYTES });
  return new LocalDevice(order, reason);
}

export async function openBackend(asked: DeviceName | undefined): Promise<{ backend: AnyBackend; reason: string }> {
  const name: unknown = asked ?? (process.env.GPU_ACTORS_DEVICE || 'auto');
  if (name === 'auto') {
    try {
      return { backend: await openCuda(0), reason: 'auto: the first CUDA device' };
    } catch (error) {
      if (!(error instanceof GpuActorsError)) throw error;
      return { backend: await openCpu(), reason: `auto: CUDA cannot be used. ${error.message}` };
    }
  }
  const reason = asked === undefined ? 'named by GPU_ACTORS_DEVICE' : 'asked for by name';
  if (name === 'cpu') return { backend: await openCpu(), reason };
  const cuda = typeof name === 'string' ? /^cuda(?::(\d{1,6}))?$/.exec(name) : null;
  if (cuda) return { backend: await openCuda(Number(cuda[1] ?? 0)), reason };
  throw new GpuActorsError(
    'DEVICE_NOT_FOUND',
    `There is no device ${describe(name)}, ${reason}. Use auto, cpu, cuda or cuda:1.`,
  );
}
