// Picks the layer that serves a call. The GPU service's client and the code of shards are loaded only once they are needed.

import type { Client, Silo, SiloOptions } from '../actors/client-types.js';
import type { ConnectOptions } from '../cluster/types.js';
import type { Device, DeviceName, OpenOptions } from '../device/device-types.js';
import { openDevice as openLocalDevice } from '../device/open.js';
import { startObserved } from './observed.js';
import { startWith } from './start.js';

function urlOf(asked: unknown): string | undefined {
  const name = asked ?? process.env.GPU_ACTORS_DEVICE;
  return typeof name === 'string' && /^https?:\/\//i.test(name) ? name : undefined;
}

/** Opens a device for kernels and device arrays. One that is asked for by name or URL and is missing is an error. */
export async function openDevice(name?: DeviceName, options?: OpenOptions): Promise<Device> {
  const url = urlOf(name);
  if (url === undefined) return openLocalDevice(name, options);
  return (await import('../service/client/remote-device.js')).openRemoteDevice(url, options);
}

/**
 * Compiles the actors' handlers for a device, and hosts them there. What the handlers capture is read now.
 *
 * @example
 * await using silo = await startSilo({ actors: [counters] });
 * const total = await silo.get(Counter, 7).add({ amount: 1 });
 */
export async function startSilo(options: SiloOptions): Promise<Silo> {
  if ((options?.cluster ?? options?.devices ?? options?.shards) !== undefined) {
    const { startSharded, shardedView } = await import('./start-sharded.js');
    return startObserved(options, (telemetry) => startSharded(options, { telemetry }), shardedView);
  }
  const url = urlOf(options?.device);
  if (url === undefined) return startObserved(options, (telemetry) => startWith(options, { telemetry }));
  const { startRemoteSilo } = await import('../service/client/remote-silo.js');
  return startObserved(options, (telemetry) => startRemoteSilo(url, options, telemetry));
}

/** A caller of a cluster that hosts nothing. It waits until some silo of the cluster answers. */
export async function connect(options: ConnectOptions): Promise<Client> {
  return (await import('./start-cluster.js')).connectToCluster(options);
}
