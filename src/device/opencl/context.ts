import { LRUCache } from 'lru-cache';
import { GpuActorsError } from '../../base/errors.js';
import type { Handle, Out, Status } from '../c-library.js';
import { afterBuilds, buildProgram, idleThread } from './builder.js';
import type { OpenClDevice } from './discover.js';
import type { Library } from './library.js';
import { askText, check, create, describeStatus, failureOf, watchdogHint } from './status.js';
import { Stream } from './stream.js';

const CONTEXT_PLATFORM = 0x1084;
const PROGRAM_BUILD_LOG = 0x1183;
const QUEUE_PROFILING_ENABLE = 2;
const [MEM_OBJECT_ALLOCATION_FAILURE, BUILD_PROGRAM_FAILURE, INVALID_KERNEL_NAME] = [-4, -11, -46];
const INVALID_COMMAND_QUEUE = -36;
const KEPT_PROGRAMS = 256;
/** A context outlives its last user by this long, so that a device which is opened again builds nothing again. */
const LINGER_MS = 2000;

const contexts = new Map<Handle, Promise<Context>>();

/** A device's context and built programs, which all its users on this thread share. */
export class Context {
  readonly cl: Library;
  readonly handle: Handle;
  lost: GpuActorsError | undefined;
  readonly #device: Handle;
  /** Built programs, by options and source. The driver keeps a program while it has kernels, so any may be evicted. */
  readonly #programs = new LRUCache<string, Promise<Handle>>({
    max: KEPT_PROGRAMS,
    dispose: (built) => void built.then(this.#releaseProgram, () => {}),
  });
  #mappings: Stream | undefined;
  #users = 0;
  /** Takes it out of `contexts`, unless another has replaced it there. */
  #forget!: () => void;
  #linger: NodeJS.Timeout | undefined;

  static async acquire(device: OpenClDevice): Promise<Context> {
    if (!contexts.has(device.handle)) contexts.set(device.handle, Context.#open(device));
    const opening = contexts.get(device.handle)!;
    const forget = (): void => void (contexts.get(device.handle) === opening && contexts.delete(device.handle));
    const context = await opening.catch((error: unknown) => (forget(), Promise.reject(error as Error)));
    context.#forget = forget;
    if (!context.lost) return context.retain();
    forget();
    return Context.acquire(device);
  }

  static async #open(device: OpenClDevice): Promise<Context> {
    const [properties, status] = [BigUint64Array.from([CONTEXT_PLATFORM, device.platform, 0], BigInt), [0] as Out];
    const handle = await idleThread().clCreateContext(properties, 1, [device.handle], 0, 0, status);
    check('open the device', status[0]);
    return new Context(device, handle);
  }

  private constructor(device: OpenClDevice, handle: Handle) {
    this.cl = device.cl;
    this.#device = device.handle;
    this.handle = handle;
  }

  /** The stream that maps and unmaps host memory, which may outlive the backend that allocated it. */
  get mappings(): Stream {
    return (this.#mappings ??= new Stream(this));
  }

  retain(): this {
    clearTimeout(this.#linger);
    this.#users++;
    return this;
  }

  release(): void {
    if (--this.#users > 0) return;
    this.#linger = setTimeout(() => {
      this.#forget();
      this.#programs.clear();
      this.#mappings?.close();
      const release = () => idleThread().clReleaseContext(this.handle);
      afterBuilds(() => void release().catch(() => {}));
    }, LINGER_MS).unref();
  }

  createBuffer(flags: number, byteLength: number, host?: Uint8Array): Handle {
    return create(`allocate ${byteLength} bytes`, (status) =>
      this.cl.clCreateBuffer(this.handle, flags, byteLength, host ?? null, status),
    );
  }

  createQueue(): Handle {
    return create('create a queue', (status) =>
      this.cl.clCreateCommandQueue(this.handle, this.#device, QUEUE_PROFILING_ENABLE, status),
    );
  }

  /**
   * Builds a source or finds it built, and gives a kernel that the caller must release. `refusal` makes the error from
   * the compiler's log.
   */
  async kernelOf(source: Source, refusal: (log: string) => GpuActorsError): Promise<Handle> {
    const key = `${source.options}\n${source.text}`;
    const built = this.#programs.get(key) ?? this.#build(source, refusal);
    this.#programs.set(key, built);
    let keeps = false;
    try {
      const program = await built;
      keeps = !source.includesFiles;
      const status: [Status] = [0];
      const kernel = this.cl.clCreateKernel(program, source.entry, status);
      if (status[0] === 0) return kernel;
      if (status[0] !== INVALID_KERNEL_NAME) throw failureOf('load a kernel', status[0]);
      throw refusal(`error: There is no __kernel function named ${source.entry}.`);
    } finally {
      if (!keeps && this.#programs.peek(key) === built) this.#programs.delete(key);
    }
  }

  /** Releases a kernel once no build runs, since a program's last kernel takes the program with it. */
  releaseKernel(kernel: Handle): void {
    afterBuilds(() => this.cl.clReleaseKernel(kernel));
  }

  /** Throws if the driver refused a command. An invalid queue means that the device has been reset. */
  checkEnqueued(action: string, status: Status): void {
    if (status === INVALID_COMMAND_QUEUE) throw this.failureOfCommand(status);
    if (status !== 0) throw failureOf(action, status, watchdogHint(status));
  }

  /** The error for a command that the device could not complete. After a fault, the context is no use. */
  failureOfCommand(status: Status): GpuActorsError {
    if (status === MEM_OBJECT_ALLOCATION_FAILURE) return failureOf('run queued work', status);
    const problem = `The OpenCL device has failed: ${describeStatus(status)}.${watchdogHint(status)}`;
    return (this.lost ??= new GpuActorsError('DEVICE_LOST', `${problem} Open it again, or use device 'cpu'.`));
  }

  async #build({ text, options }: Source, refusal: (log: string) => GpuActorsError): Promise<Handle> {
    const { cl } = this;
    const program = create('read a program', (out) => cl.clCreateProgramWithSource(this.handle, 1, [text], 0, out));
    try {
      const status = await buildProgram(program, this.#device, options);
      if (status === 0) return program;
      if (status !== BUILD_PROGRAM_FAILURE) throw failureOf('build a program', status);
      throw refusal(askText(cl.clGetProgramBuildInfo.bind(cl, program, this.#device, PROGRAM_BUILD_LOG)));
    } catch (error) {
      this.#releaseProgram(program);
      throw error;
    }
  }

  readonly #releaseProgram = (program: Handle): void => afterBuilds(() => this.cl.clReleaseProgram(program));
}

interface Source {
  readonly text: string;
  readonly options: string;
  readonly entry: string;
  /** Whether it includes other files. Those may change, so its program is not cached. */
  readonly includesFiles?: boolean;
}
