import { GpuActorsError } from '../base/errors.js';
import { roundUp } from '../schema/layout.js';
import { allocateWhenReady, isOutOfMemory, MIN_BACKGROUND_BYTES } from './allocator.js';
import type { Backend, HostMemory, Memory, MemoryKind } from './backend.js';
import { IdleBlocks } from './idle-blocks.js';
import type { Allocation, PoolLimits, PoolStats } from './pool-types.js';

const MIN_BLOCK_BYTES = 64;

/** Constant and texture memory is device memory that kernels read in another way. */
const SOURCES = {
  device: 'allocate',
  constant: 'allocate',
  texture: 'allocate',
  pinned: 'allocateHost',
  shared: 'allocateShared',
} as const satisfies Record<MemoryKind, keyof Backend>;
type Source = (typeof SOURCES)[MemoryKind];

export const MEMORY_KINDS = Object.keys(SOURCES) as readonly MemoryKind[];

/** Rounds a size up to its class. There are eight between two powers of two, so rounding wastes at most an eighth. */
const sizeClassOf = (byteLength: number): number =>
  roundUp(byteLength || 1, Math.max(MIN_BLOCK_BYTES, 2 ** (Math.floor(Math.log2(byteLength)) - 3)));

export interface Block {
  readonly address: number;
  readonly byteLength: number;
  /** The block's bytes, if the host can address them. */
  readonly bytes: Uint8Array | undefined;
  /** A reused block holds what its last user left. A fresh one holds zeros. */
  readonly isReused: boolean;
}

interface Taken {
  readonly memory: Memory;
  readonly isReused: boolean;
}

export interface Lease {
  readonly allocation: Allocation;
  readonly blocks: readonly Block[];
  /**
   * Returns the blocks to the pool, or to the device if `reusable` is false. No queued work may still use them. Freeing
   * twice does nothing.
   */
  free(reusable?: boolean): void;
}

/** A device's memory pool. It keeps freed blocks for reuse, since allocating takes far longer than a launch. */
export class BlockPool {
  readonly #backend: Backend;
  readonly #idle = new IdleBlocks();
  readonly #live = new Set<Allocation>();
  /** By default it keeps little idle, since an engine on the same backend may need the room. */
  #limits: PoolLimits = { limitBytes: Infinity, maxIdleBytes: 32 * 2 ** 20 };
  #nextId = 1;
  /** The size of the blocks that are in use, rounding included. */
  #leasedBytes = 0;
  readonly #counts = { inUseBytes: 0, peakBytes: 0, hits: 0, misses: 0 };

  constructor(backend: Backend) {
    this.#backend = backend;
  }

  /** `lease` without blocking the event loop. It gives a promise if it has to wait for the driver or for frees. */
  leaseSoon(sizes: readonly number[], kind: MemoryKind, label: string): Lease | Promise<Lease> {
    const isLarge = sizes.reduce((sum, size) => sum + size, 0) >= MIN_BACKGROUND_BYTES;
    if (isLarge && (kind === 'pinned' || kind === 'shared') && this.#backend.allocateInBackground)
      return this.#leaseInBackground(sizes, kind, label);
    return allocateWhenReady(this.#backend, () => this.lease(sizes, kind, label));
  }

  /** Leases one block for each size, or none at all. The backend must have memory of that kind. */
  lease(sizes: readonly number[], kind: MemoryKind, label: string): Lease {
    const source = SOURCES[kind];
    const taken: Taken[] = [];
    try {
      for (const byteLength of sizes) {
        const reused = this.#idle.take(source, sizeClassOf(byteLength));
        taken.push(this.#take(reused ?? this.#allocate(source, byteLength), reused !== undefined));
      }
      // Host memory may be pinned only as its address is read, which can fail.
      return this.#leaseOf(taken, sizes, kind, label);
    } catch (error) {
      this.#giveBack(source, taken, false);
      throw error;
    }
  }

  async #leaseInBackground(sizes: readonly number[], kind: 'pinned' | 'shared', label: string): Promise<Lease> {
    const source = SOURCES[kind];
    const taken: Taken[] = [];
    try {
      for (const byteLength of sizes) {
        const reused = this.#idle.take(source, sizeClassOf(byteLength));
        taken.push(this.#take(reused ?? (await this.#allocateInBackground(kind, byteLength)), reused !== undefined));
      }
    } catch (error) {
      this.#giveBack(source, taken, false);
      throw error;
    }
    return this.#leaseOf(taken, sizes, kind, label);
  }

  #take(memory: Memory, isReused: boolean): Taken {
    this.#leasedBytes += memory.byteLength;
    return { memory, isReused };
  }

  #leaseOf(taken: readonly Taken[], sizes: readonly number[], kind: MemoryKind, label: string): Lease {
    const source = SOURCES[kind];
    const blocks = taken.map(({ memory, isReused }, index): Block => {
      const bytes = source === 'allocate' ? undefined : (memory as HostMemory).bytes.subarray(0, sizes[index]);
      return { address: memory.address, byteLength: sizes[index], bytes, isReused };
    });
    for (const { isReused } of blocks) this.#counts[isReused ? 'hits' : 'misses']++;

    const byteLength = sizes.reduce((sum, size) => sum + size, 0);
    const allocation = { id: this.#nextId++, label, kind, byteLength, createdAt: Date.now() };
    this.#live.add(allocation);
    this.#counts.inUseBytes += byteLength;
    this.#counts.peakBytes = Math.max(this.#counts.peakBytes, this.#counts.inUseBytes);
    const free = (reusable = true): void => {
      if (!this.#live.delete(allocation)) return;
      this.#counts.inUseBytes -= byteLength;
      this.#giveBack(source, taken, reusable);
    };
    return { allocation, blocks, free };
  }

  stats(): PoolStats {
    const { inUseBytes, hits, misses } = this.#counts;
    const heldBytes = this.#leasedBytes + this.#idle.bytes;
    return {
      ...this.#limits,
      ...this.#counts,
      allocations: this.#live.size,
      idleBytes: this.#idle.bytes,
      heldBytes,
      fragmentation: heldBytes && 1 - inUseBytes / heldBytes,
      hitRate: hits && hits / (hits + misses),
    };
  }

  allocations(): Allocation[] {
    return Array.from(this.#live, (allocation) => ({ ...allocation }));
  }

  trim(keepBytes: number): number {
    return this.#idle.trim(keepBytes);
  }

  configure({ limitBytes = this.#limits.limitBytes, maxIdleBytes = this.#limits.maxIdleBytes }): void {
    this.#limits = { limitBytes, maxIdleBytes };
    this.#idle.trim(this.#idleRoomBytes);
  }

  close(): void {
    this.#limits = { ...this.#limits, maxIdleBytes: 0 };
    this.#idle.close();
  }

  get #idleRoomBytes(): number {
    return Math.min(this.#limits.maxIdleBytes, this.#limits.limitBytes - this.#leasedBytes);
  }

  #allocate(source: Source, byteLength: number): Memory {
    const size = this.#makeRoomFor(byteLength);
    try {
      return this.#backend[source]!(size);
    } catch (error) {
      if (!isOutOfMemory(error)) throw error;
      this.#idle.trim(0);
      return this.#backend[source]!(byteLength);
    }
  }

  async #allocateInBackground(kind: 'pinned' | 'shared', byteLength: number): Promise<Memory> {
    const size = this.#makeRoomFor(byteLength);
    // The block counts against the limit while it is awaited, since other leases go on meanwhile.
    this.#leasedBytes += size;
    try {
      return await this.#backend.allocateInBackground!(kind, size);
    } catch (error) {
      if (!isOutOfMemory(error)) throw error;
      this.#idle.trim(0);
      return await this.#backend.allocateInBackground!(kind, byteLength);
    } finally {
      this.#leasedBytes -= size;
    }
  }

  /** Checks the limit, frees idle blocks to stay within it, and gives the size of block to ask the backend for. */
  #makeRoomFor(byteLength: number): number {
    const { limitBytes, maxIdleBytes } = this.#limits;
    const roomBytes = limitBytes - this.#leasedBytes;
    if (byteLength > roomBytes) {
      throw new GpuActorsError(
        'OUT_OF_MEMORY',
        `Cannot allocate ${byteLength} bytes: the pool is limited to ${limitBytes}, and ${this.#leasedBytes} are ` +
          'taken. Release some device arrays, or raise limitBytes.',
      );
    }
    // Only a block that could be kept for reuse gains from rounding.
    const rounded = sizeClassOf(byteLength);
    const size = rounded <= Math.min(roomBytes, maxIdleBytes) ? rounded : byteLength;
    this.#idle.trim(roomBytes - size);
    return size;
  }

  #giveBack(source: Source, taken: readonly Taken[], reusable: boolean): void {
    for (const { memory } of taken) {
      const { byteLength } = memory;
      this.#leasedBytes -= byteLength;
      const isKept = reusable && byteLength === sizeClassOf(byteLength) && byteLength <= this.#idleRoomBytes;
      if (isKept) this.#idle.give(source, memory);
      else memory.free();
    }
    this.#idle.trim(this.#idleRoomBytes);
  }
}
