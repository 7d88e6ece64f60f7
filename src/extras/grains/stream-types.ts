import type { GpuActorsError } from '../../index.js';

export interface StreamSettings {
  /** The name of a kernel in the catalog. Each item is one input of it. */
  kernel: string;
  /** The names of the streams to read and to write. */
  input: string;
  output: string;
  /** The name of a stream that gets `{ item, error }` for each item that fails. Without it they are only counted. */
  errors?: string;
  /** The most items in one micro-batch. The default is 4,096. */
  batchSize?: number;
  /** The aim, from an item's publication to its result's. Half of it may go on filling a batch. The default is 20. */
  maxLatencyMs?: number;
}

export interface StreamStats {
  /** `stalled` is running, but held up by `lastError`, and tries again every second. */
  status: 'running' | 'stalled' | 'stopping' | 'stopped';
  /** Since the last start. After a crash they go on from what had been saved, which is up to a second old. */
  processed: number;
  failed: number;
  batches: number;
  /** Of each batch's oldest item, from its publication to its result's, since the grain was started or activated. */
  latencyMs: { mean: number; p50: number; p99: number; max: number };
  /** The latest of an item's failure and a stall's cause. */
  lastError: GpuActorsError | undefined;
}
