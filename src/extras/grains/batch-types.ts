import type { Results } from '../../index.js';

export interface BatchOptions<Out = Record<string, unknown>> {
  /** The most inputs in one batch. The default is 16,000 for an elementwise kernel, and 64 for another. */
  batchSize?: number;
  /** The id, back end or kind of a device to prefer. If the grain has no such device, it uses those that it has. */
  device?: string;
  /** Times each launch by the device's clock, which keeps launches from sharing a wait. */
  profile?: boolean;
  /** A grain to call, or the name of a stream to publish to, after each batch and in order. */
  observer?: BatchObserver<Out> | string;
}

export interface BatchObserver<Out = Record<string, unknown>> {
  onProgress(progress: BatchProgress<Out>): Promise<unknown>;
}

/** One batch's results, whose `values` start at the input `first`. An error's `index` is among all the inputs. */
export interface BatchProgress<Out = Record<string, unknown>> extends Results<Out>, BatchTiming {
  /** How many of the call's inputs are done, these included. */
  done: number;
  total: number;
}

export interface BatchResult<Out = Record<string, unknown>> extends Results<Out> {
  elapsedMs: number;
  batches: BatchTiming[];
  /** Why the observer failed, if it did. It heard nothing after that. */
  observerError?: unknown;
}

export interface BatchTiming {
  first: number;
  count: number;
  /** The id of the device that it ended on. */
  device: string;
  /** From being queued to having its results. */
  elapsedMs: number;
  /** With `profile`, the time in its kernels. */
  kernelMs?: number;
  /** How often it was halved for want of memory. */
  retries: number;
}
