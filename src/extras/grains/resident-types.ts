import type { DeviceArray, MemoryKind, Owned, PoolStats } from '../../index.js';
import type { ColumnsOf, Entry, OnDeviceOf, WithConstants } from '../../kernels/catalog/entry-types.js';

/** Names a column that a resident grain holds on its device. It is plain data, to store or to send. */
export interface Handle<C = unknown> {
  /** Never used twice, on any silo. */
  readonly id: string;
  /** The key of the grain that holds it. */
  readonly owner: string;
  readonly length: number;
  readonly byteLength: number;
  readonly kind: MemoryKind;
  /** The device's id. */
  readonly device: string;
  /** In epoch milliseconds. */
  readonly createdAt: number;
  /** Exists only as a type. */
  readonly column?: C;
}

/** A handle where a kernel takes a device array, and anything else as it is. */
type Handled<Args> = { [K in keyof Args]: Replaced<Args[K]> };
type Replaced<T> = T extends DeviceArray<infer C> ? Handle<C> : T;

export type ResidentRun<E extends Entry> = {
  /** The inputs, and the outputs to write in place. An array is a handle, or a column to upload for this run. */
  args: Handled<ColumnsOf<E> & Partial<OnDeviceOf<E>>>;
  groupSize?: number;
} & { [K in keyof WithConstants<E>]: Handled<WithConstants<E>[K]> };

export type Outputs<E extends Entry> = Handled<OnDeviceOf<E>>;
export type Read<C> = unknown extends C ? unknown : Owned<C>;

export interface ResidentMemory {
  /** The device's id. */
  device: string;
  /** This grain's allocations, oldest first, and their size. */
  handles: Handle[];
  allocatedBytes: number;
  /** The device's memory, and the pool that all its arrays come from. */
  totalBytes: number;
  pool: PoolStats;
}
