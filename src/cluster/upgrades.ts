import type { GpuActorsError } from '../base/errors.js';
import { suits, type DeviceTraits } from '../schema/wanted-device.js';
import { shardsOf, timeoutSignal } from '../sharding/links/network.js';
import { DurableLog } from '../sharding/store/durable-log.js';
import { LogStore } from '../sharding/store/log-store.js';
import type { LogService } from '../sharding/store/raw-log.js';
import type { Store } from '../storage/store.js';
import type { Logger } from '../telemetry/logger.js';
import type { SupportedType } from './members/supported-types.js';
import { recordVersions } from './registry.js';

const TRIES = 3;
const READ_LIMIT_MS = 60_000;

interface UpgradeParts {
  readonly logs: LogService;
  readonly logger: Logger;
  readonly devices: readonly DeviceTraits[];
  readonly types: readonly SupportedType[];
  /** For each type of actor, the latest version that is known to work. */
  readonly versions: ReadonlyMap<string, number>;
  dryRun(shard: string, device: number, store: Store): Promise<void>;
}

/** Tries a silo's new versions on a copy of each shard, before it takes any. The present owners go on meanwhile. */
export async function dryRunUpgrades(parts: UpgradeParts): Promise<void> {
  const { logs, devices, types, versions } = parts;
  const deviceFor = ({ pool }: SupportedType): number =>
    devices.findIndex((traits) => types.every((each) => each.pool.name !== pool.name || suits(traits, each.wanted)));
  const newer = types.filter(
    (type) => type.kind === 'actor' && type.version > (versions.get(type.name) ?? 0) && deviceFor(type) >= 0,
  );
  for (const type of new Map(newer.map((each) => [each.pool.name, each])).values()) {
    for (const shard of shardsOf(type.pool)) {
      const store = await copyOf(shard, parts);
      if (store) await parts.dryRun(shard, deviceFor(type), store);
    }
  }
  if (newer.length > 0) await recordVersions(logs, newer);
}

/** A shard's store, to read only. It gives nothing for a log that cannot be read, so that the rest are still upgraded. */
async function copyOf(shard: string, { logs, logger }: UpgradeParts): Promise<Store | undefined> {
  for (let tries = 1; ; tries++) {
    try {
      return await LogStore.openReadOnly(new DurableLog(logs, shard, timeoutSignal(logs.clock, READ_LIMIT_MS)));
    } catch (error) {
      // Its owner may have purged what was being read.
      if ((error as GpuActorsError).code === 'STATE_CONFLICT' && tries < TRIES) continue;
      logger.warn({ shard, err: error }, `The shard ${shard} could not be read, so its upgrade was not tried first.`);
      return undefined;
    }
  }
}
