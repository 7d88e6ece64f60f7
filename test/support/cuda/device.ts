import { startLaunch, type LaunchOptions, type Module } from '../ptx/index.js';
import { DeviceMemory, type Mapping } from './memory.js';
import { noteRefusal } from './refusals.js';

export interface Settings {
  /** How many GPUs the driver sees. */
  devices: number;
  /** As in `sm_90`. */
  architecture: number;
  computeUnits: number;
  memoryLimitBytes: number;
  /** How many ranges of host memory can be pinned at once. */
  maxRegistrations: number;
  /** As on Linux, and unlike Windows. */
  hasConcurrentManagedAccess: boolean;
  /** Whether the GPUs can reach each other's memory. */
  hasPeerAccess: boolean;
  /** How fast `%globaltimer` runs. Zero stops it, so that a resident kernel never times out. */
  nanosecondsPerInstruction: number;
  /** How long a kernel may run by the device's clock, as where the GPU drives a display. */
  watchdogNs: number;
  /** As where the driver runs a fill as a kernel, and a running one leaves it no room. */
  fillsWaitForKernels: boolean;
  /** Whether cuFile is installed, and if so whether the nvidia-fs module is too. */
  cuFile: 'direct' | 'compatibility' | 'missing' | 'never starts';
  /** Whether the host has `/proc/modules`. */
  listsKernelModules: boolean;
  /** What cuFile says of a file that it is given, and of a read. Zero is success. */
  cuFileStatuses: { open?: number; register?: number; read?: number };
}

/** An entry of a stream. */
export interface StreamEntry {
  /** Addresses in the memory that it uses. */
  readonly uses: readonly number[];
  /** The address that a copy or a fill writes to. */
  readonly target?: number;
  readonly isKernel?: boolean;
  isBlocked?(): boolean;
  /** Runs for about that many instructions, and tells whether it has finished. */
  step(instructions: number): boolean;
}
export type Shape = NonNullable<LaunchOptions['shape']>;
export type Stream = StreamEntry[];

/** Streams take turns of at most this length. */
const MAX_TURN_INSTRUCTIONS = 256;
const COPIED_BYTES_PER_INSTRUCTION = 1024;
export const LANES_PER_COMPUTE_UNIT = 2048;
export const DEFAULT_STACK_BYTES = 1024;

/** One simulated GPU. It moves only when it is told to. */
export class Device {
  readonly memory: DeviceMemory;
  readonly streams = new Set<Stream>();
  /** The devices whose memory it has been given access to. */
  readonly peers = new Set<Device>();
  retained = 0;
  clockNs = 0;
  /** Like a fault, it stops all work. It lasts until the last stream is destroyed. */
  refusal: Error | undefined;
  /** The local memory of each lane that the device can hold. */
  stackBytes = DEFAULT_STACK_BYTES;
  /** How many calls that wait for kernels are under way on other threads. They may hold the context's lock. */
  lockHolders = 0;
  private readonly onWatchdog: () => void;
  private readonly settings: Settings;
  private readonly random: () => number;

  constructor(ordinal: number, settings: Settings, random: () => number, onWatchdog: () => void) {
    this.onWatchdog = onWatchdog;
    this.memory = new DeviceMemory(ordinal);
    this.settings = settings;
    this.random = random;
  }

  get isBusy(): boolean {
    for (const stream of this.streams) if (stream.length > 0) return true;
    return false;
  }

  /** What is left of its memory, with stacks of that size. The default ones come with the context. */
  freeBytes(stackBytes = this.stackBytes): number {
    const { memoryLimitBytes, computeUnits } = this.settings;
    const grownBytes = Math.max(stackBytes - DEFAULT_STACK_BYTES, 0) * computeUnits * LANES_PER_COMPUTE_UNIT;
    return memoryLimitBytes - this.memory.allocatedBytes - grownBytes;
  }

  advance(instructions: number): void {
    try {
      for (let left = instructions; left > 0 && this.isBusy;) {
        const turn = Math.min(left, 1 + Math.floor(this.random() * MAX_TURN_INSTRUCTIONS));
        this.runOne(turn);
        left -= turn;
      }
    } catch (error) {
      this.refuse(error as Error);
    }
  }

  /** What a call that waits for the whole device does. Copies end by themselves, but a kernel may need the host. */
  drain(call: string): void {
    if ([...this.streams].some((stream) => stream.some((work) => work.isKernel))) {
      throw new Error(`${call} would wait for a kernel, and may hold the context's lock meanwhile.`);
    }
    while (this.isBusy) this.runOne(MAX_TURN_INSTRUCTIONS);
  }

  refuse(error: Error): Error {
    this.dropWork();
    this.refusal ??= error;
    return noteRefusal(error);
  }

  dropWork(): void {
    for (const stream of this.streams) stream.length = 0;
  }

  free(call: string, mapping: Mapping): void {
    if (this.queuesWorkOn(mapping, (work) => work.uses)) {
      throw new Error(`${call} was called on memory that queued work still uses.`);
    }
    this.drain(call);
    this.memory.remove(mapping);
  }

  /** The bytes for a writer that no stream orders, such as cuFile. */
  bytesOutsideStreams(address: number, byteLength: number): Uint8Array {
    if (this.queuesWorkOn(this.memory.mappingOf(address, byteLength), (work) => [...work.uses, work.target ?? 0])) {
      throw new Error('Memory was written from outside its streams, while queued work still uses or clears it.');
    }
    return this.memory.bytes(address, byteLength);
  }

  copy(target: number, source: number, byteLength: number): StreamEntry {
    const { memory } = [...this.peers].find((peer) => peer.memory.holds(source)) ?? this;
    memory.mappingOf(source, byteLength);
    if (this.memory.isOnHost(target) && memory.isOnHost(source)) {
      throw new Error('A copy from host memory to host memory blocks its caller until the stream has run.');
    }
    if (Math.abs(target - source) < byteLength) throw new Error('The two ranges of a copy overlap.');
    return this.inParts(target, byteLength, [target, source], (bytes, offset) =>
      bytes.set(memory.bytes(source + offset, bytes.length)),
    );
  }

  /** A fill does not count as a use, since memory may be freed before its zeroing has run. */
  fill(target: number, byte: number, byteLength: number): StreamEntry {
    const isBlocked = () => this.settings.fillsWaitForKernels && [...this.streams].some(([first]) => first?.isKernel);
    return { ...this.inParts(target, byteLength, [], (bytes) => bytes.fill(byte)), isBlocked };
  }

  launch(module: Module, shape: Shape, parameterBytes: Uint8Array<ArrayBuffer>): StreamEntry {
    const [groups, groupSize] = [shape.groups, shape.lanes].map(([x, y, z]) => x * y * z);
    const clock = () => Math.floor(this.clockNs);
    const { random, memory } = this;
    const launch = startLaunch(module, {
      groups,
      groupSize,
      shape,
      parameterBytes,
      memory: memory.locate,
      random,
      clock,
    });
    let ranNs = 0;
    return {
      isKernel: true,
      uses: Array.from(new BigUint64Array(parameterBytes.buffer), Number),
      step: (instructions) => {
        const stepNs = instructions * this.settings.nanosecondsPerInstruction;
        this.clockNs += stepNs;
        ranNs += stepNs;
        if (ranNs <= this.settings.watchdogNs) return launch.step(instructions);
        this.onWatchdog();
        return true;
      },
    };
  }

  private queuesWorkOn(mapping: Mapping, addressesOf: (work: StreamEntry) => readonly number[]): boolean {
    const isInside = (address: number) => address >= mapping.address && address < mapping.address + mapping.byteLength;
    return [...this.streams].some((stream) => stream.some((work) => addressesOf(work).some(isInside)));
  }

  private inParts(
    target: number,
    byteLength: number,
    uses: number[],
    write: (bytes: Uint8Array, offset: number) => void,
  ): StreamEntry {
    this.memory.mappingOf(target, byteLength);
    let done = 0;
    return {
      uses,
      target,
      step: (instructions) => {
        const length = Math.min(byteLength - done, instructions * COPIED_BYTES_PER_INSTRUCTION);
        this.clockNs += (length / COPIED_BYTES_PER_INSTRUCTION) * this.settings.nanosecondsPerInstruction;
        write(this.memory.bytes(target + done, length), done);
        return (done += length) === byteLength;
      },
    };
  }

  /** Gives a turn to one of the streams that can run. One always can, since a wait names only earlier work. */
  private runOne(instructions: number): void {
    const ready = [...this.streams].filter((stream) => stream.length > 0 && !stream[0].isBlocked?.());
    const stream = ready[Math.floor(this.random() * ready.length)];
    if (stream[0].step(instructions)) stream.shift();
  }
}
