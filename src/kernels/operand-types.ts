// The types in the built-in kernels' signatures.

import type { DeviceArray } from '../device/device-types.js';
import type { Owned } from '../schema/value-types.js';

export type Floats = Float32Array | Float64Array;
export type Numbers = Floats | Int32Array | Uint32Array;

/** Numbers on the host or on the device. */
export type Operand<C = Numbers> = C | DeviceArray<C>;
/** Elements of the same type as `A`'s, in either place. */
export type Matching<A> = Operand<Extract<Numbers, { [Symbol.toStringTag]: TagOf<A> }>>;
type TagOf<A> = (A extends DeviceArray<infer C> ? C : A) extends { [Symbol.toStringTag]: infer Tag } ? Tag : never;
/** A result is on the host or on the device, as the first operand is. */
export type Result<A> = A extends DeviceArray<unknown> ? A : Owned<A>;

export interface OutputOptions<A> {
  /** Takes the result, in place of a new array. */
  readonly into?: NoInfer<Result<A>>;
}
