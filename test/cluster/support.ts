import { connect, startSilo } from 'gpu-actors';
import { onTestFinished } from 'vitest';
import { GRAIN_LIMITS } from '../../src/sharding/grains/grain-shard.js';
import { newCluster } from './servers.js';

/** A cluster whose members all end with the test. */
export async function cluster(actors, { shards = 3, ...options } = {}) {
  const shared = await newCluster(options.cluster);
  const ending = (member) => (onTestFinished(() => member.stop({ timeoutMs: 0 })), member);
  return {
    options: shared,
    silo: async (own = {}) =>
      ending(
        await startSilo({ actors, device: 'cpu', shards, ...options, ...own, cluster: { ...shared, ...own.cluster } }),
      ),
    client: async (own = {}) => ending(await connect({ ...own, cluster: shared })),
  };
}

/** Ends a silo with no handover, as a crash would, but without the wait for its lease. */
export const crash = (silo) => silo.stop({ timeoutMs: 0 });

/** For the rest of the test, a shard that is handed over waits only this long for a method. */
export function shortenHandover(handoverMs) {
  const before = { ...GRAIN_LIMITS };
  GRAIN_LIMITS.handoverMs = handoverMs;
  onTestFinished(() => void Object.assign(GRAIN_LIMITS, before));
}

export const soon = { timeout: 60_000, interval: 20 };
