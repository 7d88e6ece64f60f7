import type { GpuActorsError } from '../base/errors.js';
import { suits, type DeviceTraits } from '../schema/wanted-device.js';
import { shardsOf } from '../sharding/links/network.js';
import type { Store } from '../storage/store.js';
import type { Logger } from '../telemetry/logger.js';
import type { Offer } from './members/offers.js';
import type { Nats } from './nats/connection.js';
import { JetStreamLog } from './nats/log.js';
import { LogStore } from './nats/log-store.js';
import { recordVersions } from './nats/registry.js';

const TRIES = 3;
const READ_LIMIT_MS = 60_000;

export interface RehearsalParts {
  readonly nats: Nats;
  readonly logger: Logger;
  readonly devices: readonly DeviceTraits[];
  readonly offers: readonly Offer[];
  /** For each type of actor, the version that needs no trial. */
  readonly versions: ReadonlyMap<string, number>;
  rehearse(shard: string, device: number, store: Store): Promise<void>;
}

/** For a silo that brings new versions, before it takes any shard. The present owners go on meanwhile. */
export async function rehearsePools(parts: RehearsalParts): Promise<void> {
  const { nats, devices, offers, versions } = parts;
  const deviceFor = ({ pool }: Offer): number =>
    devices.findIndex((traits) => offers.every((each) => each.pool.name !== pool.name || suits(traits, each.wanted)));
  const newer = offers.filter(
    (offer) => offer.kind === 'actor' && offer.version > (versions.get(offer.name) ?? 0) && deviceFor(offer) >= 0,
  );
  for (const offer of new Map(newer.map((each) => [each.pool.name, each])).values()) {
    for (const shard of shardsOf(offer.pool)) {
      const store = await copyOf(shard, parts);
      if (store) await parts.rehearse(shard, deviceFor(offer), store);
    }
  }
  if (newer.length > 0) await recordVersions(nats, newer);
}

/** A log that cannot be read is no reason to keep the other shards on the old version. */
async function copyOf(shard: string, { nats, logger }: RehearsalParts): Promise<Store | undefined> {
  for (let tries = 1; ; tries++) {
    try {
      return await LogStore.peek(new JetStreamLog(nats, shard, AbortSignal.timeout(READ_LIMIT_MS)));
    } catch (error) {
      // Its owner may have purged what was being read.
      if ((error as GpuActorsError).code === 'STATE_CONFLICT' && tries < TRIES) continue;
      logger.warn({ shard, err: error }, `The shard ${shard} could not be read, so its upgrade was not tried first.`);
      return undefined;
    }
  }
}
