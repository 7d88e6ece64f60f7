// The interface between the library and a kind of device. Its comments are the specification for a back end's author.
import type { MachineKernel } from '../compiler/ir/machine.js';
import type { Storage } from '../schema/storage.js';

export interface DeviceInfo extends DeviceDescription {
  /** Why this device is in use, such as why `auto` passed over the GPU. */
  readonly reason: string;
}

/** `shared` is unified memory. Kernels can only read `constant` and `texture` memory, which have caches of their own. */
export type MemoryKind = 'device' | 'pinned' | 'shared' | 'constant' | 'texture';

export type NativeLanguage = 'cuda' | 'ptx' | 'opencl';

/** What a provider says of a device, without opening it. */
export interface DeviceDescription {
  /** The name that opens it, such as `cuda:1`. */
  readonly id: string;
  readonly backend: 'cuda' | 'opencl' | 'cpu' | 'js' | 'remote' | (string & {});
  readonly name: string;
  readonly kind: 'gpu' | 'cpu' | 'accelerator';
  readonly memoryBytes: number;
  readonly computeUnits: number;
  readonly capabilities: {
    readonly f64: boolean;
    /** Checked kernels and 64-bit keys need them. A device has them unless this is `false`. */
    readonly atomics64?: boolean;
    readonly maxGroupSize: number;
    readonly maxSharedBytes: number;
    readonly memoryKinds: readonly MemoryKind[];
    readonly nativeLanguages: readonly NativeLanguage[];
  };
}

/** How busy and how full the whole device is, other processes' work included. What cannot be read is left out. */
export interface DeviceUsage {
  /** From 0 to 1. */
  readonly utilisation?: number;
  readonly usedBytes?: number;
  readonly totalBytes?: number;
}

/** Lists and opens one family of devices, such as NVIDIA's GPUs. */
export interface BackendProvider {
  /** Its devices are `name:0`, `name:1` and so on. */
  readonly name: string;
  /** `list` and `open` reject with `DEVICE_NOT_FOUND`, the cause and a remedy, if there is no such device. */
  list(): Promise<DeviceDescription[]>;
  open(ordinal: number): Promise<AnyBackend>;
}

/** A kernel's source in a device's own language. */
export interface NativeSource {
  readonly language: NativeLanguage;
  readonly text: string;
  /** The name under which diagnostics report the source. */
  readonly fileName: string;
  readonly entry: string;
  readonly parameters: MachineKernel['parameters'];
  /** By position, each parameter's name and the type of its value or its elements, for stricter checks. */
  readonly signature?: readonly { readonly name: string; readonly storage: Storage }[];
  readonly groupSize: Extent;
  /** The size of CUDA's `extern __shared__` array. */
  readonly dynamicSharedBytes?: number;
  readonly defines: Readonly<Record<string, string>>;
  readonly includePaths: readonly string[];
  readonly optimisation: 0 | 1 | 2 | 3;
}

export type Extent = readonly [x: number, y: number, z: number];

/** Memory that kernels can address, aligned to 64 bytes. */
export interface Memory {
  readonly address: number;
  readonly byteLength: number;
  /** Gives the memory back. No queued work may still use it. Freeing twice does nothing. */
  free(): void;
}

/** Memory that the host can address too. After `free`, using `bytes` is useless but cannot harm device memory. */
export interface HostMemory extends Memory {
  readonly bytes: Uint8Array;
}

/** A loaded kernel. It stays loaded until it is released or its backend closes. */
export interface Program {
  /**
   * Resolves once the driver has built the kernel in the background, or failed to. It never rejects. Launches that are
   * queued before then wait for it. It is absent where `load` does all the work itself.
   */
  readonly built?: Promise<void>;
  /** The build's error, once `built` has resolved. Launching the program throws it. Loading it again retries. */
  readonly error?: Error;
  release(): void;
}

/** A file that a device reads into its own memory. */
export interface DeviceFile {
  /** False if the driver has no path from storage to the device on this machine, and copies through the host. */
  readonly isDirect: boolean;
  /**
   * Reads from `position` into memory from `allocate`, `offset` bytes past its start, and gives how many bytes came. No
   * queued work uses that memory. It rejects with `UNSUPPORTED` and the cause if the file cannot be read this way.
   */
  read(address: number, offset: number, byteLength: number, position: number): Promise<number>;
  close(): Promise<void>;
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
  /** Launches a program from `loadNative`. */
  launchNative?(program: Program, groups: Extent, args: LaunchArguments): void;
  /** Times what `work` queues, by the device's clock. The result gives milliseconds once `finished` has settled. */
  time?(work: () => void): () => number;
  /** Copies from another backend's memory without passing through the host, or gives false if it cannot. */
  copyFromPeer?(target: number, peer: Backend, source: number, byteLength: number): boolean;
  mark(): Marker;
  waitFor(marker: Marker): void;
  /** Settles once all the work queued so far has run. It keeps the process alive, and an idle queue does not. */
  finished(): Promise<void>;
  /** Releases the queue, which must be idle. */
  close(): void;
}

/**
 * An open device. Every failure is a `GpuActorsError`. Allocate through `allocateWhenReady`, so as never to wait for a
 * driver.
 */
export interface Backend {
  readonly info: Pick<DeviceDescription, 'backend' | 'name'>;
  /** Allocates device memory, which holds zeros for any work that is queued later. */
  allocate(byteLength: number): Memory;
  /**
   * Allocates zeroed, pinned host memory, whose copies need no staging. If pinning could block, it may be done in the
   * background, and reading `address` then forces it.
   */
  allocateHost(byteLength: number): HostMemory;
  /** Allocates zeroed memory that both the host and the device address. The driver moves it to whichever uses it. */
  allocateShared?(byteLength: number): HostMemory;
  /** `allocateHost` or `allocateShared` for a large size, without blocking the event loop. */
  allocateInBackground?(kind: 'pinned' | 'shared', byteLength: number): Promise<HostMemory>;
  /**
   * If freed memory is still on its way back to the driver, this resolves once it can be allocated again. It is for a
   * caller that has met `OUT_OF_MEMORY`.
   */
  reclaim?(): Promise<void> | undefined;
  /**
   * Calls `charge` with the device memory that each later program's local arrays need, before the driver takes it.
   * Programs share the largest such reserve. An error that `charge` throws becomes the program's `error`, and its
   * result is disposed of with the program.
   */
  meterReserves?(charge: (byteLength: number) => Disposable): void;
  /** If launches are being held back, as while the driver builds a program, this resolves once they go on. */
  whenLaunching?(): Promise<void> | undefined;
  /**
   * If allocating or creating a queue now could block the event loop, this resolves once it cannot. Unlike
   * `whenLaunching` it never waits for a kernel, and if it gives nothing, that holds only until the next `await`.
   */
  whenCallable?(): Promise<void> | undefined;
  /** The bytes now held by `allocate`. */
  readonly allocatedBytes: number;
  /** Only the `js` device is given a `host`, which its kernels call as they run. */
  load(kernel: MachineKernel, host?: (address: number, value: number) => number): Program;
  /** It rejects with `COMPILE_ERROR` and the compiler's log, which gives lines. */
  loadNative?(source: NativeSource): Promise<Program>;
  createQueue(): Queue;
  /** Takes a file descriptor, which stays the caller's. It rejects with `UNSUPPORTED` and the cause if it cannot. */
  openFile?(descriptor: number): Promise<DeviceFile>;
  usage?(): Promise<DeviceUsage>;
  /** Releases all the memory, programs and queues that it handed out. Its queues must be idle. */
  close(options?: CloseOptions): Promise<void>;
}

export interface CloseOptions {
  /** Also gives up what is kept so that the device opens again quickly, such as CUDA's context. */
  readonly releasesDriver?: boolean;
}

/** A backend whose memory is the host's own. */
export interface CpuBackend extends Backend {
  readonly kind: 'cpu';
  /** How many groups of a queued launch run at the same time. */
  readonly threads: number;
  /** The size of the largest block that `allocate` could give now. */
  readonly availableBytes: number;
  /** A view of allocated memory, which is valid until that memory is freed. */
  view(address: number, byteLength: number): Uint8Array;
  /** The address of an array that lies in this backend's memory. */
  addressOf(array: ArrayBufferView): number | undefined;
  /** Runs a launch to its end on the calling thread, at the cost of a function call if `args` is the same list as last time. */
  runHere(program: Program, groups: number, args: LaunchArguments): void;
}

/** A backend across a bus, where a kernel can stay resident and poll host memory. */
export interface GpuBackend extends Backend {
  readonly kind: 'gpu';
  /** How many multiprocessors it has. */
  readonly computeUnits: number;
  /**
   * Claims the right to keep a kernel resident, or gives nothing if another holder in the process has it on this
   * device. `park` is called before any driver call that would wait for a running kernel. It has to tell the resident
   * kernel to end, and need not wait.
   */
  claimResidency(park: () => void): Disposable | undefined;
  /**
   * Creates a queue. An `urgent` one is for telling a running kernel to stop, so it does not wait for new memory to be
   * zeroed, which may itself wait for that kernel. Before it uses new memory, have it wait for a marker of an ordinary
   * queue.
   */
  createQueue(priority?: 'urgent'): GpuQueue;
  /**
   * Runs a silo's first launch, which does no work, and fails every queue if that takes longer than a build may. It is
   * for drivers that leave part of a build to the first launch.
   */
  limitStartUp?(firstLaunch: () => Promise<void>): Promise<void>;
}

export interface GpuQueue extends Queue {
  /** Whether all its work has run, at the cost of one driver call. It throws if the device has failed. */
  isIdle(): boolean;
}

export type AnyBackend = CpuBackend | GpuBackend;
