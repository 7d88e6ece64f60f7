import type { MemoryKind } from './backend.js';

/** The memory behind a device's arrays and its kernels' temporary copies. Actors' state is not part of it. */
export interface MemoryPool {
  stats(): Promise<PoolStats>;
  /** The live allocations, oldest first. */
  allocations(): Promise<Allocation[]>;
  /** Gives idle memory back to the device until at most `keepBytes` is left, and says how many bytes that was. */
  trim(keepBytes?: number): Promise<number>;
  /** Changes the limits that are given. Memory in use stays, even if it is over the new limit. */
  configure(limits: Partial<PoolLimits>): Promise<void>;
}

export interface PoolLimits {
  /** The most that the pool may hold, in use or idle. The default is `Infinity`. */
  readonly limitBytes: number;
  /** The most that it keeps idle for reuse. The default is 256 MiB, and 32 MiB on a silo's device. */
  readonly maxIdleBytes: number;
}

export interface PoolStats extends PoolLimits {
  readonly allocations: number;
  /** The bytes that live allocations asked for. */
  readonly inUseBytes: number;
  /** The most that has been in use at once. */
  readonly peakBytes: number;
  readonly idleBytes: number;
  /** All that the pool has taken from the device: in use, idle, and lost to rounding. */
  readonly heldBytes: number;
  /** The share of `heldBytes` that is not in use, from 0 to 1. */
  readonly fragmentation: number;
  /** Blocks that were reused, and blocks that had to come from the device. */
  readonly hits: number;
  readonly misses: number;
  /** From 0 to 1. */
  readonly hitRate: number;
}

export interface Allocation {
  /** Never used twice on one device. */
  readonly id: number;
  readonly label: string;
  readonly kind: MemoryKind;
  readonly byteLength: number;
  /** In epoch milliseconds. */
  readonly createdAt: number;
}
