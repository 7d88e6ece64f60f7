import type { SiloOptions } from '../silo/client-types.js';
import type { CoreSetting } from '../silo/core.js';
import type { SiloView } from '../silo/view.js';
import type { ShardedSilo } from './client.js';

/** Starts a silo whose actors are split into shards. NATS's client is loaded only for a cluster. */
export async function startSharded(options: SiloOptions, setting: CoreSetting): Promise<ShardedSilo> {
  if (options.cluster === undefined) return (await import('./start-devices.js')).startOnDevices(options, setting);
  return (await import('./start-cluster.js')).startInCluster(options, setting);
}

export const shardedView = (silo: ShardedSilo): Partial<SiloView> => silo.view!();
