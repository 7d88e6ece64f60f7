// The bindings of the OpenCL loader.
import { createRequire } from 'node:module';
import { startThread, type Thread } from '../library-thread.js';

/** A platform, device, context, queue, buffer, program, kernel or event. Any user-space address fits in a number. */
export type Handle = number;
/** Zero, or a negative error code. */
export type Status = number;
/** Where a call leaves a result. */
export type Out = [number];

export const [MEM_USE_HOST_PTR, MEM_ALLOC_HOST_PTR, MEM_COPY_HOST_PTR] = [1 << 3, 1 << 4, 1 << 5];

/** The last three arguments of an enqueue call: no events to wait for, and a place for the command's own. */
export type Tail = [count: 0, waits: 0, event: Out];
type Question = [name: number, byteLength: number, answer: Uint8Array | null, length: Out | null];

/** The calls of OpenCL 1.2 that start a driver or run its compiler, which are made only on a thread of their own. */
export interface SlowCalls {
  clGetPlatformIDs(room: number, platforms: BigUint64Array, count: Out): Status;
  clGetDeviceIDs(platform: Handle, types: number, room: number, devices: BigUint64Array, count: Out): Status;
  clCreateContext(properties: BigUint64Array, count: 1, devices: [Handle], notify: 0, data: 0, status: Out): Handle;
  clReleaseContext(context: Handle): Status;
  clBuildProgram(program: Handle, count: 1, devices: [Handle], options: string, notify: 0, data: 0): Status;
}

/** The calls of OpenCL 1.2 that are made on the event loop. None waits for a command. */
export interface Library {
  clGetDeviceInfo(device: Handle, ...question: Question): Status;

  clCreateBuffer(context: Handle, flags: number, byteLength: number, host: Uint8Array | null, status: Out): Handle;
  clCreateSubBuffer(buffer: Handle, flags: 0, type: number, region: BigUint64Array, status: Out): Handle;
  clReleaseMemObject(buffer: Handle): Status;

  clCreateProgramWithSource(context: Handle, count: 1, sources: [string], lengths: 0, status: Out): Handle;
  clGetProgramBuildInfo(program: Handle, device: Handle, ...question: Question): Status;
  clReleaseProgram(program: Handle): Status;
  clCreateKernel(program: Handle, name: string, status: Out): Handle;
  clGetKernelInfo(kernel: Handle, ...question: Question): Status;
  clGetKernelArgInfo(kernel: Handle, index: number, ...question: Question): Status;
  clGetKernelWorkGroupInfo(kernel: Handle, device: Handle, ...question: Question): Status;
  clSetKernelArg(kernel: Handle, index: number, byteLength: number, value: ArrayBufferView): Status;
  clReleaseKernel(kernel: Handle): Status;

  clCreateCommandQueue(context: Handle, device: Handle, properties: number, status: Out): Handle;
  clFlush(queue: Handle): Status;
  clReleaseCommandQueue(queue: Handle): Status;
  clEnqueueWriteBuffer(queue: Handle, buffer: Handle, ...rest: [...Transfer, ...Tail]): Status;
  clEnqueueReadBuffer(queue: Handle, buffer: Handle, ...rest: [...Transfer, ...Tail]): Status;
  clEnqueueCopyBuffer(queue: Handle, source: Handle, target: Handle, ...rest: [...Copy, ...Tail]): Status;
  clEnqueueFillBuffer(queue: Handle, buffer: Handle, ...rest: [...Fill, ...Tail]): Status;
  clEnqueueMapBuffer(queue: Handle, buffer: Handle, ...rest: [...Mapping, ...Tail, status: Out]): number;
  clEnqueueUnmapMemObject(queue: Handle, buffer: Handle, address: number, ...tail: Tail): Status;
  clEnqueueNDRangeKernel(queue: Handle, kernel: Handle, ...rest: [...Range, ...Tail]): Status;
  clEnqueueBarrierWithWaitList(queue: Handle, count: 1, waits: [Handle], event: Out): Status;
  clGetEventInfo(event: Handle, ...question: Question): Status;
  clGetEventProfilingInfo(event: Handle, ...question: Question): Status;
  clReleaseEvent(event: Handle): Status;

  /** An array's address, which is valid while it is referenced. */
  hostAddressOf(array: Uint8Array): number;
  /** A view of memory that the driver owns. */
  bufferAt(address: number, byteLength: number): ArrayBuffer;
}

type Transfer = [blocking: 0, offset: number, byteLength: number, host: Uint8Array];
type Copy = [sourceOffset: number, targetOffset: number, byteLength: number];
type Fill = [pattern: Uint8Array, patternBytes: number, offset: number, byteLength: number];
type Mapping = [blocking: 0, flags: number, offset: number, byteLength: number];
type Range = [dimensions: number, offset: 0, workItems: readonly number[], groupSize: readonly number[]];

const H = 'uintptr_t';
const STATUS = '_Out_ int *';
const QUESTION = 'uint, size_t, void *, _Out_ size_t *';
const TAIL = `uint, ${H}, _Out_ ${H} *`;

/** The functions that return a handle or an address. The rest return a status. */
const GIVES_POINTER = /^cl(Create|EnqueueMap)/;

const SLOW: Record<keyof SlowCalls, string> = {
  clGetPlatformIDs: 'uint, void *, _Out_ uint *',
  clGetDeviceIDs: `${H}, uint64_t, uint, void *, _Out_ uint *`,
  clCreateContext: `void *, uint, const ${H} *, ${H}, ${H}, ${STATUS}`,
  clReleaseContext: H,
  clBuildProgram: `${H}, uint, const ${H} *, const char *, ${H}, ${H}`,
};

const DIRECT: Record<Exclude<keyof Library, 'hostAddressOf' | 'bufferAt'>, string> = {
  clGetDeviceInfo: `${H}, ${QUESTION}`,
  clCreateBuffer: `${H}, uint64_t, size_t, void *, ${STATUS}`,
  clCreateSubBuffer: `${H}, uint64_t, uint, void *, ${STATUS}`,
  clReleaseMemObject: H,
  clCreateProgramWithSource: `${H}, uint, const char **, ${H}, ${STATUS}`,
  clGetProgramBuildInfo: `${H}, ${H}, ${QUESTION}`,
  clReleaseProgram: H,
  clCreateKernel: `${H}, const char *, ${STATUS}`,
  clGetKernelInfo: `${H}, ${QUESTION}`,
  clGetKernelArgInfo: `${H}, uint, ${QUESTION}`,
  clGetKernelWorkGroupInfo: `${H}, ${H}, ${QUESTION}`,
  clSetKernelArg: `${H}, uint, size_t, void *`,
  clReleaseKernel: H,
  clCreateCommandQueue: `${H}, ${H}, uint64_t, ${STATUS}`,
  clFlush: H,
  clReleaseCommandQueue: H,
  clEnqueueWriteBuffer: `${H}, ${H}, uint, size_t, size_t, void *, ${TAIL}`,
  clEnqueueReadBuffer: `${H}, ${H}, uint, size_t, size_t, void *, ${TAIL}`,
  clEnqueueCopyBuffer: `${H}, ${H}, ${H}, size_t, size_t, size_t, ${TAIL}`,
  clEnqueueFillBuffer: `${H}, ${H}, void *, size_t, size_t, size_t, ${TAIL}`,
  clEnqueueMapBuffer: `${H}, ${H}, uint, uint64_t, size_t, size_t, ${TAIL}, ${STATUS}`,
  clEnqueueUnmapMemObject: `${H}, ${H}, ${H}, ${TAIL}`,
  clEnqueueNDRangeKernel: `${H}, ${H}, uint, ${H}, const size_t *, const size_t *, ${TAIL}`,
  clEnqueueBarrierWithWaitList: `${H}, uint, const ${H} *, _Out_ ${H} *`,
  clGetEventInfo: `${H}, ${QUESTION}`,
  clGetEventProfilingInfo: `${H}, ${QUESTION}`,
  clReleaseEvent: H,
};

const LIBRARY_NAMES: Partial<Record<NodeJS.Platform, string>> = {
  win32: 'OpenCL.dll',
  darwin: '/System/Library/Frameworks/OpenCL.framework/OpenCL',
};

export const libraryName = (): string =>
  process.env.GPU_ACTORS_OPENCL_LIBRARY || (LIBRARY_NAMES[process.platform] ?? 'libOpenCL.so.1');

const prototypesOf = (functions: Record<string, string>): [name: string, prototype: string][] =>
  Object.entries(functions).map(([name, types]) => [name, `${GIVES_POINTER.test(name) ? H : 'int'} ${name}(${types})`]);

export const startDriverThread = (): Thread<SlowCalls> =>
  startThread({ library: libraryName(), prototypes: Object.fromEntries(prototypesOf(SLOW)) });

let library: Library | undefined;

/** Binds the OpenCL loader, and gives the same object each time. It throws if that cannot be loaded. */
export function loadLibrary(): Library {
  if (library) return library;
  const koffi = createRequire(import.meta.url)('koffi') as typeof import('koffi');
  const loaded = koffi.load(libraryName());
  const functions = prototypesOf(DIRECT).map(([name, prototype]) => [name, loaded.func(prototype)]);
  const hostAddressOf = (array: Uint8Array) => Number(koffi.address(array));
  const bufferAt = (address: number, byteLength: number) => koffi.view(BigInt(address), byteLength);
  return (library = { ...Object.fromEntries(functions), hostAddressOf, bufferAt } as Library);
}
