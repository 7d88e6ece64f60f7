import type { Fields, Value, Values } from '../schema/types.js';
import type { Input, Synchronous, View } from '../schema/value-types.js';
import type { Placed } from './device-types.js';

/** What a device does with kernels. */
export interface KernelRunner {
  /** Runs `count` lanes. A plain typed array is uploaded, and copied back if the kernel writes to it. */
  run<P>(kernel: Kernel<P>, count: number, args: NoInfer<KernelArguments<P>>): Promise<void>;
}

export interface Kernel<P> {
  readonly params: P;
}

export interface KernelOptions {
  /** What errors call it. */
  name?: string;
  /** Allows f32 arithmetic on f32 data and fused operations, so results may differ between devices. */
  fastMath?: boolean;
  /** Makes integers wrap at 32 bits and leaves out all checks, so a mistake can fault the device. */
  unchecked?: boolean;
}

/** What one lane does. */
export type KernelBody<P extends Fields> = (index: number, args: Values<P>) => Synchronous;

export type KernelArguments<P> = {
  [K in keyof P]: P[K] extends { readonly kind: 'array' } ? Placed<P[K]> : Input<Value<P[K]>>;
};

/** It leaves out plain and typed arrays, so that `Atomics` is as strict as ever in host code. */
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
