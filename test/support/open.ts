import { openDevice } from 'gpu-actors';
import { LocalDevice } from '../../src/device/device.js';
import { openBackend } from '../../src/device/open.js';
import { WorkOrder } from '../../src/device/work-order.js';
import { SERVICE } from './devices.js';

/** Opens a device and, if it is local, shows what is under it. */
export async function openShowing(name) {
  if (name === SERVICE) return { device: await openDevice(name) };
  const { backend } = await openBackend(name);
  const order = new WorkOrder(backend);
  let queue;
  await order.run((given) => void (queue = given));
  return { device: new LocalDevice(order, 'a test'), backend, queue };
}
