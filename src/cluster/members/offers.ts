import type { WantedDevice } from '../../schema/wanted-device.js';
import { STREAMS, type ShardGroup, type TypeKind } from '../../sharding/links/network.js';

/** A type that a silo can host, as it tells the others. */
export interface Offer {
  readonly kind: TypeKind;
  readonly name: string;
  readonly pool: ShardGroup;
  readonly version: number;
  readonly wanted: WantedDevice;
  /** The signatures of all that can be asked of it, and of the messages among those whose handlers send. */
  readonly parts: readonly string[];
  readonly sending: readonly string[];
}

const MAX_STREAM_SHARDS = 4;

/** Named streams, which every silo can host. */
export const streamPool = (shards: number): ShardGroup => ({
  name: 'streams',
  size: Math.min(shards, MAX_STREAM_SHARDS),
});

export const streamOffer = (shards: number): Offer => ({
  kind: 'grain',
  name: STREAMS,
  pool: streamPool(shards),
  version: 1,
  wanted: {},
  parts: [],
  sending: [],
});

/**
 * Whether a silo with `offers` could take a pool over from one with `others`, and lose nothing. Actors send to
 * those of other pools, so the versions of these count too.
 */
export function covers(offers: readonly Offer[], others: readonly Offer[], pool: string): boolean {
  const isOfActors = others.some((other) => other.pool.name === pool && other.kind === 'actor');
  return others.every((other) => {
    const own = offers.find(({ kind, name }) => kind === other.kind && name === other.name);
    if (other.pool.name !== pool) return !own || !isOfActors || other.kind !== 'actor' || own.version >= other.version;
    if (!own || own.version !== other.version) return own !== undefined && own.version > other.version;
    const parts = new Set(own.parts);
    return other.parts.every((part) => parts.has(part));
  });
}
