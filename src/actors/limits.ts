import { GpuActorsError } from '../base/errors.js';

/** The most that may wait in a client: batches of any kind, single calls, and the bytes of those. */
export const QUEUE_LIMITS = { batches: 1 << 20, calls: 1 << 23, bytes: 1 << 30 };
export type QueueLimits = typeof QUEUE_LIMITS;

export const overloaded = (what: string): GpuActorsError =>
  new GpuActorsError(
    'OVERLOADED',
    `This silo has ${what} waiting already. Await some calls before making more, or use many().`,
  );
