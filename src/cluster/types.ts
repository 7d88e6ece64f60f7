import type { NodeConnectionOptions } from '@nats-io/transport-node';
import type { DeviceTraits, WantedDevice } from '../schema/wanted-device.js';
import type { TelemetryOptions } from '../telemetry/options.js';

export interface ConnectOptions extends Pick<TelemetryOptions, 'logger' | 'openTelemetry'> {
  cluster: ClusterOptions;
}

export interface ClusterOptions {
  /** NATS servers with JetStream, of 2.10.23 or later, such as `nats://10.0.0.1:4222`. */
  servers: string[];
  /** Clusters of different names share nothing. The default is `default`. */
  name?: string;
  /** For the NATS client: `tls`, `user` and `pass`, `token`, `authenticator` and so on. */
  nats?: Omit<NodeConnectionOptions, 'servers'>;
  /** How many servers keep each shard's log. It is fixed by the first silo. The default is 3, or 1 on a lone server. */
  replicas?: number;
  /**
   * By default a silo starts only if every server has confirmed that it syncs to disk before it answers. `assumed` also
   * accepts servers that cannot be asked, and `off` those that do not sync, so that a power cut can lose answered calls.
   */
  sync?: 'confirmed' | 'assumed' | 'off';
  /** How long a silo may be silent before its shards go to others. The default is 5,000. */
  leaseMs?: number;
  /** How much each of this silo's devices should take, against the others'. The default is 1. */
  capacity?: number;
  /** Chooses where a shard goes. The oldest silo's is the one in use, so give all the same. */
  placement?: Placement;
}

/** Gives one of the candidates, of which there is at least one. It is asked about each shard in turn, twice a second. */
export type Placement = (shard: PlacedShard, candidates: readonly Candidate[]) => Candidate;

export interface PlacedShard {
  /** The types that it has a slice of. */
  readonly types: readonly string[];
  readonly wanted: WantedDevice;
  /** It is one of `count` shards of those types. */
  readonly index: number;
  readonly count: number;
}

/** A device that could host a shard. */
export interface Candidate {
  readonly silo: string;
  readonly device: DeviceTraits;
  readonly capacity: number;
  /** How busy its silo's event loop has lately been, from 0 to 1. */
  readonly load: number;
  /** How many of the other shards of these types it has been given. */
  readonly shards: number;
  /** The shard is there now. Moving it stops its calls for a moment. */
  readonly isCurrent: boolean;
  readonly isPreferred: boolean;
}
