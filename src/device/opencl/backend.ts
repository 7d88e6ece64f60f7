import { KEEP_ALIVE, systemClock } from '../../base/clock.js';
import { GpuActorsError } from '../../base/errors.js';
import type { MachineKernel } from '../../compiler/ir/machine.js';
import type { GpuBackend, GpuQueue, HostMemory, Memory, NativeSource, Program } from '../backend.js';
import { released } from '../checks.js';
import { buildLimitMs, LIMIT_VARIABLE } from './builder.js';
import { buildCompiled } from './compiled.js';
import { Context } from './context.js';
import type { OpenClDevice } from './discover.js';
import { Heap } from './heap.js';
import { buildNative } from './native.js';
import { OpenClProgram, type Launcher, type Resources } from './program.js';
import { OpenClQueue } from './queue.js';

export const openOpenCl = async (device: OpenClDevice): Promise<GpuBackend> =>
  new OpenClBackend(device, await Context.acquire(device));

/** One user's backend on a shared context. It tracks what it hands out, so that closing gives all of it back. */
class OpenClBackend implements GpuBackend {
  readonly kind = 'gpu';
  readonly info: GpuBackend['info'];
  readonly computeUnits: number;
  readonly #resources: Resources;
  readonly #queues = new Set<OpenClQueue>();
  readonly #programs = new Set<Program>();
  readonly #builds = new Set<Promise<void>>();
  /** Each restarts the time limit of a silo's first launch. */
  readonly #startUps = new Set<() => void>();
  /** The error, once it has given up on a kernel that does not end. */
  #hung: GpuActorsError | undefined;
  #closing: Promise<void> | undefined;

  constructor(device: OpenClDevice, context: Context) {
    this.info = { backend: 'opencl', name: device.name };
    this.computeUnits = device.computeUnits;
    try {
      this.#resources = { device, context, heap: new Heap(device, context) };
    } catch (error) {
      context.release();
      throw error;
    }
  }

  get allocatedBytes(): number {
    return this.#resources.heap.allocatedBytes;
  }

  allocate(byteLength: number): Memory {
    return this.#usable().heap.allocate(byteLength);
  }

  allocateHost(byteLength: number): HostMemory {
    return this.#usable().heap.allocateHost(byteLength);
  }

  async allocateInBackground(_kind: 'pinned' | 'shared', byteLength: number): Promise<HostMemory> {
    const pinned = await this.#usable().heap.pin(byteLength);
    try {
      return this.#usable().heap.allocateHost(byteLength, pinned);
    } catch (error) {
      pinned?.unpin();
      throw error;
    }
  }

  /** The program is built on another thread, and its launches wait for that in their queues. */
  load(kernel: MachineKernel): Program {
    return this.#track(kernel.parameters, buildCompiled(this.#usable(), kernel));
  }

  async loadNative(source: NativeSource): Promise<Program> {
    const building = buildNative(this.#usable(), source);
    const program = this.#track(source.parameters, building);
    try {
      await Promise.all([building, program.built]);
      return program;
    } catch (error) {
      program.release();
      throw error;
    }
  }

  createQueue(): GpuQueue {
    return new OpenClQueue(this.#usable(), this.#queues);
  }

  /** OpenCL promises no view of host memory to a running kernel, so none can stay to take calls. */
  claimResidency(): undefined {
    return undefined;
  }

  /** Limits a silo's first launch. Some drivers finish building a kernel only then, and a wrong build may never end. */
  async limitStartUp(firstLaunch: () => Promise<void>): Promise<void> {
    const limitMs = buildLimitMs();
    const expire = (): void => {
      // A build has a limit of its own, and this one starts again once it ends.
      if (this.#builds.size > 0) return;
      const message =
        `${this.info.name} has not run a silo's first kernel, which does no work, in ${limitMs} ms: its OpenCL driver ` +
        `is still building it, or built it wrongly. Update the driver, raise ${LIMIT_VARIABLE}, or use another device.`;
      this.#hung = new GpuActorsError('DEVICE_LOST', message);
      this.#resources.heap.abandon();
      for (const queue of this.#queues) queue.abandon(this.#hung);
    };
    let cancel = (): void => {};
    const restart = (): void => {
      cancel();
      cancel = systemClock.after(limitMs, expire, KEEP_ALIVE);
    };
    restart();
    this.#startUps.add(restart);
    try {
      await firstLaunch();
    } finally {
      cancel();
      this.#startUps.delete(restart);
    }
  }

  close(): Promise<void> {
    return (this.#closing ??= this.#close());
  }

  async #close(): Promise<void> {
    // A CPU device works in memory that the garbage collector takes once it is freed.
    await Promise.allSettled([...this.#queues].map((queue) => queue.finished()));
    for (const queue of this.#queues) queue.close();
    // Nothing is released after a hang, since the driver may wait for the kernel first.
    if (this.#hung) return;
    for (const program of this.#programs) program.release();
    this.#resources.heap.close();
    void Promise.all(this.#builds).then(() => this.#resources.context.release());
  }

  #track(parameters: MachineKernel['parameters'], building: Promise<Launcher>): OpenClProgram {
    const program = new OpenClProgram(parameters, building, this.#programs);
    this.#builds.add(program.built);
    void program.built.then(() => {
      this.#builds.delete(program.built);
      for (const restart of this.#startUps) restart();
    });
    return program;
  }

  #usable(): Resources {
    if (this.#closing) throw released('device');
    const failure = this.#hung ?? this.#resources.context.lost;
    if (failure) throw failure;
    return this.#resources;
  }
}
