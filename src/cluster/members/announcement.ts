// What members broadcast. The names of the fields are part of the protocol.

import type { PlainError } from '../../base/plain-error.js';
import type { DeviceTraits } from '../../schema/wanted-device.js';
import type { SupportedType } from './supported-types.js';

/** What every member says at each heartbeat. */
export interface Heartbeat {
  readonly member: string;
  /** It counts as dead once it has been silent for this long. */
  readonly leaseMs: number;
  /** Its transactions with lower numbers are over. */
  readonly oldestTransaction: number;
  /** Set in the last heartbeat of a member that has stopped. */
  readonly isGone?: boolean;
}

/** A shard that a silo has, or is opening. */
export interface HeldShard {
  /** The position of one of the silo's devices. */
  readonly device: number;
  /** The sequence of its claim in the shard's log, or 0 until the shard is open. */
  readonly epoch: number;
}

export interface Place {
  readonly silo: string;
  readonly device: number;
  /** The shard's present owner has outdated code, and may not wait for a good moment. */
  readonly isUrgent: boolean;
}

/** Where the shards should be. */
export interface Layout {
  /** The silos that it was made for. */
  readonly silos: readonly string[];
  readonly places: Record<string, Place>;
  /** Why each of the other shards has no place. */
  readonly problems: Record<string, PlainError>;
}

/** A silo's heartbeat. It is only a hint: the logs say who owns what. */
export interface Announcement extends Heartbeat {
  /** It rises whenever anything but the load has changed. */
  readonly revision: number;
  readonly host: string;
  readonly startedMs: number;
  readonly isLeaving: boolean;
  /** It is leaving, and has grains that may yet call others. */
  readonly isWindingDown: boolean;
  /** Set if its clock is manual. */
  readonly isManual?: boolean;
  readonly capacity: number;
  readonly load: number;
  readonly devices: readonly (DeviceTraits & { readonly isLost: boolean })[];
  /** The types that it can host. */
  readonly offers: readonly SupportedType[];
  /** The shards that it has, by name. */
  readonly holdings: Record<string, HeldShard>;
  /** The shards that it tried to open, and could not. */
  readonly failures: Record<string, PlainError>;
  /** Only from the leader: a silo that takes itself for the oldest. */
  readonly layout?: Layout;
}
