import { constants } from 'node:buffer';
import { setImmediate } from 'node:timers/promises';
import { GpuActorsError } from '../../base/errors.js';
import type { HostMemory, Memory } from '../backend.js';
import type { Context } from './context.js';
import { ERROR_OUT_OF_MEMORY, MEM_ATTACH_GLOBAL, MEMHOSTREGISTER_DEVICEMAP, type Status } from './driver.js';

/** Linux on Arm servers may use 64 KiB pages. */
const PAGE_BYTES = process.arch === 'arm64' ? 65536 : 4096;
/** The host clears this much managed memory in about a millisecond, page faults included. */
const CLEARED_BYTES_PER_TURN = 2 ** 20;

/** The registered part of a buffer. */
interface Pinning {
  readonly context: Context;
  /** The host address of the buffer's first byte. */
  readonly bufferAddress: number;
  readonly start: number;
  readonly end: number;
}
const pinnings = new WeakMap<ArrayBufferLike, Pinning>();
/** Keeps each buffer from the garbage collector for as long as the driver knows its pages. */
const registered = new Set<SharedArrayBuffer>();

/** The host address of an array that the device can copy in place. */
export function pinnedAddressOf(context: Context, { buffer, byteOffset, byteLength }: Uint8Array): number | undefined {
  const pinning = pinnings.get(buffer);
  if (pinning?.context !== context || byteOffset < pinning.start || byteOffset + byteLength > pinning.end)
    return undefined;
  return pinning.bufferAddress + byteOffset;
}

/** Device memory that holds whatever it held before, to be freed once. */
export function allocateUncleared(context: Context, byteLength: number): Memory {
  // The driver refuses to allocate nothing.
  const address = context.api.get(`allocate ${byteLength} bytes`, (out) =>
    context.withRoom((driver) => driver.cuMemAlloc_v2(out, Math.max(byteLength, 1))),
  );
  return { address, byteLength, free: () => context.releases.add((thread) => thread.cuMemFree_v2(address)) };
}

/** Zeroed device memory, to be freed once. */
export function allocateDevice(context: Context, byteLength: number): Memory {
  const memory = allocateUncleared(context, byteLength);
  try {
    context.zero(memory.address, Math.max(byteLength, 1));
  } catch (error) {
    memory.free();
    throw error;
  }
  return memory;
}

/**
 * Zeroed host memory that is mapped into the device, to be freed once. The garbage collector owns it, not the driver,
 * so a view that outlives `free` stays valid.
 */
export function allocatePinned(context: Context, byteLength: number): HostMemory {
  const pages = pagesFor(context, byteLength);
  const status = context.withRoom((driver) =>
    driver.cuMemHostRegister_v2(pages.hostAddress, pages.byteLength, MEMHOSTREGISTER_DEVICEMAP),
  );
  return mapPinned(context, pages, status);
}

/** The same, pinned on the driver's thread: that takes about 0.1 s for each GiB. */
export async function allocatePinnedInBackground(context: Context, byteLength: number): Promise<HostMemory> {
  const pages = pagesFor(context, byteLength);
  const pin = () => context.thread.cuMemHostRegister_v2(pages.hostAddress, pages.byteLength, MEMHOSTREGISTER_DEVICEMAP);
  let status = await pin();
  if (status === ERROR_OUT_OF_MEMORY && context.releases.arePending) status = await context.releases.flush().then(pin);
  if (context.idleCalls.isCalling) await context.idleCalls.whenCallable();
  return mapPinned(context, pages, status);
}

/** Whole pages of the host, since no two registrations may share one, and the bytes in them that were asked for. */
interface Pages {
  readonly hostAddress: number;
  readonly byteLength: number;
  readonly bytes: Uint8Array<SharedArrayBuffer>;
}

function pagesFor(context: Context, byteLength: number): Pages {
  const pinnedBytes = Math.max(Math.ceil(byteLength / PAGE_BYTES), 1) * PAGE_BYTES;
  const buffer = createBuffer(pinnedBytes + PAGE_BYTES);
  const bufferAddress = context.api.driver.hostAddressOf(buffer);
  const hostAddress = Math.ceil(bufferAddress / PAGE_BYTES) * PAGE_BYTES;
  return {
    hostAddress,
    byteLength: pinnedBytes,
    bytes: new Uint8Array(buffer, hostAddress - bufferAddress, byteLength),
  };
}

/** `status` is that of registering the pages. */
function mapPinned(context: Context, { hostAddress, byteLength, bytes }: Pages, status: Status): HostMemory {
  const { api } = context;
  const { buffer, byteOffset: start } = bytes;
  api.check(`pin ${bytes.length} bytes of host memory`, status);
  registered.add(buffer);
  const unpin = () =>
    context.releases.add(async (thread) => {
      await thread.cuMemHostUnregister(hostAddress);
      registered.delete(buffer);
    }, byteLength);

  let address;
  try {
    address = api.get('map host memory', (out) => context.enter().cuMemHostGetDevicePointer_v2(out, hostAddress, 0));
  } catch (error) {
    unpin();
    throw error;
  }
  const range = { address, hostAddress, byteLength };
  context.mapped.add(range);
  pinnings.set(buffer, { context, bufferAddress: hostAddress - start, start, end: start + byteLength });
  const free = () => {
    pinnings.delete(buffer);
    context.mapped.delete(range);
    unpin();
  };
  return { address, byteLength: bytes.length, bytes, free };
}

/** Zeroed managed memory, to be freed once. */
export function allocateManaged(context: Context, byteLength: number): HostMemory {
  const memory = allocateManagedUncleared(context, byteLength);
  memory.bytes.fill(0);
  return memory;
}

/** The same, cleared a part in each turn of the event loop. */
export async function allocateManagedInBackground(context: Context, byteLength: number): Promise<HostMemory> {
  if (context.idleCalls.isCalling) await context.idleCalls.whenCallable();
  const memory = allocateManagedUncleared(context, byteLength);
  for (let done = 0; done < byteLength; done += CLEARED_BYTES_PER_TURN) {
    await setImmediate();
    memory.bytes.fill(0, done, done + CLEARED_BYTES_PER_TURN);
  }
  return memory;
}

const unreachable = new FinalizationRegistry<() => void>((release) => release());

/**
 * A view of memory that the driver has taken back would end the process. So the memory, and the context that it dies
 * with, are kept after `free` until the last view has been collected as well.
 */
function allocateManagedUncleared(context: Context, byteLength: number): HostMemory {
  if (byteLength > constants.MAX_LENGTH) {
    const message = `The host cannot address ${byteLength} bytes as one array. Ask for at most ${constants.MAX_LENGTH}.`;
    throw new GpuActorsError('OUT_OF_MEMORY', message);
  }
  const heldBytes = Math.max(byteLength, 1);
  const address = context.api.get(`allocate ${byteLength} bytes of shared memory`, (out) =>
    context.withRoom((driver) => driver.cuMemAllocManaged(out, heldBytes, MEM_ATTACH_GLOBAL)),
  );
  const buffer = context.api.driver.bufferAt(address, heldBytes);
  const release = managedRelease(context.retain(), address);
  const bytes = new Uint8Array(buffer, 0, byteLength);
  return { address, byteLength, bytes, free: () => unreachable.register(buffer, release) };
}

/** Made apart from the buffer, which a closure in the same scope would keep alive. */
const managedRelease = (context: Context, address: number) => (): void => {
  context.releases.add((thread) => thread.cuMemFree_v2(address));
  void context.release();
};

function createBuffer(byteLength: number): SharedArrayBuffer {
  try {
    // The view is made here because its length has a limit of its own.
    return new Uint8Array(new SharedArrayBuffer(byteLength)).buffer;
  } catch (cause) {
    const message = `The host could not allocate ${byteLength} bytes. Release memory, or ask for less at a time.`;
    throw new GpuActorsError('OUT_OF_MEMORY', message, { cause });
  }
}
