// Host memory that a GPU can copy in place. OpenCL has no call that pins memory: the vendors' guides say that a buffer
// in host memory is pinned for as long as it is mapped, and that its mapping can then be the host's side of a copy.
import { GpuActorsError } from '../../base/errors.js';
import type { Context } from './context.js';
import type { OpenClDevice } from './discover.js';
import { MEM_ALLOC_HOST_PTR, MEM_USE_HOST_PTR, type Handle } from './library.js';
import { outOfMemory } from './status.js';

/** Drivers use host memory in place only if it starts on a page. */
const PAGE_BYTES = 4096;

export interface Pinned {
  readonly bytes: Uint8Array;
  /** To be called once. The bytes stay valid. */
  unpin(): void;
}

const pinnedFor = new WeakMap<ArrayBufferLike, Context>();

export const isPinned = (context: Context, array: Uint8Array): boolean => pinnedFor.get(array.buffer) === context;

/** Zeroed pages that the garbage collector owns. */
export function allocatePages({ cl }: Context, byteLength: number): Uint8Array {
  let all: Uint8Array;
  try {
    all = new Uint8Array(new SharedArrayBuffer(byteLength + PAGE_BYTES));
  } catch {
    throw outOfMemory(`The host could not allocate ${byteLength} bytes.`);
  }
  const start = PAGE_BYTES - (cl.hostAddressOf(all) % PAGE_BYTES);
  return all.subarray(start, start + byteLength);
}

/** Zeroed memory. If the driver will pin no more, it is ordinary memory, which is only slower. */
export function allocatePinned(device: OpenClDevice, context: Context, byteLength: number): Pinned {
  try {
    const pinned = (device.pinsOnlyItsOwnMemory ? pinDriverMemory : pinPages)(context, byteLength);
    pinnedFor.set(pinned.bytes.buffer, context);
    return { bytes: pinned.bytes, unpin: () => (pinnedFor.delete(pinned.bytes.buffer), pinned.unpin()) };
  } catch (error) {
    if (!(error instanceof GpuActorsError && error.code === 'OUT_OF_MEMORY')) throw error;
    return { bytes: allocatePages(context, byteLength), unpin: () => {} };
  }
}

/** This is preferred, since threads can share the memory and it is unpinned as soon as it is freed. */
function pinPages(context: Context, byteLength: number): Pinned {
  const bytes = allocatePages(context, byteLength);
  const { release } = mapNew(context, MEM_USE_HOST_PTR, byteLength, bytes);
  return { bytes, unpin: release };
}

const unreachable = new FinalizationRegistry<() => void>((release) => release());

/** A view of memory that the driver has taken back would end the process, so it is kept until no view is left. */
function pinDriverMemory(context: Context, byteLength: number): Pinned {
  const { address, release } = mapNew(context, MEM_ALLOC_HOST_PTR, byteLength);
  const bytes = new Uint8Array(context.cl.bufferAt(address, byteLength)).fill(0);
  return { bytes, unpin: () => unreachable.register(bytes.buffer, release) };
}

/** Creates a buffer and maps it. The context lasts until it is released, and releasing never throws. */
function mapNew(context: Context, flags: number, byteLength: number, pages?: Uint8Array) {
  const { cl, mappings } = context;
  const buffer: Handle = context.createBuffer(flags, byteLength, pages);
  let address: number;
  try {
    mappings.poll();
    address = mappings.map(buffer, byteLength);
  } catch (error) {
    cl.clReleaseMemObject(buffer);
    throw error;
  }
  context.retain();
  const release = (): void => {
    try {
      mappings.poll();
      mappings.unmap(buffer, address, pages);
    } catch {
      // The device has failed, and its queues report that.
    }
    cl.clReleaseMemObject(buffer);
    context.release();
  };
  return { address, release };
}
