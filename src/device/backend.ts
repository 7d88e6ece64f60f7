import type { MachineKernel } from '../compiler/ir/machine.js';

export interface DeviceInfo {
  readonly backend: 'cuda' | 'opencl' | 'cpu' | 'remote' | (string & {});
  readonly name: string;
  /** Why this device is in use, such as why `auto` passed over the GPU. */
  readonly reason: string;
}

/** Memory that kernels can address, aligned to 64 bytes. */
export interface Memory {
  readonly address: number;
  readonly byteLength: number;
  /** The caller sees to it that no queued work still uses the memory. Freeing twice does nothing. */
  free(): void;
}

/** Memory that the host can address too. After `free`, using `bytes` is useless but cannot harm device memory. */
export interface HostMemory extends Memory {
  readonly bytes: Uint8Array;
}

/** A loaded kernel. It stays loaded until it is released or its backend closes. */
export interface Program {
  release(): void;
}

/** One per kernel parameter: an address or a `number` for 32-bit and float types, or a `bigint` for `i64`. */
export type LaunchArguments = readonly (number | bigint)[];

/** A point in a queue, which other queues of the same backend can wait for. */
export type Marker = object;

/**
 * Runs its work in order, and overlaps with other queues where the device can. No method waits for the device, and
 * host arrays are borrowed until `finished` settles. Once work fails, the rest is dropped and `finished` rejects.
 */
export interface Queue {
  write(address: number, source: Uint8Array): void;
  read(target: Uint8Array, address: number): void;
  copy(target: number, source: number, byteLength: number): void;
  fill(address: number, byte: number, byteLength: number): void;
  launch(program: Program, groups: number, args: LaunchArguments): void;
  mark(): Marker;
  waitFor(marker: Marker): void;
  /** Settles once all the work queued so far has run. It keeps the process alive, and an idle queue does not. */
  finished(): Promise<void>;
  /** The queue is idle. */
  close(): void;
}

/** What a kind of device provides. Every failure is a `GpuActorsError`. */
export interface Backend {
  readonly info: Omit<DeviceInfo, 'reason'>;
  /** Zeroed, as far as any work queued later can tell. */
  allocate(byteLength: number): Memory;
  /** Zeroed. Copies from and to any part of it need no staging. */
  allocateHost(byteLength: number): HostMemory;
  /** The bytes now held by `allocate`. */
  readonly allocatedBytes: number;
  load(kernel: MachineKernel): Program;
  createQueue(): Queue;
  /** Releases everything that it handed out. Its queues are idle. */
  close(): Promise<void>;
}

/** A backend whose memory is the host's own. */
export interface CpuBackend extends Backend {
  readonly kind: 'cpu';
  /** How many groups of a queued launch run at the same time. */
  readonly threads: number;
  /** The size of the largest block that `allocate` could give now. */
  readonly availableBytes: number;
  /** Allocated memory in place. The view stays valid until that memory is freed. */
  view(address: number, byteLength: number): Uint8Array;
  /** The address of an array that lies in this backend's memory. */
  addressOf(array: ArrayBufferView): number | undefined;
  /** Runs a launch to its end on the calling thread, at the cost of a function call. */
  runHere(program: Program, groups: number, args: LaunchArguments): void;
}

/** A backend across a bus, where a kernel can stay resident and poll host memory. */
export interface GpuBackend extends Backend {
  readonly kind: 'gpu';
  /** How many multiprocessors it has. */
  readonly computeUnits: number;
  /**
   * Takes the right to keep a kernel resident, which one holder has per device and process, or gives nothing if it is
   * taken. Before any driver call that would wait for a running kernel, every backend on the device calls `park`,
   * which tells the resident kernel to end and need not wait for it.
   */
  claimResidency(park: () => void): Disposable | undefined;
  createQueue(): GpuQueue;
}

export interface GpuQueue extends Queue {
  /** Whether all its work has run, at the cost of one driver call. It throws if the device has failed. */
  isIdle(): boolean;
}

export type AnyBackend = CpuBackend | GpuBackend;
