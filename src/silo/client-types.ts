import type { Device, DeviceName, Placed } from '../device/device-types.js';
import type { Actor, Contract, Implementation, Returns } from '../schema/actor-types.js';
import type { GpuActorsError } from '../schema/errors.js';
import type { Column, Type, Value } from '../schema/types.js';
import type { Input, Output, Owned } from '../schema/value-types.js';

export interface SiloOptions {
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- Each has its own contract, which handlers both take and give.
  actors: readonly Implementation<any>[];
  device?: DeviceName;
  /** Where `random` starts from. The default is 0. */
  seed?: number;
}

export interface Silo extends Client {
  readonly device: Device;
}

export interface Client extends AsyncDisposable {
  /** A reference to one actor, which need not exist yet. */
  get<C extends Contract>(type: Actor<C>, key: Value<C['key']>, options?: CallOptions): ActorRef<C>;
  /**
   * One message per row of `keys`. Rows with the same key run in row order. Columns are borrowed until the call settles,
   * or, if it ends as `OUTCOME_UNKNOWN`, until a later call has been answered or the silo has stopped.
   */
  many<C extends Contract>(type: Actor<C>, keys: Placed<C['key']>, options?: CallOptions): BulkRef<C>;
  /** A column in the memory that the device reads fastest (pinned, or WebAssembly's), so that bulk calls copy nothing. */
  column<T extends Type>(type: T, length: number): Column<T> & Disposable;
  /** Finishes the calls already made, then releases everything. */
  stop(options?: { timeoutMs?: number }): Promise<void>;
}

export interface CallOptions {
  signal?: AbortSignal;
  timeoutMs?: number;
}

/** Row `i` of `values` answers row `i` of the call. A failed row holds zero and is listed in `errors`. */
export interface Replies<R, Values = Column<R>> {
  /** A new column, or the one given as `into`. */
  values: Values;
  errors: { index: number; error: GpuActorsError }[];
  failedSends: number;
}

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
  ? [args: { [K in keyof A]: Placed<A[K]> | Input<Value<A[K]>> }]
  : [args?: undefined];
