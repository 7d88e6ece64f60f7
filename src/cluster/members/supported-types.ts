import type { GrainType } from '../../grains/grain-type.js';
import type { WantedDevice } from '../../schema/wanted-device.js';
import type { ShardGroup, TypeKind } from '../../sharding/links/network.js';

/** A type that a silo can host, as its heartbeats describe it. The names of the fields are part of the protocol. */
export interface SupportedType {
  readonly kind: TypeKind;
  readonly name: string;
  /** Its shard group. */
  readonly pool: ShardGroup;
  readonly version: number;
  readonly wanted: WantedDevice;
  /** The signatures of its timers and all that can be asked of it, and of the messages whose handlers send. */
  readonly parts: readonly string[];
  readonly sending: readonly string[];
}

/** One whose shard group is not known yet. */
export type ListedType = Omit<SupportedType, 'pool'>;

export function describeGrain({ id, version, device, methods }: GrainType): ListedType {
  return { kind: 'grain', name: id, version, wanted: device, parts: [...methods.keys()], sending: [] };
}

/**
 * Whether a silo with `types` could take a shard group over from one with `others`, and lose nothing. Actors send to
 * those of other groups, so the versions of these count too.
 */
export function covers(types: readonly SupportedType[], others: readonly SupportedType[], group: string): boolean {
  const isOfActors = others.some((other) => other.pool.name === group && other.kind === 'actor');
  return others.every((other) => {
    const own = types.find(({ kind, name }) => kind === other.kind && name === other.name);
    if (other.pool.name !== group) return !own || !isOfActors || other.kind !== 'actor' || own.version >= other.version;
    if (!own || own.version !== other.version) return own !== undefined && own.version > other.version;
    const parts = new Set(own.parts);
    return other.parts.every((part) => parts.has(part));
  });
}
