import type { Column, Value } from '../../schema/types.js';
import type { Input, Output, Owned } from '../../schema/value-types.js';
import type { Device } from '../device-types.js';

/** A bounded queue of values in shared memory. Any number of threads may write and read it, and none waits for room. */
export interface RingBuffer<T> extends Disposable {
  readonly capacity: number;
  /** How many values it holds now. */
  readonly length: number;
  /** How many values have been turned away because it was full. */
  readonly overruns: number;
  /** How many reads have found nothing. */
  readonly underruns: number;
  tryWrite(value: Input<Value<T>>): boolean;
  /** Writes as many of the first rows as fit, and gives their number. */
  tryWriteBatch(column: Column<T>): number;
  tryRead(): Output<Value<T>, Column<T>> | undefined;
  /** The oldest values as a new column, or `undefined` if there are none. */
  tryReadBatch(maxCount?: number): Owned<Column<T>> | undefined;
  /**
   * As `tryReadBatch`, but the values are seen in place, up to the end of the ring's memory. They count as read once the
   * loan is disposed of, and until then other reads find nothing.
   */
  tryBorrow(maxCount?: number): RingLoan<T> | undefined;
  /** What to post to another thread, for `openRingBuffer`. */
  share(): SharedRing;
}

export interface RingLoan<T> extends Disposable {
  readonly length: number;
  readonly column: Column<T>;
}

export interface SharedRing {
  readonly type: string;
  readonly capacity: number;
  readonly bytes: Uint8Array;
}

export interface RingBufferOptions {
  /** Puts it in this device's pinned memory, so that borrowed values reach the device with no staging copy. */
  readonly pinnedOn?: Device;
}
