import type { GpuActorsError } from '../../base/errors.js';
import type { Device, DeviceArray } from '../../device/device-types.js';
import type { Kernel, KernelArguments, LaunchSize, RunOptions } from '../../device/kernel-types.js';
import type { Column, Fields, Value } from '../../schema/types.js';
import type { Input, Output, Owned } from '../../schema/value-types.js';

/** Kernels by name. */
export interface Catalog {
  register<
    P extends Fields,
    const I extends keyof P & string,
    const O extends ArrayNames<P>,
    const E extends boolean = false,
  >(
    name: string,
    kernel: Kernel<P>,
    signature: Signature<NoInfer<P>, I, O, E>,
  ): CatalogEntry<P, I, O, E>;
  has(name: string): boolean;
  /** It throws `UNKNOWN_KERNEL` if there is none. Keep what `register` gave to keep the types. */
  get(name: string): AnyCatalogEntry;
  /** In the order registered. */
  list(): AnyCatalogEntry[];
}

type ArrayNames<P> = { [K in keyof P]: P[K] extends { readonly kind: 'array' } ? K : never }[keyof P] & string;

/** The arguments that a caller gives, with only the length of each array. */
type Measured<P, I, O> = {
  readonly [K in keyof P as K extends Exclude<O, I> ? never : K]: P[K] extends { readonly kind: 'array' }
    ? { readonly length: number }
    : Input<Value<P[K]>>;
};

/** How a kernel is called. The parameters that are neither inputs nor outputs are its constants. */
export interface Signature<P, I, O, E> {
  readonly inputs: readonly I[];
  /** Arrays that it writes. They start as zeros, unless they are inputs too. */
  readonly outputs: readonly O[];
  /** Promises that row `i` of the outputs depends on row `i` of the inputs alone. Then one row is one call. */
  readonly elementwise?: E;
  /** The count of a run. The default is the length of the first input that is an array. */
  readonly size?: (args: Measured<P, NoInfer<I>, NoInfer<O>>) => LaunchSize;
  /** The lengths of outputs whose types have none. The default is that of the first input that is an array. */
  readonly lengths?: { readonly [K in NoInfer<O> & string]?: (args: Measured<P, NoInfer<I>, NoInfer<O>>) => number };
  readonly metadata?: Readonly<Record<string, unknown>>;
}

interface Listing<P, I, O, E> {
  readonly name: string;
  readonly kernel: Kernel<P>;
  readonly inputs: readonly I[];
  readonly outputs: readonly O[];
  readonly elementwise: E;
  readonly metadata: Readonly<Record<string, unknown>>;
}

type Target = Pick<Device, 'run' | 'allocate'>;
type Element<T> = T extends { readonly of: infer Of } ? Of : never;

export interface CatalogEntry<P, I extends keyof P, O extends keyof P, E extends boolean> extends Listing<P, I, O, E> {
  /** The kernel as a function that runs on a device, with these constants. */
  on(
    device: Target,
    ...constants: [Exclude<keyof P, I | O>] extends [never] ? [] : [constants: KernelArguments<Omit<P, I | O>>]
  ): KernelFunction<
    E extends true ? { [K in I]: Input<Value<Element<P[K]>>> } : KernelArguments<Pick<P, I>>,
    { [K in O]: E extends true ? Output<Value<Element<P[K]>>, Column<P[K]>> : Owned<Column<P[K]>> },
    KernelArguments<Pick<P, I>>,
    { [K in O]: DeviceArray<Column<P[K]>> }
  >;
}

/** An entry that was found by its name. Its arguments are checked when it is called. */
export interface AnyCatalogEntry extends Listing<Fields, string, string, boolean> {
  on(
    device: Target,
    constants?: object,
  ): KernelFunction<object, Record<string, unknown>, object, Record<string, DeviceArray<unknown>>>;
}

export interface KernelFunction<In, Out, Columns, OnDevice> {
  (input: In, options?: RunOptions): Promise<Out>;
  /** An input that fails does so alone. The options apply to each launch. */
  batch(inputs: readonly In[], options?: RunOptions): Promise<Results<Out>>;
  /**
   * Takes whole columns, on the host or the device, and leaves the outputs on the device. It writes to any output that
   * is passed as a device array, and allocates the others, which the caller then has to release.
   */
  onDevice(columns: Columns & Partial<OnDevice>, options?: OnDeviceOptions): Promise<OnDevice>;
  /** Compiles the kernel and checks the constants now, so that a mistake in those is not taken for an input's. */
  prepare(): Promise<void>;
}

export interface Results<Out> {
  /** One for each input, in order. One that failed has `undefined`, and is listed in `errors`. */
  values: (Out | undefined)[];
  errors: { index: number; error: GpuActorsError }[];
}

export interface OnDeviceOptions extends RunOptions {
  /** Leaves the device arrays that are passed as they were: an output that starts as one gets a copy. */
  preserve?: boolean;
}
