import type { GpuActorsError } from '../../base/errors.js';
import { DisposableStack } from '../../base/lifecycle.js';
import { hasCode } from '../checks.js';
import type { Device, DeviceName } from '../device-types.js';
import { candidates } from '../discovery.js';
import { shortfallOf, USUAL_NEEDS, type DeviceNeeds } from '../needs.js';
import { notFound, openDevice } from '../open.js';

export interface Member {
  readonly device: Device;
  running: number;
  lost?: GpuActorsError;
}

/** A broker's devices, and how busy each is. */
export class DeviceSet extends DisposableStack {
  readonly members: Member[] = [];
  /** Why a device that was asked for could not be opened. */
  #missing: GpuActorsError | undefined;
  #cpu: Promise<Device> | undefined;

  /** Opens the devices. With `skipsMissing`, those that are missing or lost are left out. */
  static async open(given: readonly (DeviceName | Device)[] | undefined, skipsMissing: boolean): Promise<DeviceSet> {
    const deviceSet = new DeviceSet();
    const skip = (error: unknown): never[] => {
      if (!skipsMissing || !hasCode(error, 'DEVICE_NOT_FOUND', 'DEVICE_LOST')) throw error;
      deviceSet.#missing ??= error;
      return [];
    };
    await deviceSet.closeOnError(async () => {
      for (const entry of given ?? (await defaultNames().catch(skip))) await deviceSet.#add(entry).catch(skip);
    });
    return deviceSet;
  }

  /** The least busy device that meets the needs, or why there is none. */
  choose(needs: DeviceNeeds, only: Device | undefined): Member | GpuActorsError {
    const considered = this.members.filter(({ device }) => !only || device === only);
    const suitable = considered.filter(({ device }) => !shortfallOf(device.info, needs));
    const working = suitable.filter(({ lost }) => !lost);
    if (working.length > 0) return working.reduce((best, next) => (next.running < best.running ? next : best));
    if (suitable.length > 0) return suitable[0].lost!;
    if (considered.length === 0) return this.#missing!;
    const shortfalls = considered.map(({ device }) => shortfallOf(device.info, needs));
    return notFound(`No device meets the job's needs. ${shortfalls.join(' ')} Ask for less, or add a device.`);
  }

  /** The device to fall back to, which is opened when it is first needed. */
  cpu(): Promise<Device> {
    return (this.#cpu ??= this.#open('cpu'));
  }

  async #add(entry: DeviceName | Device): Promise<void> {
    this.members.push({ device: typeof entry === 'string' ? await this.#open(entry) : entry, running: 0 });
  }

  async #open(name: DeviceName): Promise<Device> {
    return this.use(await openDevice(name));
  }
}

/** The default devices: the GPUs of one back end only, since two may offer the same card. */
async function defaultNames(): Promise<DeviceName[]> {
  const named = process.env.GPU_ACTORS_DEVICE;
  if (named && named !== 'auto') return [named];
  const problems: string[] = [];
  const gpus = [];
  for await (const device of candidates(USUAL_NEEDS, problems)) {
    if (device.kind !== 'gpu' || (gpus.length > 0 && device.backend !== gpus[0].backend)) break;
    gpus.push(device);
  }
  if (gpus.length > 0) return gpus.map(({ id }) => id);
  throw notFound(`No GPU can be used. ${problems.join(' ')} Pass devices: ['cpu'], or turn fallback on.`);
}
