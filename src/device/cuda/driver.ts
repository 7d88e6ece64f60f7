// The CUDA driver as the rest of this folder sees it, and its constants.
import type { Bindings, Status } from '../c-library.js';
import type { Thread } from '../library-thread.js';
import type { DirectCalls, SlowCalls } from './bindings.js';

export type DriverThread = Thread<SlowCalls>;

export interface Driver extends DirectCalls {
  /** Starts a thread for the slow calls, and for those of a library that needs a current context. */
  startThread<Calls = unknown>(...others: Bindings[]): Thread<SlowCalls & Calls>;
  /** Whether Linux has `/proc/modules`, which some sandboxes and small virtual machines lack. */
  listsKernelModules(): boolean;
  /** The address is valid while the buffer is referenced. Unlike a small typed array, a shared buffer never moves. */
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
