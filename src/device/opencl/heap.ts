import { describe } from '../../schema/describe.js';
import { GpuActorsError } from '../../schema/errors.js';
import type { HostMemory, Memory } from '../backend.js';
import { AddressSpace } from './address-space.js';
import type { Context } from './context.js';
import type { OpenClDevice } from './discover.js';
import type { Handle } from './library.js';
import { create, outOfMemory } from './status.js';
import { Stream, type Command, type Spot } from './stream.js';

const [MEM_USE_HOST_PTR, MEM_COPY_HOST_PTR] = [1 << 3, 1 << 5];
/** Integrated GPUs use host memory in place only if it starts on a page and fills whole cache lines. */
const PAGE_BYTES = 4096;
const LINE_BYTES = 64;

export interface Block {
  readonly buffer: Handle;
  readonly byteLength: number;
  /** Host memory's bytes. The device may keep a copy, so commands have to carry changes there and back. */
  readonly mirror?: Uint8Array;
  /** Where a CPU device keeps device memory. */
  readonly backing?: Uint8Array;
}

export interface Place extends Spot {
  readonly block: Block;
}

/** One backend's buffers, and their addresses. */
export class Heap {
  allocatedBytes = 0;
  /** The last command that zeroes new memory. */
  zeroed: Command | undefined;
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
    const { name, kind, memoryBytes } = this.#device;
    // Drivers promise more than they have, and fail only once it is used.
    if (this.allocatedBytes + heldBytes > memoryBytes)
      throw outOfMemory(`${name} has ${memoryBytes - this.allocatedBytes} bytes left, not ${byteLength}.`);
    if (kind === 'cpu' && heldBytes <= 2 ** 31) {
      const backing = this.#pages(ArrayBuffer, heldBytes);
      return this.#add({ buffer: this.#create(MEM_USE_HOST_PTR, heldBytes, backing), byteLength, backing }, byteLength);
    }
    const buffer = this.createBuffer(heldBytes);
    const memory = this.#add({ buffer, byteLength }, byteLength);
    try {
      this.#zeroing.poll();
      this.#zeroing.fill({ buffer, offset: 0 }, 0, heldBytes);
      this.zeroed = this.#zeroing.watch();
    } catch (error) {
      memory.free();
      throw error;
    }
    return memory;
  }

  /** The garbage collector owns its bytes, so a view that outlives `free` stays valid. */
  allocateHost(byteLength: number): HostMemory {
    const mirror = this.#pages(SharedArrayBuffer, this.#heldBytes(byteLength));
    const memory = this.#add({ buffer: this.#create(MEM_USE_HOST_PTR, mirror.length, mirror), byteLength, mirror }, 0);
    return { ...memory, bytes: mirror.subarray(0, byteLength) };
  }

  /** A buffer with no address, for the caller to release. Without `contents`, it starts with unknown ones. */
  createBuffer(byteLength: number, contents?: Uint8Array): Handle {
    return this.#create(contents ? MEM_COPY_HOST_PTR : 0, byteLength, contents ?? null);
  }

  find(address: number): Place | undefined {
    const found = this.#space.find(address);
    return found && { block: found.owner, buffer: found.owner.buffer, offset: found.offset };
  }

  /** It throws unless all the bytes lie in one block. */
  locate(address: number, byteLength: number): Place {
    const place = this.find(address);
    if (place && place.offset + byteLength <= place.block.byteLength) return place;
    const message = `${byteLength} bytes at ${address} are not in this device's memory. Check that it is not freed.`;
    throw new GpuActorsError('INVALID_ARGUMENT', message);
  }

  close(): void {
    for (const memory of this.#live) memory.free();
    this.#zeroing.close();
  }

  #add(block: Block, countedBytes: number): Memory {
    const address = this.#space.add(block, block.byteLength);
    const free = (): void => {
      if (!this.#live.delete(memory)) return;
      this.allocatedBytes -= countedBytes;
      this.#space.remove(address);
      this.#context.cl.clReleaseMemObject(block.buffer);
    };
    const memory = { address, byteLength: block.byteLength, free };
    this.#live.add(memory);
    this.allocatedBytes += countedBytes;
    return memory;
  }

  #create(flags: number, byteLength: number, host: Uint8Array | null): Handle {
    const { cl, handle } = this.#context;
    return create(`allocate ${byteLength} bytes`, (out) => cl.clCreateBuffer(handle, flags, byteLength, host, out));
  }

  #heldBytes(byteLength: number): number {
    if (!Number.isSafeInteger(byteLength) || byteLength < 0) {
      const message = `A size must be a whole number of bytes, not ${describe(byteLength)}.`;
      throw new GpuActorsError('INVALID_ARGUMENT', message);
    }
    const { name, maxBufferBytes } = this.#device;
    if (byteLength > maxBufferBytes)
      throw outOfMemory(`${name} allocates at most ${maxBufferBytes} bytes in one piece, not ${byteLength}.`);
    return Math.max(1, Math.ceil(byteLength / LINE_BYTES)) * LINE_BYTES;
  }

  #pages(Bytes: new (byteLength: number) => ArrayBufferLike, byteLength: number): Uint8Array {
    let all: Uint8Array;
    try {
      all = new Uint8Array(new Bytes(byteLength + PAGE_BYTES));
    } catch {
      throw outOfMemory(`The host could not allocate ${byteLength} bytes.`);
    }
    const start = PAGE_BYTES - (this.#context.cl.hostAddressOf(all) % PAGE_BYTES);
    return all.subarray(start, start + byteLength);
  }
}

/**
 * These carry a range of host memory to the device and back, and do nothing for device memory. A copy between a buffer
 * and its own host bytes is how OpenCL spells that, and is free where the device uses those in place.
 */
export function carryIn(stream: Stream, place: Place, byteLength: number): void {
  const bytes = mirrorAt(place, byteLength);
  if (bytes?.length) stream.write(place, bytes);
}

export function carryOut(stream: Stream, place: Place, byteLength: number): void {
  const bytes = mirrorAt(place, byteLength);
  if (bytes?.length) stream.read(bytes, place);
}

const mirrorAt = ({ block, offset }: Place, byteLength: number): Uint8Array | undefined =>
  block.mirror?.subarray(offset, offset + byteLength);

export const startOf = (block: Block): Place => ({ block, buffer: block.buffer, offset: 0 });
