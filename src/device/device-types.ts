import type { Column, Type } from '../schema/types.js';
import type { DeviceArray } from './array-types.js';
import type { DeviceInfo, DeviceUsage, MemoryKind } from './backend.js';
import type { KernelRunner } from './kernel-types.js';
import type { DeviceNeeds } from './needs.js';
import type { MemoryPool, PoolLimits } from './pool-types.js';

/** `auto` (the default, or GPU_ACTORS_DEVICE), `cpu`, `cuda`, `cuda:1`, `opencl`, `js`, a registered provider's, or a GPU service's URL. */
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
  /** Its name in the pool's list of allocations. */
  readonly label?: string;
}

export type { CopyRange, DeviceArray, Placed } from './array-types.js';
