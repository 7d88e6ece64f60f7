import type { SiloOptions } from '../actors/client-types.js';
import type { CoreSetting } from '../actors/core.js';
import type { ShardedSilo } from './sharded-client.js';
import type { SiloView } from './view.js';

/** Starts a silo whose actors are split into shards. NATS's client is loaded only for a cluster. */
export async function startSharded(options: SiloOptions, setting: CoreSetting): Promise<ShardedSilo> {
  if (options.cluster === undefined) return (await import('./start-devices.js')).startOnDevices(options, setting);
  return (await import('./start-cluster.js')).startInCluster(options, setting);
}

export const shardedView = (silo: ShardedSilo): Partial<SiloView> => silo.view!();
