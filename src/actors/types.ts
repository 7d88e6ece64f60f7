import type { CallOptions } from '../base/deadline.js';
import type { GpuActorsError } from '../base/errors.js';
import type { Placed } from '../device/device-types.js';
import type { DeadLetter } from '../engine/dead-letters.js';
import type { Actor, Contract, Returns } from '../schema/actor-types.js';
import type { ArrowTable } from '../schema/arrow-column.js';
import type { Column, Columns, Type, Value, Values } from '../schema/types.js';
import type { Input, Omissible, Output, Owned } from '../schema/value-types.js';
import type { Queries } from './query-types.js';

/** The part of a client that is about actors. */
export interface ActorClient extends Queries, AsyncDisposable {
  /** A reference to one actor, which need not exist yet. */
  get<C extends Contract>(type: Actor<C>, key: Value<C['key']>, options?: ActorCallOptions): ActorRef<C>;
  /**
   * One-way calls to one actor, which make no promise and are ordered with all other calls. Bad input and a full queue
   * throw at once, and a turn that fails is a dead letter.
   *
   * @example
   * for (const { id, value } of readings) silo.send(Sensor, id).observe({ value });
   * await silo.flush();
   */
  send<C extends Contract>(type: Actor<C>, key: Value<C['key']>): SendRef<C>;
  /** Settles once all that was sent before it has run, with how many of the sends since the last flush failed. */
  flush(options?: CallOptions): Promise<{ failed: number }>;
  /**
   * One message per row of `keys`. Rows with the same key run in row order. Columns are borrowed until the call settles,
   * or, if it ends as `OUTCOME_UNKNOWN`, until a later call has been answered or the silo has stopped.
   */
  many<C extends Contract>(type: Actor<C>, keys: Rows<C['key']>, options?: ActorCallOptions): BulkRef<C>;
  /** One message to every actor of the type, in ascending key order. */
  all<C extends Contract>(type: Actor<C>, options?: ActorCallOptions): AllRef<C>;
  /** An actor's state, or `undefined` if it does not exist. It is ordered with calls, runs no handler and creates nothing. */
  peek<C extends Contract>(
    type: Actor<C>,
    key: Value<C['key']>,
    options?: CallOptions,
  ): Promise<NoInfer<Output<Values<C['state']>, Columns<C['state']>>> | undefined>;
  /**
   * Creates or overwrites actors, with no handler. Fields that are left out are zero or empty, timers are cleared, and
   * `ttlMs` counts from now. The columns are as those of `many`.
   *
   * @example
   * await other.load(Account, await silo.scan(Account));
   */
  load<C extends Contract>(
    type: Actor<C>,
    actors: NoInfer<{
      keys: Rows<C['key']>;
      state: { [K in keyof C['state']]?: Rows<C['state'][K]> | Input<Value<C['state'][K]>> } | ArrowTable;
    }>,
    options?: ActorCallOptions,
  ): Promise<void>;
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
  /**
   * The sent messages and timers that failed, starting with those that no one has read yet, until the signal fires or the
   * silo stops. With a `consumer` name, a durable silo gives them from the last that this name had not gone past.
   */
  deadLetters(options?: { consumer?: string; signal?: AbortSignal }): AsyncIterable<DeadLetter>;
  /**
   * Moves a manual clock on to a time, in order with calls, and settles once all that fell due has run. An earlier time
   * does nothing.
   */
  advance(toMs: number, options?: CallOptions): Promise<void>;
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

export type SendRef<C extends Contract> = {
  [N in keyof C['messages']]: (...args: SingleArgs<C['messages'][N]>) => void;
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

type SingleArgs<M> = M extends { args: infer A } ? [args: Omissible<{ [K in keyof A]: Input<Value<A[K]>> }>] : [];

/** A value for each row: a column, or a plain array, also for any of a struct's fields. */
export type Rows<T> = Placed<T> | readonly Input<Value<T>>[] | PlainParts<T>;

type PlainParts<T> = T extends { kind: 'struct'; fields: infer F }
  ? { [K in keyof F]: Column<F[K]> | readonly Input<Value<F[K]>>[] | PlainParts<F[K]> }
  : T extends { kind: 'array'; of: infer E }
    ? readonly Input<Value<E>>[] | PlainParts<E>
    : never;

/** Each argument has a value for each row, or one for all: for an array, its length tells which. Or each row has an object. */
type BulkArgs<M> = M extends { args: infer A }
  ? [
      args:
        | Omissible<{ [K in keyof A]: Rows<A[K]> | Input<Value<A[K]>> }>
        | readonly Omissible<{ [K in keyof A]: Input<Value<A[K]>> }>[]
        | ArrowTable,
    ]
  : [args?: undefined];
