// `Grain` and the public types around it. They share a file because they refer to each other: a grain's context has a
// silo, and a silo gives references to grains.

import type { ActorCallOptions, ActorClient, ActorRef } from '../actors/types.js';
import { shareClass, shared } from '../base/copies.js';
import type { CallOptions } from '../base/deadline.js';
import type { Device } from '../device/device-types.js';
import type { Actor, Contract, Implementation } from '../schema/actor-types.js';
import type { Value } from '../schema/types.js';
import type { WantedDevice } from '../schema/wanted-device.js';
import type { TelemetryUrls } from '../telemetry/options.js';
import type { EventBatch, Stream, StreamSource } from './streams/types.js';

/** The context for the grain that is being made, which may extend another copy's `Grain`. */
const next = shared<{ context: GrainContext | undefined }>('next grain', { context: undefined });

/**
 * A virtual actor that runs on the host, one call at a time. Its `async` methods are what callers see.
 *
 * @example
 * class Counter extends Grain<{ count: number }> {
 *   static readonly id = 'Counter';
 *   protected state = { count: 0 };
 *
 *   async add(amount: number): Promise<number> {
 *     this.state.count += amount;
 *     await this.context.save();
 *     return this.state.count;
 *   }
 * }
 */
export abstract class Grain<S = unknown> {
  declare protected readonly context: GrainContext;
  /** The field's initial value, until a saved one exists. */
  declare protected state: S;

  constructor() {
    // Taken here so that a subclass's constructor and fields can use it.
    (this as unknown as GrainInstance).context = next.context;
    next.context = undefined;
  }

  /** Runs once the state is loaded, before the first call. If it throws, the calls that are waiting fail. */
  protected onActivate?(): Promise<void>;
  /** Runs after the last call. It does not run if the process dies. */
  protected onDeactivate?(): Promise<void>;
  protected onReminder?(name: string): Promise<void>;
}
shareClass('Grain', Grain);

/** A grain with its protected members, as its host uses it. */
export interface GrainInstance {
  context: GrainContext | undefined;
  state: unknown;
  onActivate?(): Promise<void>;
  onDeactivate?(): Promise<void>;
  onReminder?(name: string): Promise<void>;
}

/** Runs `construct`, and gives `context` to the first grain that it makes. */
export function constructWith<T>(context: GrainContext, construct: () => T): T {
  next.context = context;
  try {
    return construct();
  } finally {
    next.context = undefined;
  }
}

/** A number stands for its text, so `7` and `'7'` are one grain. */
export type GrainKey = string | number;

export interface GrainClass<G = Grain> {
  new (...dependencies: never[]): G;
  /** The name that its state is saved under. */
  readonly id: string;
}

/** A grain's `async` methods. It can be an argument, a result or a part of saved state. */
export type GrainRef<G> = { [K in keyof G as G[K] extends (...args: never[]) => Promise<unknown> ? K : never]: G[K] };

/** What a class may set in `static readonly options`. */
export interface GrainOptions {
  /** Lets all its calls interleave wherever they await. */
  readonly reentrant?: boolean;
  /** Methods that change nothing, and so interleave with each other. */
  readonly readonly?: readonly string[];
  /**
   * Methods whose arguments and results pass their arrays and data types with no copy. A caller leaves its own alone
   * until the call settles, the method neither changes nor keeps them, and none holds a grain reference.
   */
  readonly borrows?: readonly string[];
  /** Gives each key a pool of this many instances, which save nothing. `true` is one for each core. */
  readonly statelessWorker?: boolean | number;
  /** What a device must be, or should be, to host the class. */
  readonly device?: WantedDevice;
  /** Raise it when the state's shape changes. The default is 1. */
  readonly version?: number;
  /** Changes an older version's state in place, or gives the new one. New fields already have their initial values. */
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- No type describes an older version's state.
  readonly upgrade?: (state: any, fromVersion: number) => unknown;
  /** Overrides the silo's `grains.idleMs`. With `Infinity`, memory pressure does not deactivate it either. */
  readonly idleMs?: number;
  /** How many calls may wait for one grain. The default is 100,000. */
  readonly mailbox?: number;
}

/** Values such as a user or a trace ID, which go with a call and with the calls that it makes. */
export type RequestContext = Readonly<Record<string, unknown>>;

export interface GrainCallOptions extends Pick<CallOptions, 'signal' | 'timeoutMs'> {
  /** Laid over the request context of the calling grain, if there is one. */
  request?: RequestContext;
  /** Says that the calling grain does not wait for the call, which is then in none of its cycles or transactions. */
  detached?: boolean;
}

export interface Schedule {
  /** The time to the first tick. The default is `periodMs`. */
  delayMs?: number;
  /** Without it there is one tick. */
  periodMs?: number;
}

export interface GrainContext {
  readonly key: string;
  /** The silo. Calls made through it carry this call's request context and transaction. */
  readonly silo: Silo;
  /** Names the saved state, and changes with each save. There is none while nothing is saved. */
  readonly etag: string | undefined;
  /** The time by which timers and reminders are due: epoch milliseconds, or the time of a manual clock. */
  readonly now: number;
  readonly request: RequestContext;
  /** Fires when this call's caller stops waiting for it. Outside a call it is `lifetime`. */
  readonly signal: AbortSignal;
  /** When this call's caller stops waiting for it, in epoch milliseconds. */
  readonly deadlineMs: number;
  /** Fires when this activation begins to end, or its silo to stop. */
  readonly lifetime: AbortSignal;
  /** Saves `state` as it is now. In a transaction, it leaves that to the commit. */
  save(): Promise<void>;
  /** Deletes the saved state, and deactivates the grain once its running calls end. */
  clear(): Promise<void>;
  /** Deactivates the grain once its running calls end. */
  deactivate(): void;
  /** Runs `action` as a call to this grain, until the timer is disposed of or the grain deactivates. */
  setTimer(action: () => unknown, schedule: Schedule): Disposable;
  /** Has `onReminder(name)` called on a schedule that outlives the activation and, with `storage`, the process. */
  setReminder(name: string, schedule: Schedule): Promise<void>;
  cancelReminder(name: string): Promise<void>;
  /** `dueMs` is the time of the next tick, as `now` counts it. */
  reminders(): Promise<{ name: string; dueMs: number; periodMs: number | undefined }[]>;
  /** Has a method called with each array of a stream's items from now on, whether or not the grain is active. */
  subscribe(stream: StreamSource<unknown>, method: string): Promise<void>;
  unsubscribe(stream: StreamSource<unknown>): Promise<void>;
}

export interface GrainCall {
  /** The class's `id`. */
  readonly grain: string;
  readonly key: string;
  readonly method: string;
  args: unknown[];
  request: RequestContext;
}

/** Wraps each call to a grain's method. What it gives or throws is the call's outcome. */
export type CallFilter = (call: GrainCall, next: () => Promise<unknown>) => Promise<unknown>;

export interface GrainSiloOptions {
  grains?: {
    /** Makes a grain whose constructor takes arguments. If it gives nothing, the class is called with none. */
    create?: (type: GrainClass, key: string) => Grain | undefined;
    /** The first is the outermost. */
    filters?: readonly CallFilter[];
    /** Gets the errors that have no caller, such as a timer's. The default logs them, or emits a process warning. */
    onError?: (error: unknown, source: { grain: string; key: string; method: string }) => void;
    /** How long a grain stays active with no calls. The default is 15 minutes. */
    idleMs?: number;
    /** Past this many, the grains that were called longest ago deactivate. The default is 1,000,000. */
    maxActivations?: number;
    /** The same happens past this much JavaScript heap. The default is 70% of Node's `--max-old-space-size`. */
    maxHeapBytes?: number;
  };
}

export interface Transaction {
  /** A reference whose calls, and the calls that those make, belong to this transaction. */
  get<G extends Grain>(type: GrainClass<G>, key: GrainKey, options?: GrainCallOptions): GrainRef<G>;
}

export interface GrainClient {
  /** A stream, which needs no creating. */
  stream<T = unknown>(name: string): Stream<T>;
  /** An actor type's events of one name. Each item is a batch of them, as `events` gives. */
  stream<C extends Contract, E extends keyof C['events']>(type: Actor<C>, event: E): StreamSource<EventBatch<C, E>>;
  /**
   * Saves the state of all the grains that `work` calls, or of none, as if nothing else ran meanwhile. After a conflict,
   * `work` runs again.
   */
  transaction<R>(
    work: (transaction: Transaction) => Promise<R>,
    options?: Omit<GrainCallOptions, 'detached'>,
  ): Promise<R>;
}

export interface Client extends ActorClient, GrainClient {
  /** A reference to one actor, which need not exist yet. */
  get<C extends Contract>(type: Actor<C>, key: Value<C['key']>, options?: ActorCallOptions): ActorRef<C>;
  /** A reference to one grain, which its first call activates. */
  get<G extends Grain>(type: GrainClass<G>, key: GrainKey, options?: GrainCallOptions): GrainRef<G>;
}

export interface Silo extends Client, TelemetryUrls {
  readonly device: Device;
  /** Fires once the silo is stopping, and takes no more calls. */
  readonly lifetime: AbortSignal;
  /** Set on a member of a cluster, whose actors and grains other processes use too. */
  readonly isClustered?: boolean;
  /** Gives a type new handlers, and keeps its state. Calls made before this run the old ones, and later calls the new. */
  replace<C extends Contract>(implementation: Implementation<C>, options?: CallOptions): Promise<void>;
  /** Copies its `storage`, with all the calls made before this, to a new or empty folder. It has no default deadline. */
  backup(folder: string, options?: CallOptions): Promise<void>;
}

/** An entry in a silo's list of `actors`. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any -- Each has its own contract, which handlers both take and give.
export type Hosted = Implementation<any> | GrainClass;
