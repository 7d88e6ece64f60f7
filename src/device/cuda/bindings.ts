// The C prototypes of the calls in `driver.ts`.
import type { DirectCalls, SlowCalls } from './driver.js';
import type { Bindings } from '../library-thread.js';

const LIBRARY_NAME = process.platform === 'win32' ? 'nvcuda.dll' : 'libcuda.so.1';

const POINTER = 'uintptr_t';
const OUT_POINTER = '_Out_ uintptr_t *';
const OUT_SIZE = '_Out_ size_t *';
const OUT_INT = '_Out_ int *';

const DIRECT: Record<keyof DirectCalls, string[]> = {
  cuGetErrorString: ['int', '_Out_ const char **'],
  cuDeviceGetCount: [OUT_INT],
  cuDeviceGet: [OUT_INT, 'int'],
  cuDeviceGetName: ['void *', 'int', 'int'],
  cuDeviceGetAttribute: [OUT_INT, 'int', 'int'],
  cuDeviceTotalMem_v2: [OUT_SIZE, 'int'],
  cuDeviceGetPCIBusId: ['void *', 'int', 'int'],
  cuDeviceCanAccessPeer: [OUT_INT, 'int', 'int'],
  cuCtxSetCurrent: [POINTER],
  cuCtxGetLimit: [OUT_SIZE, 'int'],
  cuFuncGetAttribute: [OUT_INT, 'int', POINTER],
  cuMemAlloc_v2: [OUT_POINTER, 'size_t'],
  cuMemAllocManaged: [OUT_POINTER, 'size_t', 'uint'],
  cuMemHostRegister_v2: [POINTER, 'size_t', 'uint'],
  cuMemHostGetDevicePointer_v2: [OUT_POINTER, POINTER, 'uint'],
  cuStreamCreate: [OUT_POINTER, 'uint'],
  cuStreamQuery: [POINTER],
  cuStreamWaitEvent: [POINTER, POINTER, 'uint'],
  cuStreamDestroy_v2: [POINTER],
  cuEventCreate: [OUT_POINTER, 'uint'],
  cuEventRecord: [POINTER, POINTER],
  cuEventQuery: [POINTER],
  cuEventElapsedTime: ['_Out_ float *', POINTER, POINTER],
  cuEventDestroy_v2: [POINTER],
  cuMemcpyHtoDAsync_v2: [POINTER, POINTER, 'size_t', POINTER],
  cuMemcpyDtoHAsync_v2: [POINTER, POINTER, 'size_t', POINTER],
  cuMemcpyAsync: [POINTER, POINTER, 'size_t', POINTER],
  cuMemsetD8Async: [POINTER, 'uint8_t', 'size_t', POINTER],
  cuLaunchKernel: [POINTER, 'uint', 'uint', 'uint', 'uint', 'uint', 'uint', 'uint', POINTER, POINTER, POINTER],
};

const SLOW: Record<keyof SlowCalls, string[]> = {
  cuCtxSetCurrent: DIRECT.cuCtxSetCurrent,
  cuMemHostRegister_v2: DIRECT.cuMemHostRegister_v2,
  cuStreamDestroy_v2: DIRECT.cuStreamDestroy_v2,
  cuEventDestroy_v2: DIRECT.cuEventDestroy_v2,
  cuInit: ['uint'],
  cuDevicePrimaryCtxRetain: [OUT_POINTER, 'int'],
  cuDevicePrimaryCtxRelease_v2: ['int'],
  cuCtxEnablePeerAccess: [POINTER, 'uint'],
  cuCtxSetLimit: ['int', 'size_t'],
  cuModuleLoadDataEx: [OUT_POINTER, 'const char *', 'uint', 'void *', 'void *'],
  cuModuleGetFunction: [OUT_POINTER, POINTER, 'const char *'],
  cuModuleUnload: [POINTER],
  cuMemGetInfo_v2: [OUT_SIZE, OUT_SIZE],
  cuMemFree_v2: [POINTER],
  cuMemHostUnregister: [POINTER],
};

/** Every function returns a `CUresult`. */
function bindingsOf(functions: Record<string, string[]>): Bindings {
  const prototypes = Object.entries(functions).map(
    ([name, types]) => [name, `int ${name}(${types.join(', ')})`] as const,
  );
  return { library: LIBRARY_NAME, prototypes: Object.fromEntries(prototypes) };
}

export const DIRECT_BINDINGS = bindingsOf(DIRECT);
export const SLOW_BINDINGS = bindingsOf(SLOW);
