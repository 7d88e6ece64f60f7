import type { MachineKernel } from '../../compiler/ir/machine.js';
import { allocateWhenReady } from '../allocator.js';
import type {
  CloseOptions,
  DeviceFile,
  DeviceUsage,
  GpuBackend,
  GpuQueue,
  HostMemory,
  Memory,
  NativeSource,
  Program,
} from '../backend.js';
import type { Out } from '../c-library.js';
import { released, requireByteLength } from '../checks.js';
import { textOf } from './api.js';
import { Context, contexts } from './context.js';
import { findGpu } from './discover.js';
import { allocateDevice, allocateHost, allocateManaged, allocatePinnable, clearInBackground } from './memory.js';
import { imageOf, Module, type Image } from './module.js';
import { CudaProgram, type Charge } from './program.js';
import { CudaQueue } from './queue.js';

/** Opens a GPU by its number, or rejects with `DEVICE_NOT_FOUND`, the cause and a remedy. */
export async function openCuda(ordinal: number): Promise<GpuBackend> {
  return new CudaBackend(await Context.acquire(await findGpu(ordinal)));
}

/** One user's backend on a shared context. It tracks what it hands out, so that closing gives all of it back. */
class CudaBackend implements GpuBackend {
  readonly kind = 'gpu';
  readonly info: GpuBackend['info'];
  readonly computeUnits: number;
  readonly allocateShared?: (byteLength: number) => HostMemory;
  allocatedBytes = 0;
  private readonly context: Context;
  private readonly queues = new Set<CudaQueue>();
  private readonly programs = new Set<Program>();
  private readonly memories = new Set<Memory>();
  private chargeForReserve: Charge | undefined;
  private residency: Disposable | undefined;
  private isClosed = false;

  constructor(context: Context) {
    const { gpu } = (this.context = context);
    this.info = { backend: 'cuda', name: gpu.name };
    this.computeUnits = gpu.computeUnits;
    contexts.set(this, context);
    if (gpu.sharesMemory) {
      this.allocateShared = (byteLength) => {
        const memory = this.track(allocateManaged, byteLength);
        memory.bytes.fill(0);
        return memory;
      };
    }
  }

  allocate(byteLength: number): Memory {
    return this.track(allocateDevice, byteLength, byteLength);
  }

  allocateHost(byteLength: number): HostMemory {
    return this.track(allocateHost, byteLength);
  }

  async allocateInBackground(kind: 'pinned' | 'shared', byteLength: number): Promise<HostMemory> {
    const pinned = kind === 'pinned' && this.track(allocatePinnable, byteLength);
    const memory = pinned || (await allocateWhenReady(this, () => this.track(allocateManaged, byteLength)));
    try {
      await (pinned ? pinned.pinInBackground() : clearInBackground(memory));
      this.usableContext();
      return memory;
    } catch (error) {
      memory.free();
      throw error;
    }
  }

  reclaim(): Promise<void> | undefined {
    const { releases } = this.context;
    return releases.arePending ? releases.flush() : undefined;
  }

  meterReserves(charge: Charge): void {
    this.chargeForReserve = charge;
  }

  whenLaunching(): Promise<void> | undefined {
    return this.context.idleCalls.whenLaunching();
  }

  whenCallable(): Promise<void> | undefined {
    return this.context.idleCalls.whenCallable();
  }

  load(kernel: MachineKernel): Program {
    return this.programOf(imageOf(kernel));
  }

  async loadNative(source: NativeSource): Promise<Program> {
    const { nativeImage, requireGroupFits } = await import('./native.js');
    const program = this.programOf(await nativeImage(source, this.context.gpu.architecture));
    try {
      await program.built;
      this.usableContext();
      if (program.error) throw program.error;
      requireGroupFits(program.module, source);
      return program;
    } catch (error) {
      program.release();
      throw error;
    }
  }

  async openFile(descriptor: number): Promise<DeviceFile> {
    const { openCuFile } = await import('./cufile.js');
    return openCuFile(this.usableContext(), descriptor);
  }

  async usage(): Promise<DeviceUsage> {
    const { api, gpu, thread } = this.context;
    // NVML numbers the GPUs in an order of its own, and ignores CUDA_VISIBLE_DEVICES.
    const busId = new Uint8Array(32);
    api.check('describe the device', api.driver.cuDeviceGetPCIBusId(busId, busId.length, gpu.device));
    const usage = await (await import('./nvml.js')).readNvml(textOf(busId));
    this.usableContext();
    if (usage.totalBytes !== undefined) return usage;
    const [free, total]: Out[] = [[0], [0]];
    api.check('read the free memory', await thread.cuMemGetInfo_v2(free, total));
    return { ...usage, usedBytes: total[0] - free[0], totalBytes: total[0] };
  }

  createQueue(priority?: 'urgent'): GpuQueue {
    return new CudaQueue(this.usableContext(), priority === 'urgent', this.queues);
  }

  claimResidency(park: () => void): Disposable | undefined {
    const claim = this.usableContext().claimResidency(park);
    if (claim) this.residency = claim;
    return claim;
  }

  async close({ releasesDriver = false }: CloseOptions = {}): Promise<void> {
    if (this.isClosed) return;
    this.isClosed = true;
    contexts.delete(this);
    for (const queue of this.queues) queue.close();
    for (const program of this.programs) program.release();
    for (const memory of this.memories) memory.free();
    this.residency?.[Symbol.dispose]();
    await this.context.release();
    if (releasesDriver) await this.context.destroyIfUnused();
  }

  private programOf(image: Image): CudaProgram {
    return new CudaProgram(Module.acquire(this.usableContext(), image), this.programs, this.chargeForReserve);
  }

  /** Allocates memory that `close` frees, and that may be freed twice. */
  private track<M extends Memory>(allocate: (context: Context, size: number) => M, size: number, deviceBytes = 0): M {
    const memory = allocate(this.usableContext(), requireByteLength(size));
    const release = memory.free;
    memory.free = () => {
      if (!this.memories.delete(memory)) return;
      this.allocatedBytes -= deviceBytes;
      release();
    };
    this.memories.add(memory);
    this.allocatedBytes += deviceBytes;
    return memory;
  }

  private usableContext(): Context {
    if (this.isClosed) throw released('device');
    if (this.context.api.lost) throw this.context.api.lost;
    return this.context;
  }
}
