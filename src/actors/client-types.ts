import type { CallOptions } from '../base/deadline.js';
import type { GpuActorsError } from '../base/errors.js';
import type { ClusterOptions } from '../cluster/types.js';
import type { Device, DeviceName, Placed } from '../device/device-types.js';
import type { Grain } from '../grains/grain.js';
import type {
  GrainCallOptions,
  GrainClass,
  GrainClient,
  GrainKey,
  GrainRef,
  GrainSiloOptions,
} from '../grains/types.js';
import type { Actor, Contract, Implementation, Returns } from '../schema/actor-types.js';
import type { ArrowTable } from '../schema/arrow-column.js';
import type { Column, Columns, Type, Value } from '../schema/types.js';
import type { Input, Output, Owned } from '../schema/value-types.js';
import type { TelemetryOptions, TelemetryUrls } from '../telemetry/options.js';
import type { Queries } from './query-types.js';

export interface SiloOptions extends GrainSiloOptions, TelemetryOptions {
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- Each has its own contract, which handlers both take and give.
  actors: readonly (Implementation<any> | GrainClass)[];
  device?: DeviceName;
  /** Several local devices, in place of `device`. The actors are split into shards, and the first is `silo.device`. */
  devices?: readonly DeviceName[];
  /** It is fixed once anything is stored. The default is 16 in a cluster, and otherwise one for each device. */
  shards?: number;
  /** With it, state lives in JetStream, and silos of the same cluster name share the actors. */
  cluster?: ClusterOptions;
  /** For a GPU service. The default is GPU_ACTORS_TOKEN, and a local device ignores it. */
  token?: string;
  /** Where `random` starts from. The default is 0. */
  seed?: number;
  /** A folder. With it, every answered call survives a crash. Without it, state lives in memory. */
  storage?: string;
  limits?: {
    /** How many rounds of sent messages may follow a batch's own. The default is 2²¹. */
    rounds?: number;
    /** How many messages a batch may send, over all its rounds. The default is 2²⁶. */
    sends?: number;
    /** How much of the device's memory actors may take. The default is all that it has. */
    deviceBytes?: number;
    /** How much host memory may hold the actors that do not fit there. The default is half of it. */
    hostBytes?: number;
  };
}

export interface Silo extends Client, TelemetryUrls {
  readonly device: Device;
  /** Fires once the silo is stopping, and takes no more calls. */
  readonly lifetime: AbortSignal;
  /** Set on a member of a cluster, whose actors and grains other processes use too. */
  readonly isClustered?: boolean;
  /** Gives a type new handlers, and keeps its state. Calls made before this run the old ones, and later calls the new. */
  replace<C extends Contract>(implementation: Implementation<C>, options?: CallOptions): Promise<void>;
}

export interface Client extends Queries, GrainClient, AsyncDisposable {
  /** A reference to one actor, which need not exist yet. */
  get<C extends Contract>(type: Actor<C>, key: Value<C['key']>, options?: ActorCallOptions): ActorRef<C>;
  /** A reference to one grain, which its first call activates. */
  get<G extends Grain>(type: GrainClass<G>, key: GrainKey, options?: GrainCallOptions): GrainRef<G>;
  /**
   * One message per row of `keys`. Rows with the same key run in row order. Columns are borrowed until the call settles,
   * or, if it ends as `OUTCOME_UNKNOWN`, until a later call has been answered or the silo has stopped.
   */
  many<C extends Contract>(type: Actor<C>, keys: Placed<C['key']>, options?: ActorCallOptions): BulkRef<C>;
  /** One message to every actor of the type, in ascending key order. */
  all<C extends Contract>(type: Actor<C>, options?: ActorCallOptions): AllRef<C>;
  /** Replaces whole tables. It is atomic, and ordered with calls. The columns are borrowed until it settles. */
  setTables<C extends Contract>(
    type: Actor<C>,
    tables: { [K in keyof C['tables']]?: Placed<C['tables'][K]> },
    options?: CallOptions,
  ): Promise<void>;
  /** Sets row `rows[i]` of a table to row `i` of `values`, and is otherwise as `setTables`. */
  patchTable<C extends Contract, K extends keyof C['tables']>(
    type: Actor<C>,
    name: K,
    rows: ArrayLike<number>,
    values: Placed<C['tables'][K]>,
    options?: CallOptions,
  ): Promise<void>;
  /**
   * The events of the calls made from now on, in order, until the signal fires or the silo stops. A consumer that falls
   * far behind holds up later calls. With a `consumer` name, a durable silo keeps the events instead, and gives them
   * from the last step that this name had not gone past. The name means nothing to another silo.
   */
  events<C extends Contract, E extends keyof C['events']>(
    type: Actor<C>,
    name: E,
    options?: { consumer?: string; signal?: AbortSignal },
  ): AsyncIterable<{ keys: Owned<Column<C['key']>>; values: Owned<Columns<C['events'][E]>> }>;
  /** The sent messages that failed, starting with those that no one has read yet, until the silo stops. */
  deadLetters(): AsyncIterable<DeadLetter>;
  /** A column in the memory that the device reads fastest (pinned, or WebAssembly's), so that bulk calls copy nothing. */
  column<T extends Type>(type: T, length: number): Column<T> & Disposable;
  /** Finishes the calls already made, then releases everything. */
  stop(options?: { timeoutMs?: number }): Promise<void>;
}

export interface ActorCallOptions extends CallOptions {
  /** A later call with the same key is not run, and gets this one's answer. Give each call a key of its own. */
  idempotencyKey?: string;
}

/** Row `i` of `values` answers row `i` of the call. A failed row holds zero and is listed in `errors`. */
export interface Replies<R, Values = Column<R>> {
  /** A new column, or the one given as `into`. */
  values: Values;
  errors: { index: number; error: GpuActorsError }[];
  /** How many of the messages that the call caused became dead letters. */
  failedSends: number;
}

export interface DeadLetter {
  actor: string;
  key: unknown;
  message: string;
  error: GpuActorsError;
}

export type AllRef<C extends Contract> = {
  [N in keyof C['messages']]: (
    ...args: SingleArgs<C['messages'][N]>
  ) => Promise<
    Replies<Returns<C['messages'][N]>, Owned<Column<Returns<C['messages'][N]>>>> & { keys: Owned<Column<C['key']>> }
  >;
};

export type ActorRef<C extends Contract> = {
  [N in keyof C['messages']]: (...args: SingleArgs<C['messages'][N]>) => Promise<Reply<Returns<C['messages'][N]>>>;
};

export type BulkRef<C extends Contract> = {
  [N in keyof C['messages']]: <
    Into extends Placed<Returns<C['messages'][N]>> | Owned<Column<Returns<C['messages'][N]>>> = Owned<
      Column<Returns<C['messages'][N]>>
    >,
  >(
    ...args: [...BulkArgs<C['messages'][N]>, output?: { into: Into }]
  ) => Promise<Replies<Returns<C['messages'][N]>, NoInfer<Into>>>;
};

type Reply<R> = Output<Value<R>, Column<R>>;

type SingleArgs<M> = M extends { args: infer A } ? [args: { [K in keyof A]: Input<Value<A[K]>> }] : [];

/** Each argument is a column, or one value for every row. For an array, its length tells which. */
type BulkArgs<M> = M extends { args: infer A }
  ? [args: { [K in keyof A]: Placed<A[K]> | Input<Value<A[K]>> } | ArrowTable]
  : [args?: undefined];
