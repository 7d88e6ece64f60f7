// Picks the layer that serves a call. The GPU service's client and the code of shards are loaded only once they are needed.

import { importWithRequire } from '../base/installation.js';
import type { ConnectOptions } from '../cluster/types.js';
import type { Device, DeviceName, OpenOptions } from '../device/device-types.js';
import { openDevice as openLocalDevice } from '../device/open.js';
import type { Client, Silo } from '../grains/types.js';
import type { Telemetry } from '../telemetry/telemetry.js';
import type { ShardedSilo } from './sharded-silo.js';
import { startWith } from './start-direct.js';
import type { SiloOptions } from './types.js';

function urlOf(asked: unknown): string | undefined {
  const name = asked ?? process.env.GPU_ACTORS_DEVICE;
  return typeof name === 'string' && /^https?:\/\//i.test(name) ? name : undefined;
}

/** Opens a device for kernels and device arrays. One that is asked for by name or URL and is missing is an error. */
export async function openDevice(name?: DeviceName, options?: OpenOptions): Promise<Device> {
  const url = urlOf(name);
  if (url === undefined) return openLocalDevice(name, options);
  return (await importWithRequire(() => import('../service/client/remote-device.js'))).openRemoteDevice(url, options);
}

/** Starts the kind of silo that the options ask for. A sharded one has a `view` of its own for the dashboard. */
export async function startAnySilo(
  options: SiloOptions,
  telemetry: Telemetry,
  started?: Promise<void>,
): Promise<Silo & Partial<Pick<ShardedSilo, 'view'>>> {
  const setting = { telemetry, timers: { started } };
  if (options?.cluster !== undefined)
    return (await importWithRequire(() => import('./start-cluster.js'))).startInCluster(options, setting);
  if ((options?.devices ?? options?.shards) !== undefined)
    return (await import('./start-devices.js')).startOnDevices(options, setting);
  const url = urlOf(options?.device);
  if (url === undefined) return startWith(options, setting);
  return (await importWithRequire(() => import('./start-remote.js'))).startRemote(url, options, telemetry);
}

/** A caller of a cluster that hosts nothing. It waits until some silo of the cluster answers. */
export async function connect(options: ConnectOptions): Promise<Client> {
  return (await importWithRequire(() => import('./start-cluster.js'))).connectToCluster(options);
}
