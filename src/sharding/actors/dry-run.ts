// Shards are upgraded one at a time, and cannot go back. So the upgrade is first tried on all of them, storing nothing.

import { startCore, stopCore } from '../../actors/direct/core.js';
import { readValue } from '../../storage/cbor.js';
import type { Store } from '../../storage/store.js';
import { NO_TELEMETRY } from '../../telemetry/telemetry.js';
import { coreSettingOf, type ActorShardParts } from './actor-shard.js';
import { ShardRouter } from './router.js';

/** Runs a shard's upgrade without committing it, so that a bad deploy fails before it takes the shard. */
export async function dryRunUpgrade(parts: Omit<ActorShardParts, 'network'> & { store: Store }): Promise<void> {
  const { name, backend, program, store, groupOf } = parts;
  const isOutdated = async ({ actor }: (typeof program.behaviours)[number]): Promise<boolean> =>
    ((await readValue<{ version: number }>(store, ['actors', 'type', actor.name]))?.version ?? Infinity) <
    actor.version;
  if (!(await Promise.all(program.behaviours.map(isOutdated))).includes(true)) return;
  const unchanging: Store = {
    scratchPath: store.scratchPath,
    get: (key) => store.get(key),
    range: (prefix, options) => store.range(prefix, options),
    commit: async () => {},
    close: async () => {},
  };
  const setting = { ...coreSettingOf(parts), store: unchanging, telemetry: NO_TELEMETRY };
  await stopCore(await startCore(backend, program, { ...setting, router: new ShardRouter(name, groupOf) }));
}
