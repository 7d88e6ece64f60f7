// Sends a URL to the GPU service's client, which is loaded only then, and any other name to the layers below it.

import type { Device, DeviceName, OpenOptions } from './device/device-types.js';
import { openDevice as openLocalDevice } from './device/open.js';
import { startObserved } from './observed.js';
import type { Silo, SiloOptions } from './silo/client-types.js';
import { startWith } from './silo/start.js';

function urlOf(asked: unknown): string | undefined {
  const name = asked ?? process.env.GPU_ACTORS_DEVICE;
  return typeof name === 'string' && /^https?:\/\//i.test(name) ? name : undefined;
}

/** Opens a device for kernels and device arrays. One that is asked for by name or URL and is missing is an error. */
export async function openDevice(name?: DeviceName, options?: OpenOptions): Promise<Device> {
  const url = urlOf(name);
  if (url === undefined) return openLocalDevice(name, options);
  return (await import('./service/client/remote-device.js')).openRemoteDevice(url, options);
}

/**
 * Compiles the actors' handlers for a device, and hosts them there. What the handlers capture is read now.
 *
 * @example
 * await using silo = await startSilo({ actors: [counters] });
 * const total = await silo.get(Counter, 7).add({ amount: 1 });
 */
export async function startSilo(options: SiloOptions): Promise<Silo> {
  const url = urlOf(options?.device);
  if (url === undefined) return startObserved(options, (telemetry) => startWith(options, { telemetry }));
  const { startRemoteSilo } = await import('./service/client/remote-silo.js');
  return startObserved(options, (telemetry) => startRemoteSilo(url, options, telemetry));
}
