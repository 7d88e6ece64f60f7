import type { ArrowColumn } from '../schema/arrow-column.js';
import type { TypedArray } from '../schema/storage.js';
import type { Column, Type } from '../schema/types.js';
import type { Owned } from '../schema/value-types.js';
import type { DeviceInfo, DeviceUsage, MemoryKind } from './backend.js';
import type { KernelRunner } from './kernel-types.js';
import type { DeviceNeeds } from './needs.js';
import type { MemoryPool, PoolLimits } from './pool-types.js';

/** `auto` (the default, or GPU_ACTORS_DEVICE), `cpu`, `cuda`, `cuda:1`, `opencl`, a registered provider's, or a GPU service's URL. */
export type DeviceName = string;

export interface OpenOptions {
  /** `auto` takes the first device that meets them. A device that is named and does not is an error. */
  readonly needs?: DeviceNeeds;
  readonly pool?: Partial<PoolLimits>;
  /** For a GPU service. The default is GPU_ACTORS_TOKEN, and a local device ignores it. */
  readonly token?: string;
}

export interface Device extends KernelRunner, AsyncDisposable {
  readonly info: DeviceInfo;
  readonly pool: MemoryPool;
  /** A zeroed column of `length` values. */
  allocate<T extends Type>(type: T, length: number, options?: AllocateOptions): Promise<DeviceArray<Column<T>>>;
  upload<C extends ArrayBufferView>(data: C, options?: AllocateOptions): Promise<DeviceArray<C>>;
  /** How busy and how full the whole device is now. */
  usage(): Promise<DeviceUsage>;
  close(): Promise<void>;
}

export interface AllocateOptions {
  /** The default is `device`. */
  readonly kind?: MemoryKind;
  /** What the pool's list of allocations calls it. */
  readonly label?: string;
}

/** A column in device memory. Offsets, counts and `length` are in rows. */
export interface DeviceArray<C> extends Disposable {
  /** Its entry in the pool's list of allocations. */
  readonly id: number;
  readonly kind: MemoryKind;
  readonly length: number;
  readonly byteLength: number;
  read(offset?: number, count?: number): Promise<Owned<C>>;
  /** Fills the whole of `target`, which is borrowed until this settles. */
  readInto(target: C | OverAnyBuffer<C>, offset?: number): Promise<void>;
  write(data: C | ArrowColumn<C>, offset?: number): Promise<void>;
  /** Copies rows from an array on any device, or from another part of this one. */
  copyFrom(source: DeviceArray<C> | DeviceArray<OverAnyBuffer<C>>, range?: CopyRange): Promise<void>;
  /** A `pinned` or `shared` array in place. Use it only while no work on the array is pending. */
  view(): OverAnyBuffer<C>;
}

/** The same column, whether an `ArrayBuffer` or a `SharedArrayBuffer` backs it. */
type OverAnyBuffer<C> = C extends { readonly [Symbol.toStringTag]: infer Tag }
  ? Extract<TypedArray, { readonly [Symbol.toStringTag]: Tag }>
  : C extends readonly string[]
    ? C
    : { [K in keyof C]: OverAnyBuffer<C[K]> };

export interface CopyRange {
  /** The first row to write. The default is 0. */
  readonly offset?: number;
  /** The first row to read. The default is 0. */
  readonly sourceOffset?: number;
  /** The default is the rest of the source. */
  readonly count?: number;
}

/** A column in host memory, plain or Arrow's, or one that is already on the device. */
export type Placed<T> = Column<T> | DeviceArray<Column<T>> | ArrowColumn<Column<T>>;
