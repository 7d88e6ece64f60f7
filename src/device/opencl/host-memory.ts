// Host memory that a GPU can copy in place. OpenCL has no call that pins memory: the vendors' guides say that a buffer
// in host memory is pinned for as long as it is mapped, and that its mapping can then be the host's side of a copy.
import { sleep, systemClock } from '../../base/clock.js';
import { isOutOfMemory } from '../allocator.js';
import type { Handle } from '../c-library.js';
import { sharedBytes } from '../checks.js';
import type { Context } from './context.js';
import type { OpenClDevice } from './discover.js';
import { MEM_ALLOC_HOST_PTR, MEM_USE_HOST_PTR } from './library.js';

/** Drivers use host memory in place only if it starts on a page. */
const PAGE_BYTES = 4096;
/** How long the event loop polls for a map. */
const MAX_MAP_MS = 5;

export interface Pinned {
  readonly bytes: Uint8Array;
  /** Unpins the memory, once. The bytes stay valid. */
  unpin(): void;
}

const pinnedFor = new WeakMap<ArrayBufferLike, Context>();

export const isPinned = (context: Context, array: Uint8Array): boolean => pinnedFor.get(array.buffer) === context;

/** Zeroed pages that the garbage collector owns. */
export function allocatePages({ cl }: Context, byteLength: number): Uint8Array {
  const all = sharedBytes(byteLength + PAGE_BYTES);
  const start = PAGE_BYTES - (cl.hostAddressOf(all) % PAGE_BYTES);
  return all.subarray(start, start + byteLength);
}

/**
 * Zeroed pinned memory, for a caller that cannot await. A driver may hold a map back behind a kernel, so one that does
 * not end at once is given up. Then, or if the driver will pin no more, it is ordinary memory, which is only slower.
 */
export function allocatePinned(device: OpenClDevice, context: Context, byteLength: number): Pinned {
  const mapping = startMapping(device, context, byteLength);
  const untilMs = performance.now() + MAX_MAP_MS;
  let pinned = mapping?.poll();
  while (mapping && !pinned && performance.now() < untilMs) pinned = mapping.poll();
  if (!pinned) mapping?.release();
  return pinned ?? ordinary(context, byteLength);
}

/** The same, for a caller that can wait for the map. */
export async function awaitPinned(device: OpenClDevice, context: Context, byteLength: number): Promise<Pinned> {
  const mapping = startMapping(device, context, byteLength);
  let pinned: Pinned | undefined;
  while (mapping && !(pinned = mapping.poll())) await sleep(systemClock, 1);
  return pinned ?? ordinary(context, byteLength);
}

const ordinary = (context: Context, size: number): Pinned => ({ bytes: allocatePages(context, size), unpin() {} });

const unreachable = new FinalizationRegistry<() => void>((release) => release());

/** Creates a buffer and starts to map it, or gives nothing if the driver will pin no more. */
function startMapping(device: OpenClDevice, context: Context, byteLength: number) {
  const { cl, mappings } = context;
  let [buffer, address]: Handle[] = [0, 0];
  // Our own pages are preferred, since threads can share them and they are unpinned as soon as they are freed.
  const pages = device.pinsOnlyItsOwnMemory ? undefined : allocatePages(context, byteLength);
  try {
    buffer = context.createBuffer(pages ? MEM_USE_HOST_PTR : MEM_ALLOC_HOST_PTR, byteLength, pages);
    address = mappings.map(buffer, byteLength);
  } catch (error) {
    if (buffer) cl.clReleaseMemObject(buffer);
    if (isOutOfMemory(error)) return undefined;
    throw error;
  }
  const command = mappings.last!;
  const release = unmapper(context.retain(), buffer, address, pages);
  /** Gives the memory once the map has ended. If the map has failed, it releases the buffer and throws. */
  function poll(): Pinned | undefined {
    try {
      mappings.poll();
    } catch (error) {
      release();
      throw error;
    }
    if (command.event !== undefined) return undefined;
    const bytes = (pages ?? new Uint8Array(cl.bufferAt(address, byteLength))).fill(0);
    pinnedFor.set(bytes.buffer, context);
    const unpin = (): void => {
      pinnedFor.delete(bytes.buffer);
      // Touching memory that the driver has taken back would end the process, so that is kept until no view is left.
      if (pages) release();
      else unreachable.register(bytes.buffer, release);
    };
    return { bytes, unpin };
  }
  return { poll, release };
}

/** Unmaps and releases a buffer, without throwing. It is apart, since a closure in the view's scope would keep that. */
const unmapper = (context: Context, buffer: Handle, address: number, pages?: Uint8Array) => (): void => {
  try {
    context.mappings.poll();
    context.mappings.unmap(buffer, address, pages);
  } catch {
    // The device has failed, and its queues report that.
  }
  context.cl.clReleaseMemObject(buffer);
  context.release();
};
