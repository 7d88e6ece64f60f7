import { GpuActorsError } from '../../base/errors.js';
import { roundUp } from '../../schema/layout.js';
import type { HostMemory, Memory } from '../backend.js';
import type { Handle } from '../c-library.js';
import { outOfMemory, requireByteLength } from '../checks.js';
import { AddressSpace } from './address-space.js';
import type { Context } from './context.js';
import type { OpenClDevice } from './discover.js';
import { allocatePages, allocatePinned, awaitPinned, type Pinned } from './host-memory.js';
import { MEM_COPY_HOST_PTR, MEM_USE_HOST_PTR } from './library.js';
import { Hazards, Stream, type BufferOffset } from './stream.js';

/** Integrated GPUs use host memory in place only if it fills whole cache lines. */
const LINE_BYTES = 64;

/** One allocation. */
export interface Block {
  readonly byteLength: number;
  readonly hazards: Hazards;
  /** For host memory, its bytes. The device may keep its own copy, so queues copy changes there and back. */
  readonly mirror?: Uint8Array;
  /** For device memory, its bytes, if running kernels see the host's atomic stores to them. */
  readonly backing?: Uint8Array;
  /** The block's buffer. Host memory gets one on first use, since it needs none if it is only copied. */
  buffer(): Handle;
}

export interface BlockOffset {
  readonly block: Block;
  readonly offset: number;
}

export const bufferOffsetOf = ({ block, offset }: BlockOffset): BufferOffset => ({
  buffer: block.buffer(),
  offset,
  hazards: block.hazards,
});

export const startOf = (block: Block): BlockOffset => ({ block, offset: 0 });

/** Memory that a kernel which never ended may still use. */
const abandoned: Memory[] = [];

/** One backend's buffers, and their addresses. */
export class Heap {
  allocatedBytes = 0;
  readonly #device: OpenClDevice;
  readonly #context: Context;
  readonly #space = new AddressSpace<Block>();
  readonly #live = new Set<Memory>();
  readonly #zeroing: Stream;

  constructor(device: OpenClDevice, context: Context) {
    this.#device = device;
    this.#context = context;
    this.#zeroing = new Stream(context);
  }

  allocate(byteLength: number): Memory {
    const heldBytes = this.#heldBytes(byteLength);
    const { name, memoryBytes, sharesHostAtomics } = this.#device;
    // Drivers promise more than they have, and fail only once it is used.
    if (this.allocatedBytes + heldBytes > memoryBytes)
      throw outOfMemory(`${name} has ${memoryBytes - this.allocatedBytes} bytes left, not ${byteLength}.`);
    const backing = sharesHostAtomics && heldBytes <= 2 ** 31 ? allocatePages(this.#context, heldBytes) : undefined;
    const buffer = this.#context.createBuffer(backing ? MEM_USE_HOST_PTR : 0, heldBytes, backing);
    const block = { byteLength, hazards: new Hazards(), backing, buffer: () => buffer };
    const memory = this.#add(block, byteLength, () => this.#context.cl.clReleaseMemObject(buffer));
    if (backing) return memory;
    try {
      this.#zeroing.poll();
      this.#zeroing.fill(bufferOffsetOf(startOf(block)), 0, heldBytes);
    } catch (error) {
      memory.free();
      throw error;
    }
    return memory;
  }

  /**
   * Allocates host memory. A device that shares the host's uses it in place. For any other it is pinned, and kernels
   * get a copy.
   */
  allocateHost(byteLength: number, pinned?: Pinned): HostMemory {
    const [context, heldBytes] = [this.#context, this.#heldBytes(byteLength)];
    if (!this.#device.unifiedMemory) pinned ??= allocatePinned(this.#device, context, heldBytes);
    const mirror = pinned?.bytes ?? allocatePages(context, heldBytes);
    let made: Handle | undefined;
    const buffer = (): Handle =>
      (made ??= pinned ? this.createBuffer(heldBytes) : context.createBuffer(MEM_USE_HOST_PTR, heldBytes, mirror));
    const memory = this.#add({ byteLength, hazards: new Hazards(), mirror, buffer }, 0, () => {
      if (made) context.cl.clReleaseMemObject(made);
      pinned?.unpin();
    });
    return { ...memory, bytes: mirror.subarray(0, byteLength) };
  }

  /** Pins memory for `allocateHost`, if this device needs that. */
  async pin(byteLength: number): Promise<Pinned | undefined> {
    if (this.#device.unifiedMemory) return undefined;
    return awaitPinned(this.#device, this.#context, this.#heldBytes(byteLength));
  }

  /** A buffer with no address, for the caller to release. Without `contents`, it starts with unknown ones. */
  createBuffer(byteLength: number, contents?: Uint8Array): Handle {
    return this.#context.createBuffer(contents ? MEM_COPY_HOST_PTR : 0, byteLength, contents);
  }

  find(address: number): BlockOffset | undefined {
    const found = this.#space.find(address);
    return found && { block: found.owner, offset: found.offset };
  }

  /** Finds the block of a range, and throws unless all its bytes lie in one. */
  locate(address: number, byteLength: number): BlockOffset {
    const place = this.find(address);
    if (place && place.offset + byteLength <= place.block.byteLength) return place;
    const message = `${byteLength} bytes at ${address} are not in this device's memory. Check that it is not freed.`;
    throw new GpuActorsError('INVALID_ARGUMENT', message);
  }

  /** Keeps all its memory for as long as the process lives, whatever is freed. */
  abandon(): void {
    abandoned.push(...this.#live);
    this.#live.clear();
  }

  close(): void {
    for (const memory of this.#live) memory.free();
    this.#zeroing.close();
  }

  #add(block: Block, countedBytes: number, release: () => void): Memory {
    const address = this.#space.add(block, block.byteLength);
    const free = (): void => {
      if (!this.#live.delete(memory)) return;
      this.allocatedBytes -= countedBytes;
      this.#space.remove(address);
      release();
    };
    const memory = { address, byteLength: block.byteLength, free };
    this.#live.add(memory);
    this.allocatedBytes += countedBytes;
    return memory;
  }

  #heldBytes(byteLength: number): number {
    const { name, maxBufferBytes } = this.#device;
    if (requireByteLength(byteLength) > maxBufferBytes)
      throw outOfMemory(`${name} allocates at most ${maxBufferBytes} bytes in one piece, not ${byteLength}.`);
    return roundUp(byteLength || 1, LINE_BYTES);
  }
}

export const mirrorAt = ({ block, offset }: BlockOffset, byteLength: number): Uint8Array | undefined =>
  block.mirror?.subarray(offset, offset + byteLength);
