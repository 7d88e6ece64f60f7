// The part of the CUDA driver API in use, split by the thread that may call it, and its constants.
import type { Bindings, Thread } from '../library-thread.js';

/** A context, module, function, stream or event. */
export type Handle = number;
/** A `CUresult`. */
export type Status = number;
/** Where a call leaves a result. */
export type Out<T = number> = [T];

/**
 * The calls of the CUDA driver API that are made on the event loop, under the names that the library exports. None waits
 * for a kernel. Pointers are plain numbers, which hold any user-space or device address exactly.
 */
export interface DirectCalls {
  cuGetErrorString(status: Status, text: Out<string | null>): Status;

  cuDeviceGetCount(count: Out): Status;
  cuDeviceGet(device: Out, ordinal: number): Status;
  cuDeviceGetName(name: Uint8Array, byteLength: number, device: number): Status;
  cuDeviceGetAttribute(value: Out, attribute: number, device: number): Status;
  cuDeviceTotalMem_v2(byteLength: Out, device: number): Status;
  cuDeviceGetPCIBusId(id: Uint8Array, byteLength: number, device: number): Status;
  cuDeviceCanAccessPeer(can: Out, device: number, peer: number): Status;
  cuCtxSetCurrent(context: Handle): Status;
  cuCtxGetLimit(value: Out, limit: number): Status;
  cuFuncGetAttribute(value: Out, attribute: number, entry: Handle): Status;

  cuMemAlloc_v2(address: Out, byteLength: number): Status;
  cuMemAllocManaged(address: Out, byteLength: number, flags: number): Status;
  cuMemHostRegister_v2(hostAddress: number, byteLength: number, flags: number): Status;
  cuMemHostGetDevicePointer_v2(address: Out, hostAddress: number, flags: 0): Status;

  cuStreamCreate(stream: Out, flags: number): Status;
  cuStreamQuery(stream: Handle): Status;
  cuStreamWaitEvent(stream: Handle, event: Handle, flags: 0): Status;
  cuStreamDestroy_v2(stream: Handle): Status;
  cuEventCreate(event: Out, flags: number): Status;
  cuEventRecord(event: Handle, stream: Handle): Status;
  cuEventQuery(event: Handle): Status;
  /** Not `_v2`, which drivers before 570 lack. */
  cuEventElapsedTime(milliseconds: Out, start: Handle, end: Handle): Status;
  cuEventDestroy_v2(event: Handle): Status;

  cuMemcpyHtoDAsync_v2(address: number, hostAddress: number, byteLength: number, stream: Handle): Status;
  cuMemcpyDtoHAsync_v2(hostAddress: number, address: number, byteLength: number, stream: Handle): Status;
  /** The driver tells from the addresses which device, or pinned host memory, each side is. */
  cuMemcpyAsync(target: number, source: number, byteLength: number, stream: Handle): Status;
  cuMemsetD8Async(address: number, byte: number, byteLength: number, stream: Handle): Status;
  /** `parameters` is the host address of one pointer per argument. The call copies the arguments. */
  cuLaunchKernel(
    entry: Handle,
    groupsX: number,
    groupsY: number,
    groupsZ: number,
    lanesX: number,
    lanesY: number,
    lanesZ: number,
    dynamicSharedBytes: number,
    stream: Handle,
    parameters: number,
    extra: 0,
  ): Status;
}

type OnEitherThread = 'cuCtxSetCurrent' | 'cuMemHostRegister_v2' | 'cuStreamDestroy_v2' | 'cuEventDestroy_v2';

/** The calls that take long or wait for running kernels, which are made only on a thread of their own. */
export interface SlowCalls extends Pick<DirectCalls, OnEitherThread> {
  cuInit(flags: 0): Status;
  cuDevicePrimaryCtxRetain(context: Out, device: number): Status;
  cuDevicePrimaryCtxRelease_v2(device: number): Status;
  cuMemGetInfo_v2(freeBytes: Out, totalBytes: Out): Status;

  // These wait for every kernel in the context: see `IdleCalls`.
  cuCtxEnablePeerAccess(peer: Handle, flags: 0): Status;
  cuCtxSetLimit(limit: number, value: number): Status;
  /** `image` is PTX or a cubin. */
  cuModuleLoadDataEx(
    module: Out,
    image: string | Uint8Array,
    count: number,
    options: Int32Array,
    values: BigUint64Array,
  ): Status;
  /** With lazy loading, which is the default, this is what puts the code on the device. */
  cuModuleGetFunction(entry: Out, module: Handle, name: string): Status;
  cuModuleUnload(module: Handle): Status;
  cuMemFree_v2(address: number): Status;
  cuMemHostUnregister(hostAddress: number): Status;
}

export type DriverThread = Thread<SlowCalls>;

export interface Driver extends DirectCalls {
  /** Starts a thread for the slow calls, and for those of a library that needs a current context. */
  startThread<Calls = unknown>(...others: Bindings[]): Thread<SlowCalls & Calls>;
  /** Whether Linux has `/proc/modules`, which some sandboxes and small virtual machines lack. */
  listsKernelModules(): boolean;
  /**
   * A buffer's address, which is valid while it is referenced. Unlike a small typed array, a shared buffer never moves.
   */
  hostAddressOf(buffer: SharedArrayBuffer): number;
  /** A view of managed memory. Touching it once that is freed ends the process. */
  bufferAt(address: number, byteLength: number): ArrayBuffer;
}

export const SUCCESS = 0;
export const ERROR_INVALID_VALUE = 1;
export const ERROR_OUT_OF_MEMORY = 2;
export const ERROR_NO_DEVICE = 100;
export const ERROR_INVALID_IMAGE = 200;
export const ERROR_NO_BINARY_FOR_GPU = 209;
export const ERROR_INVALID_PTX = 218;
export const ERROR_UNSUPPORTED_PTX_VERSION = 222;
export const ERROR_NOT_READY = 600;
export const ERROR_LAUNCH_TIMEOUT = 702;
export const ERROR_HOST_MEMORY_ALREADY_REGISTERED = 712;
/** Faults in hardware or device code, which only a new process recovers from. */
export const STICKY_ERRORS: ReadonlySet<Status> = new Set([
  214, 220, 226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911,
]);

export const ATTRIBUTE_MAX_THREADS_PER_BLOCK = 1;
export const ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK = 8;
export const ATTRIBUTE_MULTIPROCESSOR_COUNT = 16;
export const ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR = 39;
export const ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75;
export const ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76;
export const ATTRIBUTE_CONCURRENT_MANAGED_ACCESS = 89;
export const FUNCTION_MAX_THREADS_PER_BLOCK = 0;
export const FUNCTION_LOCAL_SIZE_BYTES = 3;
export const LIMIT_STACK_SIZE = 0;
export const JIT_ERROR_LOG_BUFFER = 5;
export const JIT_ERROR_LOG_BUFFER_SIZE_BYTES = 6;
export const JIT_OPTIMIZATION_LEVEL = 7;
export const MEM_ATTACH_GLOBAL = 1;
export const MEMHOSTREGISTER_DEVICEMAP = 2;
export const STREAM_NON_BLOCKING = 1;
export const EVENT_DEFAULT = 0;
export const EVENT_DISABLE_TIMING = 2;
