import { availableParallelism, machine } from 'node:os';
import { describe } from '../../base/describe.js';
import { GpuActorsError } from '../../base/errors.js';
import type { HostFunction, MachineKernel } from '../../compiler/ir/machine.js';
import type { CpuBackend, DeviceUsage, HostMemory, LaunchArguments, Memory, Program, Queue } from '../backend.js';
import { released } from '../checks.js';
import { requireAddressSpace } from './address-space.js';
import { Heap, LIMIT_BYTES } from './heap.js';
import { Pacer } from './pacer.js';
import { WorkerPool } from './worker-pool.js';
import { CpuProgram, PARAMETER_BYTES } from './program.js';
import { CpuQueue, type QueueContext } from './queue.js';
import { sampleUtilisation } from './utilisation.js';
import { SLOTS } from './worker.js';

/** Each worker is a V8 isolate with megabytes of its own, and memory-bound kernels stop scaling well before this. */
const MAX_DEFAULT_THREADS = 32;
const MAX_THREADS = 256;

/**
 * Opens the CPU device, which runs WebAssembly on worker threads. `threads` defaults to `GPU_ACTORS_THREADS`, or else
 * to the number of cores.
 */
export function openCpu(options: { threads?: number } = {}): CpuBackend {
  const threads = threadCount(options.threads);
  return new Cpu(threads, { backend: 'cpu', name: cpuName(threads) });
}

/** Opens the `js` device: the CPU with one thread, on which silos call their handlers as functions. */
export const openJs = (): CpuBackend => new Cpu(1, { backend: 'js', name: JS_NAME });

export const JS_NAME = 'JavaScript on the calling thread';

export const cpuName = (threads: number): string => `${machine()} CPU, ${threads} thread${threads === 1 ? '' : 's'}`;

export function threadCount(option: number | undefined): number {
  const variable = process.env.GPU_ACTORS_THREADS;
  if (option === undefined && !variable) return Math.min(availableParallelism(), MAX_DEFAULT_THREADS);
  const threads = option === undefined ? Number(variable) : option;
  if (Number.isInteger(threads) && threads >= 1 && threads <= MAX_THREADS) return threads;
  const given = option === undefined ? `GPU_ACTORS_THREADS is ${describe(variable)}` : `threads is ${describe(option)}`;
  throw new GpuActorsError('INVALID_ARGUMENT', `${given}. Give a whole number from 1 to ${MAX_THREADS}.`);
}

/** The device's memory. `close` drops this, so that it can be collected while the backend is still referred to. */
interface Resources {
  readonly heap: Heap;
  readonly poolParameters: Memory;
}

class Cpu implements CpuBackend {
  readonly kind = 'cpu';
  readonly threads: number;
  readonly info: CpuBackend['info'];
  readonly #context: QueueContext = {
    heap: () => this.#open.heap,
    pool: () => this.#usablePool(),
    pacer: new Pacer(),
    queues: new Set(),
  };
  #resources: Resources | undefined;
  #pool: WorkerPool | undefined;
  #closing: Promise<void> | undefined;
  #allocatedBytes = 0;

  constructor(threads: number, info: CpuBackend['info']) {
    this.threads = threads;
    this.info = info;
    requireAddressSpace(threads);
    const heap = new Heap();
    const poolParameters = heap.allocate(SLOTS * PARAMETER_BYTES, 'device');
    this.#resources = { heap, poolParameters };
  }

  get allocatedBytes(): number {
    return this.#resources ? this.#allocatedBytes : 0;
  }

  get availableBytes(): number {
    return this.#resources?.heap.availableBytes ?? 0;
  }

  allocate(byteLength: number): Memory {
    const memory = this.#open.heap.allocate(byteLength, 'device', () => (this.#allocatedBytes -= byteLength));
    this.#allocatedBytes += byteLength;
    return memory;
  }

  allocateHost(byteLength: number): HostMemory {
    const { heap } = this.#open;
    const memory = heap.allocate(byteLength, 'host');
    return { ...memory, bytes: heap.view(memory.address, byteLength) };
  }

  allocateShared(byteLength: number): HostMemory {
    return this.allocateHost(byteLength);
  }

  view(address: number, byteLength: number): Uint8Array {
    const { heap } = this.#open;
    heap.check(address, byteLength);
    return heap.view(address, byteLength);
  }

  addressOf(array: ArrayBufferView): number | undefined {
    return this.#resources?.heap.addressOf(array);
  }

  load(kernel: MachineKernel, host?: HostFunction): Program {
    return new CpuProgram(kernel, this.#open.heap, this.threads, (program) => void this.#unload(program), host);
  }

  runHere(program: Program, groups: number, args: LaunchArguments): void {
    CpuProgram.runHere(program, this.#open.heap, groups, args);
  }

  createQueue(): Queue {
    if (!this.#resources) throw released('device');
    return new CpuQueue(this.#context);
  }

  async usage(): Promise<DeviceUsage> {
    const { usedBytes } = this.#open.heap;
    const utilisation = await sampleUtilisation();
    return { ...(utilisation === undefined ? {} : { utilisation }), usedBytes, totalBytes: LIMIT_BYTES };
  }

  close(): Promise<void> {
    this.#closing ??= this.#pool?.end(released('device')) ?? Promise.resolve();
    this.#resources = undefined;
    this.#pool = undefined;
    this.#context.queues.clear();
    return this.#closing;
  }

  get #open(): Resources {
    if (!this.#resources) throw released('device');
    return this.#resources;
  }

  /** The worker pool, which starts at the first launch. After a failure, a new one starts once the old has gone. */
  #usablePool(): WorkerPool | Promise<unknown> {
    const { heap, poolParameters } = this.#open;
    const pool = this.#pool;
    if (!pool) return (this.#pool = new WorkerPool(heap, poolParameters, this.threads));
    if (!pool.ending) return pool;
    return pool.ending.then(() => {
      if (this.#pool === pool) this.#pool = undefined;
    });
  }

  /** Frees a program once the launches that were queued before its release have run. */
  async #unload(program: CpuProgram): Promise<void> {
    if (program.queued) await Promise.allSettled([...this.#context.queues].map((queue) => queue.finished()));
    this.#pool?.forget(program);
    program.free();
  }
}
