import type {
  Actor,
  Column,
  Contract,
  DeviceArray,
  GpuActorsError,
  Input,
  Output,
  Owned,
  Placed,
  Value,
} from '../../index.js';
import type {
  ColumnsOf,
  Entry,
  InputOf,
  OnDeviceOf,
  OptionsParameter,
  OutputOf,
  WithConstants,
} from '../../kernels/catalog/entry-types.js';

/** A Node stream is an async iterable. */
export type Source<T> = Iterable<T> | AsyncIterable<T>;

export interface PipelineRunOptions {
  /** Ends the run with `ABORTED`, and stops the kernels and calls that are under way. */
  signal?: AbortSignal;
}

export interface StageOptions {
  /** The stage's name in metrics. The default is its kernel's or its message's name, or else its kind. */
  name?: string;
}

export interface StageContext {
  /** Fires when the run ends, for whatever reason. */
  readonly signal: AbortSignal;
}

/** Totals over all the runs of a pipeline. */
export interface StageMetrics {
  name: string;
  kind: 'kernel' | 'message' | 'transform' | 'filter' | 'tap' | 'batch' | 'flat' | 'parallel';
  received: number;
  emitted: number;
  failed: number;
  /** The time in its own work, without waits for its neighbours. Work done in parallel adds up. */
  busyMs: number;
}

/**
 * Stages that turn each `In` into an `Out`, in order. Adding one gives a new pipeline. `Missing` is `undefined` once an
 * input may give nothing.
 */
export interface Pipeline<In, Out, Missing = never> {
  transform<R>(fn: (item: Out, context: StageContext) => R, options?: StageOptions): Pipeline<In, Awaited<R>, Missing>;
  filter<S extends Out>(test: (item: Out) => item is S, options?: StageOptions): Pipeline<In, S, undefined>;
  filter(test: (item: Out, context: StageContext) => unknown, options?: StageOptions): Pipeline<In, Out, undefined>;
  /** Awaits `fn`, and passes the item on. */
  tap(fn: (item: Out, context: StageContext) => unknown, options?: StageOptions): Pipeline<In, Out, Missing>;
  /** Gathers items into arrays. One that is not full goes on `waitMs` after its first item, or when the input ends. */
  batch(size: number, options?: StageOptions & { waitMs?: number }): Pipeline<In, Out[], Missing>;
  /** Passes on the elements of each item, one by one. */
  flat<E>(this: { readonly output?: Iterable<E> }, options?: StageOptions): Pipeline<In, E, undefined>;
  /** Runs the stages that `build` adds on up to `concurrency` items at once, and keeps their order. */
  parallel<R, M>(
    concurrency: number,
    build: (stages: Pipeline<Out, Out>) => Pipeline<Out, R, M>,
    options?: StageOptions,
  ): Pipeline<In, R, Missing | M>;

  /** Runs a catalog kernel on each item: an object of columns or, for an elementwise kernel, an array of rows. */
  kernel<E extends Entry, const From extends Renaming<Out> = NoRenaming, const Keep extends FieldOf<Out> = never>(
    entry: E & NoInfer<Fits<Out, From, IsRows<Out> extends true ? InputOf<E> : ColumnsOf<E>>>,
    ...options: OptionsParameter<DeviceStageOptions<From, Keep> & WithConstants<E>>
  ): Pipeline<In, Made<Out, Keep, OutputOf<E>, HostColumns<OnDeviceOf<E>>>, Missing>;

  /** Sends a message for each row of each item, to the actor that its field `key` names. The answers are `reply`. */
  message<
    C extends Contract,
    N extends keyof C['messages'] & string,
    const From extends Renaming<Out> = NoRenaming,
    const Keep extends FieldOf<Out> = never,
  >(
    type: Actor<C>,
    message: N & NoInfer<Fits<Out, From, Wanted<Out, { key: C['key'] } & ArgsOf<C['messages'][N]>>>>,
    options?: DeviceStageOptions<From, Keep> & MessageOptions,
  ): Pipeline<In, Made<Out, Keep, ReplyRow<C['messages'][N]>, ReplyColumns<C['messages'][N]>>, Missing>;

  /** Runs it on one input, which has to give at most one result. */
  run(input: In, options?: PipelineRunOptions): Promise<Out | Missing>;
  runAll(inputs: Source<In>, options?: PipelineRunOptions): Promise<Out[]>;
  /** Runs it for its effects, and keeps no result. */
  drain(inputs: Source<In>, options?: PipelineRunOptions): Promise<void>;
  /** Takes inputs only as fast as results are asked for. Leaving the loop ends the source. */
  stream(inputs: Source<In>, options?: PipelineRunOptions): AsyncGenerator<Out, void>;
  /** In the order of the stages. Those inside `parallel` follow it. */
  metrics(): StageMetrics[];

  /** Exists only as a type. */
  readonly output?: Out;
}

export interface DeviceStageOptions<From = Record<string, string>, Keep = string> extends StageOptions {
  /** The item's field for each input that has another name there. */
  from?: From;
  /** The item's fields to pass on beside the outputs. */
  keep?: readonly Keep[];
}

export interface MessageOptions {
  /** Hears of each row whose turn failed, which then goes on with zeros. Without it, such a row ends the run. */
  onError?(error: GpuActorsError, row: number): void;
}

type IsRows<T> = [T] extends [readonly unknown[]] ? true : false;
type RowOf<T> = [T] extends [readonly (infer Row)[]] ? Row : T;
type FieldOf<T> = keyof RowOf<T> & string;
type Renaming<T> = Record<string, FieldOf<T>>;
type NoRenaming = Record<never, never>;

/** Nothing, if an item has each of the fields that a stage needs. Otherwise the type checker shows those it lacks. */
type Fits<T, From, Needs> = [Lacking<RowOf<T>, From, Needs>] extends [never]
  ? unknown
  : { readonly itemsNeed: Pick<Needs, Lacking<RowOf<T>, From, Needs> & keyof Needs> };

type Lacking<Row, From, Needs> = {
  [K in keyof Needs]: Row extends Record<K extends keyof From ? From[K] & string : K, Needs[K]> ? never : K;
}[keyof Needs];

type Made<T, Keep extends FieldOf<T>, Row, Columns> =
  IsRows<T> extends true ? Merged<Pick<RowOf<T>, Keep>, Row>[] : Merged<Pick<RowOf<T>, Keep>, Columns>;

type Merged<Kept, Made> = { [K in keyof (Omit<Kept, keyof Made> & Made)]: (Omit<Kept, keyof Made> & Made)[K] } & {};
type HostColumns<Arrays> = { [K in keyof Arrays]: Arrays[K] extends DeviceArray<infer C> ? Owned<C> : unknown };

type ArgsOf<M> = M extends { args: infer A } ? A : unknown;
type Wanted<T, Fields> = {
  [K in keyof Fields]: Input<Value<Fields[K]>> | (IsRows<T> extends true ? never : Placed<Fields[K]>);
};
type ReplyRow<M> = M extends { returns: infer R } ? { reply: Output<Value<R>, Column<R>> } : unknown;
type ReplyColumns<M> = M extends { returns: infer R } ? { reply: Owned<Column<R>> } : unknown;
