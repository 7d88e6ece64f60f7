import { createRequire } from 'node:module';
import type { Driver } from './driver.js';

const LIBRARY_NAME = process.platform === 'win32' ? 'nvcuda.dll' : 'libcuda.so.1';

const POINTER = 'uintptr_t';
const OUT_POINTER = '_Out_ uintptr_t *';
const OUT_SIZE = '_Out_ size_t *';
const OUT_INT = '_Out_ int *';

/** Every function returns a `CUresult`. */
const PARAMETERS: Record<Exclude<keyof Driver, 'hostAddressOf' | 'bufferAt'>, string[]> = {
  cuInit: ['uint'],
  cuGetErrorString: ['int', '_Out_ const char **'],
  cuDeviceGetCount: [OUT_INT],
  cuDeviceGet: [OUT_INT, 'int'],
  cuDeviceGetName: ['void *', 'int', 'int'],
  cuDeviceGetAttribute: [OUT_INT, 'int', 'int'],
  cuDeviceTotalMem_v2: [OUT_SIZE, 'int'],
  cuDeviceGetPCIBusId: ['void *', 'int', 'int'],
  cuDeviceCanAccessPeer: [OUT_INT, 'int', 'int'],
  cuDevicePrimaryCtxRetain: [OUT_POINTER, 'int'],
  cuDevicePrimaryCtxRelease_v2: ['int'],
  cuCtxSetCurrent: [POINTER],
  cuCtxEnablePeerAccess: [POINTER, 'uint'],
  cuModuleLoadDataEx: [OUT_POINTER, 'const char *', 'uint', 'void *', 'void *'],
  cuModuleGetFunction: [OUT_POINTER, POINTER, 'const char *'],
  cuFuncGetAttribute: [OUT_INT, 'int', POINTER],
  cuModuleUnload: [POINTER],
  cuMemAlloc_v2: [OUT_POINTER, 'size_t'],
  cuMemAllocManaged: [OUT_POINTER, 'size_t', 'uint'],
  cuMemGetInfo_v2: [OUT_SIZE, OUT_SIZE],
  cuMemFree_v2: [POINTER],
  cuMemHostRegister_v2: [POINTER, 'size_t', 'uint'],
  cuMemHostGetDevicePointer_v2: [OUT_POINTER, POINTER, 'uint'],
  cuMemHostUnregister: [POINTER],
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

let driver: Driver | undefined;

/** Binds NVIDIA's driver library, and gives the same object each time. It rejects if the library cannot be loaded. */
export async function loadDriver(): Promise<Driver> {
  if (driver) return driver;
  // `require` is quicker than `import`, and `auto` pays for this on every machine that has no GPU.
  const koffi = createRequire(import.meta.url)('koffi') as typeof import('koffi');
  const library = koffi.load(LIBRARY_NAME);
  const functions = Object.entries(PARAMETERS).map(([name, parameters]) => [
    name,
    library.func(`int ${name}(${parameters.join(', ')})`),
  ]);
  const hostAddressOf = (buffer: SharedArrayBuffer) => Number(koffi.address(new Uint8Array(buffer)));
  const bufferAt = (address: number, byteLength: number) => koffi.view(BigInt(address), byteLength);
  return (driver = { ...Object.fromEntries(functions), hostAddressOf, bufferAt } as Driver);
}
