// The public types of device arrays.
import type { ArrowColumn } from '../schema/arrow-column.js';
import type { TypedArray } from '../schema/storage.js';
import type { Column } from '../schema/types.js';
import type { Owned } from '../schema/value-types.js';
import type { MemoryKind } from './backend.js';

/** A column in device memory. Offsets, counts and `length` are in rows. */
export interface DeviceArray<C> extends Disposable {
  /** The id of its entry in the pool's list of allocations. */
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
  /** A view of a `pinned` or `shared` array's memory. Use it only while no work on the array is pending. */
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
