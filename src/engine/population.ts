import type { WorkOrder } from '../device/work-order.js';
import type { TypePlan } from './plan.js';

/** Slots in device memory, some of which hold actors. */
export interface Segment {
  readonly slots: number;
  readonly count: number;
}

/** All the actors of a type, for reading while nothing else runs. */
export interface Population {
  readonly type: TypePlan;
  readonly order: WorkOrder;
  /** The table on the device, and then any pages from host memory. Each lasts until the next is asked for. */
  segments(): AsyncIterable<Segment>;
}
