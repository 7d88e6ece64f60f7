// The part of the CUDA driver API in use, under the names that the library exports, split by the thread that calls it.
import { bindingsOf, type CallsOf, type Out } from '../c-library.js';

const LIBRARY_NAME = process.platform === 'win32' ? 'nvcuda.dll' : 'libcuda.so.1';

const ON_EITHER_THREAD = {
  cuCtxSetCurrent: 'uintptr_t context',
  cuMemHostRegister_v2: 'uintptr_t hostAddress, size_t byteLength, uint flags',
  cuStreamDestroy_v2: 'uintptr_t stream',
  cuEventDestroy_v2: 'uintptr_t event',
} as const;

const GROUPS_AND_LANES = 'uint groupsX, uint groupsY, uint groupsZ, uint lanesX, uint lanesY, uint lanesZ';

/** The calls that are made on the event loop. None waits for a kernel. */
const DIRECT = {
  ...ON_EITHER_THREAD,
  cuGetErrorString: 'int status, _Out_ const char** text',

  cuDeviceGetCount: '_Out_ int* count',
  cuDeviceGet: '_Out_ int* device, int ordinal',
  cuDeviceGetName: 'void* text, int byteLength, int device',
  cuDeviceGetAttribute: '_Out_ int* value, int attribute, int device',
  cuDeviceTotalMem_v2: '_Out_ size_t* byteLength, int device',
  cuDeviceGetPCIBusId: 'void* text, int byteLength, int device',
  cuDeviceCanAccessPeer: '_Out_ int* can, int device, int peer',
  cuCtxGetLimit: '_Out_ size_t* value, int limit',
  cuFuncGetAttribute: '_Out_ int* value, int attribute, uintptr_t entry',

  cuMemAlloc_v2: '_Out_ uintptr_t* address, size_t byteLength',
  cuMemAllocManaged: '_Out_ uintptr_t* address, size_t byteLength, uint flags',
  cuMemHostGetDevicePointer_v2: '_Out_ uintptr_t* address, uintptr_t hostAddress, uint flags',

  cuStreamCreate: '_Out_ uintptr_t* stream, uint flags',
  cuStreamQuery: 'uintptr_t stream',
  cuStreamWaitEvent: 'uintptr_t stream, uintptr_t event, uint flags',
  cuEventCreate: '_Out_ uintptr_t* event, uint flags',
  cuEventRecord: 'uintptr_t event, uintptr_t stream',
  cuEventQuery: 'uintptr_t event',
  /** Not `_v2`, which drivers before 570 lack. */
  cuEventElapsedTime: '_Out_ float* milliseconds, uintptr_t start, uintptr_t end',

  cuMemcpyHtoDAsync_v2: 'uintptr_t address, uintptr_t hostAddress, size_t byteLength, uintptr_t stream',
  cuMemcpyDtoHAsync_v2: 'uintptr_t hostAddress, uintptr_t address, size_t byteLength, uintptr_t stream',
  /** The driver tells from the addresses which device, or pinned host memory, each side is. */
  cuMemcpyAsync: 'uintptr_t target, uintptr_t source, size_t byteLength, uintptr_t stream',
  cuMemsetD8Async: 'uintptr_t address, uint8_t byte, size_t byteLength, uintptr_t stream',
  /** `args` is the host address of one pointer per argument. The call copies the arguments. */
  cuLaunchKernel: `uintptr_t entry, ${GROUPS_AND_LANES}, uint shared, uintptr_t stream, uintptr_t args, uintptr_t extra`,
} as const;

/** The calls that take long or wait for running kernels, which are made only on a thread of their own. */
const SLOW = {
  ...ON_EITHER_THREAD,
  cuInit: 'uint flags',
  cuDevicePrimaryCtxRetain: '_Out_ uintptr_t* context, int device',
  cuDevicePrimaryCtxRelease_v2: 'int device',
  cuMemGetInfo_v2: '_Out_ size_t* freeBytes, _Out_ size_t* totalBytes',

  // These wait for every kernel in the context: see `IdleCalls`.
  cuCtxEnablePeerAccess: 'uintptr_t peer, uint flags',
  cuCtxSetLimit: 'int limit, size_t value',
  cuModuleLoadDataEx: '_Out_ uintptr_t* handle, const char* image, uint count, void* options, void* values',
  /** With lazy loading, which is the default, this is what puts the code on the device. */
  cuModuleGetFunction: '_Out_ uintptr_t* entry, uintptr_t handle, const char* name',
  cuModuleUnload: 'uintptr_t handle',
  cuMemFree_v2: 'uintptr_t address',
  cuMemHostUnregister: 'uintptr_t hostAddress',
} as const;

interface Exact {
  '_Out_ const char** text': Out<string | null>;
  'void* text': Uint8Array;
  /** PTX or a cubin. */
  'const char* image': string | Uint8Array;
  'void* options': Int32Array;
  'void* values': BigUint64Array;
}

export type DirectCalls = CallsOf<typeof DIRECT, Exact>;
export type SlowCalls = CallsOf<typeof SLOW, Exact>;

export const DIRECT_BINDINGS = bindingsOf(LIBRARY_NAME, DIRECT);
export const SLOW_BINDINGS = bindingsOf(LIBRARY_NAME, SLOW);
