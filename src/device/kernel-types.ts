import type { Fields, SizedType, Value, Values } from '../schema/types.js';
import type { Input, Synchronous, View } from '../schema/value-types.js';
import type { Placed } from './array-types.js';

/** The methods of a device that run kernels. */
export interface KernelRunner {
  /**
   * Runs the kernel's body `count` times: that many lanes, or that many groups of a `groupKernel`. A plain typed array
   * is uploaded, and copied back if the kernel writes to it.
   */
  run<P>(kernel: Kernel<P>, count: LaunchSize, args: NoInfer<KernelArguments<P>>, options?: RunOptions): Promise<void>;
  /** As `run`, and gives the milliseconds that the kernel took by the device's clock, without its transfers. */
  time<P>(
    kernel: Kernel<P>,
    count: LaunchSize,
    args: NoInfer<KernelArguments<P>>,
    options?: RunOptions,
  ): Promise<number>;
}

/** A number of lanes or groups, in one to three dimensions. */
export type LaunchSize = number | readonly [x: number, y?: number, z?: number];

/** Where a lane or a group lies. Its index is `x + width * (y + height * z)`. */
export interface Position {
  readonly x: number;
  readonly y: number;
  readonly z: number;
}

export interface RunOptions {
  /** Stops the kernel this long after its launch, and rejects with `TIMEOUT`. By default there is no limit. */
  timeoutMs?: number;
  /** Stops the kernel, or keeps it from starting, and rejects with `ABORTED`. */
  signal?: AbortSignal;
  /** How many lanes of a plain kernel a GPU schedules together, which affects only its speed. The default is 256. */
  groupSize?: number;
}

export interface Kernel<P> {
  readonly params: P;
}

export interface KernelOptions {
  /** The kernel's name in errors. */
  name?: string;
  /** Allows f32 arithmetic on f32 data and fused operations, so results may differ between devices. */
  fastMath?: boolean;
  /** Makes integers wrap at 32 bits and leaves out all checks, so a mistake can fault the device. */
  unchecked?: boolean;
}

/** The function that each lane runs. */
export type KernelBody<P extends Fields> = (index: number, args: Values<P>, position: Position) => Synchronous;

export interface GroupKernelOptions extends KernelOptions {
  /** The lanes of one group: at most 1,024. */
  groupSize: LaunchSize;
}

/** The function that each group runs. Outside its phases, all its lanes take the same path. */
export type GroupKernelBody<P extends Fields> = (group: Group, args: Values<P>) => Synchronous;

export interface Group extends Position {
  /** Its place among the `count` groups of the run. */
  readonly index: number;
  readonly count: number;
  /** How many lanes it has. It is known when compiling, so it can size an array. */
  readonly size: number;
  /** Runs a phase: every lane runs the function, and then all wait for each other. */
  each(phase: (lane: number, position: Position) => Synchronous): void;
  /** A zeroed array that the group's lanes share. */
  shared<T extends SizedType>(type: T, length: number): View<Value<T>>;
  /** A zeroed value for each lane, which lasts from phase to phase. */
  perLane<T extends SizedType>(type: T): PerLane<Value<T>>;
}

/** A lane can reach only its own element, as `values[lane]`. */
export interface PerLane<V> {
  [lane: number]: V;
}

export type KernelArguments<P> = {
  [K in keyof P]: P[K] extends { readonly kind: 'array' } ? Placed<P[K]> : Input<Value<P[K]>>;
};

/** A kernel's view of an array. Plain and typed arrays do not match, so `Atomics` stays as strict in host code. */
type AtomicView<V> = View<V> & { readonly push?: never; readonly buffer?: never };
type Integer = number | bigint;

declare global {
  interface Atomics {
    load<V extends Integer>(view: AtomicView<V>, index: number): V;
    store<V extends Integer>(view: AtomicView<V>, index: number, value: NoInfer<V>): V;
    add<V extends Integer>(view: AtomicView<V>, index: number, value: NoInfer<V>): V;
    sub<V extends Integer>(view: AtomicView<V>, index: number, value: NoInfer<V>): V;
    and<V extends Integer>(view: AtomicView<V>, index: number, value: NoInfer<V>): V;
    or<V extends Integer>(view: AtomicView<V>, index: number, value: NoInfer<V>): V;
    xor<V extends Integer>(view: AtomicView<V>, index: number, value: NoInfer<V>): V;
    exchange<V extends Integer>(view: AtomicView<V>, index: number, value: NoInfer<V>): V;
    compareExchange<V extends Integer>(view: AtomicView<V>, index: number, expected: NoInfer<V>, value: NoInfer<V>): V;
  }
}
