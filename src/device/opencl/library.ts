// The bindings of the OpenCL loader.
import { bind, bindingsOf, loadKoffi, type CallsOf, type Out } from '../c-library.js';
import { startThread, type Thread } from '../library-thread.js';

export const [MEM_USE_HOST_PTR, MEM_ALLOC_HOST_PTR, MEM_COPY_HOST_PTR] = [1 << 3, 1 << 4, 1 << 5];

/** The type of a handle: a platform, device, context, queue, buffer, program, kernel or event. */
const H = 'uintptr_t';
const STATUS = '_Out_ int* status';
const CALLBACK = `${H} notify, ${H} data`;
const QUESTION = 'uint name, size_t room, void* answer, _Out_ size_t* length';
const ON_BUFFER = `${H} queue, ${H} buffer`;
const RANGE = 'size_t offset, size_t byteLength';
const SIZES = `uint dimensions, ${H} offsets, const size_t* workItems, const size_t* groupSize`;
/** The last three parameters of an enqueue call: the events to wait for, and a place for the command's own. */
const TAIL = `uint count, ${H} waits, _Out_ ${H}* event`;

/** The calls of OpenCL 1.2 that start a driver or run its compiler, which are made only on a thread of their own. */
const SLOW = {
  clGetPlatformIDs: 'uint room, void* platforms, _Out_ uint* count',
  clGetDeviceIDs: `${H} platform, uint64_t types, uint room, void* devices, _Out_ uint* count`,
  clCreateContext: `void* properties, uint count, const ${H}* devices, ${CALLBACK}, ${STATUS}`,
  clReleaseContext: `${H} context`,
  clBuildProgram: `${H} program, uint count, const ${H}* devices, const char* options, ${CALLBACK}`,
} as const;

/** The calls of OpenCL 1.2 that are made on the event loop. None waits for a command. */
const DIRECT = {
  clGetDeviceInfo: `${H} device, ${QUESTION}`,

  clCreateBuffer: `${H} context, uint64_t flags, size_t byteLength, void* host, ${STATUS}`,
  clCreateSubBuffer: `${H} buffer, uint64_t flags, uint type, void* region, ${STATUS}`,
  clReleaseMemObject: `${H} buffer`,

  clCreateProgramWithSource: `${H} context, uint count, const char** sources, ${H} lengths, ${STATUS}`,
  clGetProgramBuildInfo: `${H} program, ${H} device, ${QUESTION}`,
  clReleaseProgram: `${H} program`,
  clCreateKernel: `${H} program, const char* name, ${STATUS}`,
  clGetKernelInfo: `${H} kernel, ${QUESTION}`,
  clGetKernelArgInfo: `${H} kernel, uint index, ${QUESTION}`,
  clGetKernelWorkGroupInfo: `${H} kernel, ${H} device, ${QUESTION}`,
  clSetKernelArg: `${H} kernel, uint index, size_t byteLength, void* value`,
  clReleaseKernel: `${H} kernel`,

  clCreateCommandQueue: `${H} context, ${H} device, uint64_t properties, ${STATUS}`,
  clFlush: `${H} queue`,
  clReleaseCommandQueue: `${H} queue`,
  clEnqueueWriteBuffer: `${ON_BUFFER}, uint blocking, ${RANGE}, void* host, ${TAIL}`,
  clEnqueueReadBuffer: `${ON_BUFFER}, uint blocking, ${RANGE}, void* host, ${TAIL}`,
  clEnqueueCopyBuffer: `${H} queue, ${H} source, ${H} target, size_t sourceOffset, ${RANGE}, ${TAIL}`,
  clEnqueueFillBuffer: `${ON_BUFFER}, void* pattern, size_t patternBytes, ${RANGE}, ${TAIL}`,
  clEnqueueMapBuffer: `${ON_BUFFER}, uint blocking, uint64_t flags, ${RANGE}, ${TAIL}, ${STATUS}`,
  clEnqueueUnmapMemObject: `${ON_BUFFER}, ${H} address, ${TAIL}`,
  clEnqueueNDRangeKernel: `${H} queue, ${H} kernel, ${SIZES}, ${TAIL}`,
  clEnqueueBarrierWithWaitList: `${H} queue, uint count, const ${H}* waits, _Out_ ${H}* event`,
  clGetEventInfo: `${H} event, ${QUESTION}`,
  clGetEventProfilingInfo: `${H} event, ${QUESTION}`,
  clReleaseEvent: `${H} event`,
} as const;

/** The functions that return a handle or an address. The rest return zero, or a negative error code. */
const GIVES_POINTER = /^cl(Create|EnqueueMap)/;

type DirectCalls = CallsOf<typeof DIRECT, { '_Out_ size_t* length': Out | null }>;
export type SlowCalls = CallsOf<typeof SLOW>;

export interface Library extends DirectCalls {
  /** An array's address, which is valid while it is referenced. */
  hostAddressOf(array: Uint8Array): number;
  /** A view of memory that the driver owns. */
  bufferAt(address: number, byteLength: number): ArrayBuffer;
}

const LIBRARY_NAMES: Partial<Record<NodeJS.Platform, string>> = {
  win32: 'OpenCL.dll',
  darwin: '/System/Library/Frameworks/OpenCL.framework/OpenCL',
};

export const libraryName = (): string =>
  process.env.GPU_ACTORS_OPENCL_LIBRARY || (LIBRARY_NAMES[process.platform] ?? 'libOpenCL.so.1');

export const startDriverThread = (): Thread<SlowCalls> => startThread(bindingsOf(libraryName(), SLOW, GIVES_POINTER));

let library: Library | undefined;

/** Binds the OpenCL loader, and gives the same object each time. It throws if that cannot be loaded. */
export function loadLibrary(): Library {
  return (library ??= {
    ...bind<DirectCalls>(bindingsOf(libraryName(), DIRECT, GIVES_POINTER)),
    hostAddressOf: (array) => Number(loadKoffi().address(array)),
    bufferAt: (address, byteLength) => loadKoffi().view(BigInt(address), byteLength),
  });
}
