import type { Store } from '../../storage/store.js';

/** What a type asks of the device that hosts it. */
export interface Placement {
  readonly kind?: 'gpu' | 'cpu';
  readonly backend?: string;
  readonly memoryBytes?: number;
  /** A kind or a back end to use where some silo has one. */
  readonly prefer?: string;
}

/** What a fabric knows of an actor type or a grain class. */
export interface TypeCard {
  readonly family: 'actors' | 'grains';
  readonly name: string;
  readonly version: number;
  /** A hash of an actor's contract. Two silos may not differ in it at one version. */
  readonly contract?: string;
  /** Only a silo that hosts the type knows it. */
  readonly placement?: Placement;
}

/** Types of one family that require the same of a device share their shards. A type stays in its first group. */
export interface Group {
  readonly name: string;
  readonly shards: number;
}

export interface ShardId {
  readonly group: Group;
  readonly index: number;
}

/** Carries requests to shards, wherever they are: in this process, or across a cluster. */
export interface Fabric {
  /** No other caller has it, before or after. */
  readonly id: string;
  /** Rejects if no silo can host the type. With no name, it gives the family's group that needs no device. */
  locate(type: TypeCard | Pick<TypeCard, 'family'>, signal: AbortSignal): Promise<Group>;
  /**
   * Asks the shard's owner, and asks again through failures and moves until the signal fires. So a request may run
   * several times and in any order, and its handler must see to both. Bodies and replies are plain data, bigints and
   * typed arrays of any size, and are borrowed. A `GpuActorsError` from the handler is final, and keeps its code. If
   * the owner has an older version of `type` and another silo has this one, the shard moves there first.
   */
  request(shard: ShardId, body: unknown, options: { signal: AbortSignal; type?: TypeCard }): Promise<unknown>;
  /** Hands its shards over, then ends all requests. */
  close(): Promise<void>;
}

/** One owner's hold on one shard. */
export interface Tenure {
  readonly shard: ShardId;
  /** The names of the group's types that this silo hosts. */
  readonly types: readonly string[];
  /** The position of its device in the silo's list. */
  readonly device: number;
  /** The shard's own. Once another silo owns the shard, every commit fails. A silo that stores nothing has none. */
  readonly store: Store | undefined;
  /** Settles once this silo is known to have owned the shard at some time after the call, so a read is not stale. */
  confirm(): Promise<void>;
  /** Fires when the shard is found to be another's. What it answers from then on is dropped. */
  readonly lost: AbortSignal;
}

export interface Shard {
  /** `signal` fires when the caller has stopped waiting. */
  handle(body: unknown, signal: AbortSignal): Promise<unknown>;
  /** Ends or commits what is running, and frees everything. It waits for no other shard. */
  stop(): Promise<void>;
}

/** What a silo offers to a fabric. */
export interface Landlord {
  readonly types: readonly TypeCard[];
  readonly devices: readonly { readonly kind: 'gpu' | 'cpu'; readonly backend: string; readonly memoryBytes: number }[];
  /** Recovers a shard from its store. It may be called before the fabric has been handed to its opener. */
  open(tenure: Tenure, fabric: Fabric): Promise<Shard>;
}
