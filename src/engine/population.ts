import type { WorkOrder } from '../device/work-order.js';
import type { TypePlan } from './plan.js';

/** Slots in device memory, some of which hold actors. */
export interface Segment {
  readonly slots: number;
  readonly count: number;
}

/** All the actors of a type, as queries read them while nothing else runs. */
export interface Population {
  readonly type: TypePlan;
  readonly order: WorkOrder;
  /** Gives its tables as kernels take them. */
  readonly tables: { argument(): object };
  /** Present if its state has collections. */
  readonly heap?: { readonly address: number };
  /** The table on the device, if no actor is cold. */
  readonly onlySegment?: Segment;
  /** Yields the table on the device, then any pages of cold actors. Each is valid until the next is asked for. */
  segments(): AsyncIterable<Segment>;
}
