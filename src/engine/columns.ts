// The columns of a bulk call, as the engine takes them.

import type { TypedArray } from '../schema/storage.js';

/** One leaf of a column: a typed array on the host, or its address on the device. */
export type ColumnPart = TypedArray | number;

/** The keys of all of a type's actors, in ascending order. */
export interface AllKeys {
  readonly count: number;
  /** Shared between calls, so it must not be written to. */
  readonly keys: TypedArray;
  /** The same keys, on the device if they are kept there. Valid until the end of the engine's next batch. */
  readonly part: ColumnPart;
}
