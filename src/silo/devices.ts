import type { Program } from '../actors/program.js';
import { invalidArgument } from '../base/errors.js';
import { LocalDevice } from '../device/device.js';
import type { Device, DeviceName } from '../device/device-types.js';
import { openBackend } from '../device/open.js';
import { WorkOrder } from '../device/work-order.js';
import { withPinnedCaptures } from '../engine/plan.js';
import type { DeviceTraits } from '../schema/wanted-device.js';

/** A silo's open devices. Closing the first stops the silo, and then closes the rest. */
export interface OpenDevices {
  /** For each device's own arrays and kernels. */
  readonly orders: readonly WorkOrder[];
  readonly devices: readonly Device[];
}

export async function openDevices(
  names: readonly (DeviceName | undefined)[],
  beforeClose: () => Promise<void>,
): Promise<OpenDevices> {
  const [orders, devices]: [WorkOrder[], Device[]] = [[], []];
  const closeOthers = async (): Promise<void> => {
    await beforeClose();
    await Promise.all(devices.slice(1).map((device) => device.close()));
  };
  try {
    for (const name of names) {
      if (/^https?:/i.test(name ?? ''))
        throw invalidArgument(`Shards cannot be on a GPU service. Run a silo beside that GPU.`);
      const { backend, reason } = await openBackend(name);
      orders.push(new WorkOrder(backend));
      devices.push(new LocalDevice(orders.at(-1)!, reason, orders.length === 1 ? closeOthers : undefined));
    }
    return { orders, devices };
  } catch (error) {
    await devices[0]?.close();
    throw error;
  }
}

export const traitsOf = ({ info: { id, name, kind, backend, memoryBytes } }: Device): DeviceTraits => ({
  id,
  name,
  kind,
  backend,
  memoryBytes,
});

export const poolBytesOf = (devices: readonly Device[]) => async (): Promise<number> =>
  (await Promise.all(devices.map(({ pool }) => pool.stats()))).reduce((sum, { heldBytes }) => sum + heldBytes, 0);

/** Shards open at any time, and all must run what the handlers had captured when the silo started. */
export const pinned = (program: Program): Program => ({
  ...program,
  behaviours: program.behaviours.map(withPinnedCaptures),
});
