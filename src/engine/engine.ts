import type { GpuActorsError } from '../schema/errors.js';
import type { TypedArray } from '../schema/storage.js';
import type { Method } from './plan.js';

/** What runs batches on one device. The caller lets each one end before it starts the next. */
export interface Engine {
  /** Fills in each record's failure and reply. It gives a promise only if it could not finish at once. */
  runCalls(batch: CallBatch): Promise<void> | undefined;
  /** The error for the failure in a call's record. */
  callError(failure: number, method: Method): GpuActorsError;
  /** Gives the rows that failed, in any order. If it refuses the call, or memory runs out, no row has run. */
  runBulk(call: BulkCall): Promise<RowFailure[]>;
  close(): Promise<void>;
}

export interface CallBatch {
  /** Call records, which take up the first `byteLength` bytes. */
  readonly words: Int32Array;
  readonly byteLength: number;
  readonly now: number;
  /** Once it is set, no one wants the calls that are left. */
  readonly abandoned: boolean;
}

/** One leaf of a column: a typed array on the host, or its address on the device. */
export type ColumnPart = TypedArray | number;

export interface BulkCall {
  readonly method: Method;
  readonly rows: number;
  readonly now: number;
  readonly keys: ColumnPart;
  /** In the order declared. One that is not `perRow` has a single row, which every message gets. */
  readonly args: readonly { readonly parts: readonly ColumnPart[]; readonly perRow: boolean }[];
  /** They overlap no input. */
  readonly replies: readonly ColumnPart[];
  /** Once it is aborted, no one wants the rows that are left. */
  readonly signal: AbortSignal;
}

export interface RowFailure {
  index: number;
  error: GpuActorsError;
}
