import { constants } from 'node:buffer';
import { setImmediate } from 'node:timers/promises';
import { GpuActorsError } from '../../base/errors.js';
import { roundUp } from '../../schema/layout.js';
import { isOutOfMemory, MIN_BACKGROUND_BYTES } from '../allocator.js';
import type { HostMemory, Memory } from '../backend.js';
import type { Status } from '../c-library.js';
import { sharedBytes } from '../checks.js';
import type { Context } from './context.js';
import * as CU from './driver.js';
import type { DriverThread } from './driver.js';
import type { MappedRange } from './mapped-ranges.js';

/** Linux on Arm servers may use 64 KiB pages. */
const PAGE_BYTES = process.arch === 'arm64' ? 65536 : 4096;
/** The host clears this much managed memory in about a millisecond, page faults included. */
const CLEARED_BYTES_PER_TURN = 2 ** 20;

/** The part of a buffer that is pinned. */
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

/** Device memory with unknown contents, to be freed once. */
export function allocateUncleared(context: Context, byteLength: number): Memory {
  // The driver refuses to allocate nothing.
  const address = context.api.get(`allocate ${byteLength} bytes`, (out) =>
    context.enter().cuMemAlloc_v2(out, Math.max(byteLength, 1)),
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
 * Zeroed host memory that can be mapped into the device, to be freed once. The garbage collector owns it, not the
 * driver, so a view that outlives `free` stays valid.
 */
export function allocatePinnable(context: Context, byteLength: number) {
  const { api } = context;
  // Whole pages, since no two registrations may share one.
  const pinnedBytes = roundUp(byteLength || 1, PAGE_BYTES);
  const { buffer } = sharedBytes(pinnedBytes + PAGE_BYTES);
  const bufferAddress = api.driver.hostAddressOf(buffer);
  const hostAddress = roundUp(bufferAddress, PAGE_BYTES);
  const start = hostAddress - bufferAddress;
  const registration = [hostAddress, pinnedBytes, CU.MEMHOSTREGISTER_DEVICEMAP] as const;
  let range: MappedRange | undefined;
  let isFreed = false;

  const unregister = async (thread: DriverThread): Promise<void> => {
    await thread.cuMemHostUnregister(hostAddress);
    registered.delete(buffer);
  };

  function map(status: Status): void {
    // Reading `address` may have overtaken the background pinning, or met it.
    if (range) return;
    if (status !== CU.ERROR_HOST_MEMORY_ALREADY_REGISTERED) api.check(`pin ${byteLength} bytes of host memory`, status);
    registered.add(buffer);
    if (isFreed) return context.releases.add(unregister, pinnedBytes);
    const address = api.get('map host memory', (out) =>
      context.enter().cuMemHostGetDevicePointer_v2(out, hostAddress, 0),
    );
    context.mapped.add((range = { address, hostAddress, byteLength: pinnedBytes }));
    pinnings.set(buffer, { context, bufferAddress, start, end: start + pinnedBytes });
  }

  return {
    byteLength,
    bytes: new Uint8Array(buffer, start, byteLength),
    /** Reading it pins the memory now, unless that is pinned or freed. */
    get address() {
      if (!range && !isFreed) map(context.enter().cuMemHostRegister_v2(...registration));
      return range?.address ?? 0;
    },
    /** Pins it on the driver's thread, which may hold the context's lock meanwhile. Until then its copies are staged. */
    pinInBackground: () =>
      context.whenIdle(async (thread) => {
        if (!range && !isFreed) map(await thread.cuMemHostRegister_v2(...registration));
      }),
    free() {
      isFreed = true;
      if (pinnings.delete(buffer)) context.mapped.delete(range!);
      if (registered.has(buffer)) context.releases.add(unregister, pinnedBytes);
    },
  };
}

/** Zeroed host memory that is pinned at once, to be freed once. */
export function allocatePinned(context: Context, byteLength: number): HostMemory {
  const memory = allocatePinnable(context, byteLength);
  try {
    // Reading the address pins it.
    return { ...memory, address: memory.address };
  } catch (error) {
    memory.free();
    throw error;
  }
}

/**
 * Zeroed host memory for a caller that cannot await, to be freed once. It is pinned at once if that is quick, and in the
 * background if it is large, the driver is busy, or earlier frees have to make room first.
 */
export function allocateHost(context: Context, byteLength: number): HostMemory {
  try {
    if (byteLength < MIN_BACKGROUND_BYTES && !context.idleCalls.isCalling) return allocatePinned(context, byteLength);
  } catch (error) {
    if (!isOutOfMemory(error) || !context.releases.arePending) throw error;
  }
  const memory = allocatePinnable(context, byteLength);
  // If it cannot be pinned, its copies are only slower.
  memory.pinInBackground().catch(() => {});
  return memory;
}

/** Zeroes memory a part in each turn of the event loop. */
export async function clearInBackground({ bytes }: HostMemory): Promise<void> {
  for (let done = 0; done < bytes.length; done += CLEARED_BYTES_PER_TURN) {
    await setImmediate();
    bytes.fill(0, done, done + CLEARED_BYTES_PER_TURN);
  }
}

const unreachable = new FinalizationRegistry<() => void>((release) => release());

/**
 * Managed memory with unknown contents, to be freed once. Touching it after the driver has taken it back would end the
 * process, so it and its context are kept after `free` until the last view has been collected.
 */
export function allocateManaged(context: Context, byteLength: number): HostMemory {
  if (byteLength > constants.MAX_LENGTH) {
    const message = `The host cannot address ${byteLength} bytes as one array. Ask for at most ${constants.MAX_LENGTH}.`;
    throw new GpuActorsError('OUT_OF_MEMORY', message);
  }
  const heldBytes = Math.max(byteLength, 1);
  const address = context.api.get(`allocate ${byteLength} bytes of shared memory`, (out) =>
    context.enter().cuMemAllocManaged(out, heldBytes, CU.MEM_ATTACH_GLOBAL),
  );
  const buffer = context.api.driver.bufferAt(address, heldBytes);
  const release = managedRelease(context.retain(), address);
  const bytes = new Uint8Array(buffer, 0, byteLength);
  return { address, byteLength, bytes, free: () => unreachable.register(buffer, release) };
}

/** Frees managed memory. It is defined here, since a closure in the buffer's scope would keep the buffer alive. */
const managedRelease = (context: Context, address: number) => (): void => {
  context.releases.add((thread) => thread.cuMemFree_v2(address));
  void context.release();
};
