import type { Column, Type } from '../schema/types.js';
import type { Owned } from '../schema/value-types.js';
import type { DeviceInfo } from './backend.js';
import type { KernelRunner } from './kernel-types.js';

/** `auto` (the default, or GPU_ACTORS_DEVICE), `cpu`, `cuda` or `cuda:1`. */
export type DeviceName = string;

export interface Device extends KernelRunner, AsyncDisposable {
  readonly info: DeviceInfo;
  /** A zeroed column of `length` values. */
  allocate<T extends Type>(type: T, length: number): Promise<DeviceArray<Column<T>>>;
  upload<C extends ArrayBufferView>(data: C): Promise<DeviceArray<C>>;
  close(): Promise<void>;
}

/** A column in device memory. */
export interface DeviceArray<C> extends Disposable {
  readonly length: number;
  read(offset?: number, count?: number): Promise<Owned<C>>;
  write(data: C, offset?: number): Promise<void>;
}

/** A column in host memory, or one that is already on the device. */
export type Placed<T> = Column<T> | DeviceArray<Column<T>>;
