import type { WorkOrder } from '../device/work-order.js';
import type { CollectionColumn } from '../schema/collection-column.js';
import type { CollectionPlan } from './heap/layout.js';
import type { TypePlan } from './plan.js';

/** Slots in device memory, some of which hold actors. */
export interface Segment {
  readonly slots: number;
  readonly count: number;
}

/** What queries use of a `Heap`. */
export interface HeapReader {
  readonly address: number;
  readonly hasColdBlocks: boolean;
  prepareToLend(): Promise<void>;
  lend(segment: Segment, first: number, most: number, use: (count: number) => Promise<void>): Promise<number>;
  read(plan: CollectionPlan, headers: Uint32Array): Promise<CollectionColumn>;
}

/** All the actors of a type, as queries read them while nothing else runs. */
export interface Population {
  readonly type: TypePlan;
  readonly order: WorkOrder;
  /** Gives its tables as kernels take them. */
  readonly tables: { argument(): object };
  /** Present if its state has collections. */
  readonly heap?: HeapReader;
  /** The table on the device, if no actor or block is cold. */
  readonly onlySegment?: Segment;
  /** Yields the table on the device, then any pages of cold actors. Each is valid until the next is asked for. */
  segments(): AsyncIterable<Segment>;
}
