import { invalidArgument } from '../../base/errors.js';
import type { GpuBackend, Queue } from '../../device/backend.js';
import { REPORT } from '../code/report.js';
import type { RunnerContext } from '../executor.js';
import type { RowJob, ColumnLeaf } from '../row-job.js';
import type { Scratch } from '../scratch.js';
import type { GpuSettings } from './settings.js';

export interface RowQueues {
  readonly copyIn: Queue;
  readonly compute: Queue;
  readonly copyOut: Queue;
  /** For the request to stop, which must not wait behind the other queues. */
  readonly urgent: Queue;
}

/** What a job of rows on a GPU works with. */
export interface GpuRowContext extends RunnerContext {
  readonly backend: GpuBackend;
  readonly queues: RowQueues;
  readonly scratch: Scratch;
  /** The pinned memory in which a small job is packed. */
  readonly packing: Scratch;
  readonly settings: GpuSettings;
}

/** A column's leaf, with its address on the device. */
export type Placed = ColumnLeaf & { readonly address: number };

/**
 * Handles a report that some row got no slot: it throws for a key that is out of range, and otherwise makes room.
 * `tried` has the types that this job has already made room for. Their tables now have to grow, not just be rebuilt.
 */
export async function makeRoom(
  job: RowJob,
  context: RunnerContext,
  report: Uint32Array,
  tried: Set<number>,
): Promise<void> {
  const store = context.stores[report[REPORT.noSlot] - 1];
  await job.checkKeys?.();
  if (!store.type.hashed)
    throw invalidArgument('The keys changed during a call. Leave columns alone until it settles.');
  await store.makeRoom(tried.has(store.type.id), job);
  tried.add(store.type.id);
}
