import { GpuActorsError } from '../../base/errors.js';
import type { Api } from './api.js';
import { ERROR_INVALID_VALUE, ERROR_OUT_OF_MEMORY, LIMIT_STACK_SIZE, type DriverThread } from './driver.js';
import type { Releases } from './releases.js';

/** The part of a context that `LocalMemory` uses. */
interface LocalMemoryContext {
  readonly api: Api;
  readonly releases: Releases;
  whenIdle(calls: (thread: DriverThread) => Promise<void>): Promise<void>;
}

/**
 * The device memory behind kernels' local arrays and spilled registers. The driver keeps one stack for each lane that
 * the GPU can hold, all as large as the neediest kernel's. Left to itself, it grows them in a launch, which then waits
 * for every running kernel, and never shrinks them. So they are sized here, as kernels are loaded and released.
 */
export class LocalMemory {
  private readonly context: LocalMemoryContext;
  private readonly lanes: number;
  /** The size of a stack that the context comes with. */
  private readonly baseBytes: number;
  private stackBytes: number;
  private readonly needs = new Set<{ readonly laneBytes: number }>();

  constructor(context: LocalMemoryContext, lanes: number, baseBytes: number) {
    this.context = context;
    this.lanes = lanes;
    this.stackBytes = this.baseBytes = baseBytes;
  }

  /** What a kernel with that much local memory in each lane adds to the context's own memory. */
  reservedBytesFor(laneBytes: number): number {
    return Math.max(laneBytes - this.baseBytes, 0) * this.lanes;
  }

  /** Keeps the stacks at least this large until the result is disposed of. */
  async reserve(laneBytes: number): Promise<Disposable> {
    const need = { laneBytes };
    const giveBack = () => {
      this.needs.delete(need);
      this.context.releases.add((thread) => this.shrink(thread));
    };
    this.needs.add(need);
    try {
      if (laneBytes > this.stackBytes) await this.context.whenIdle((thread) => this.grow(thread, laneBytes));
    } catch (error) {
      giveBack();
      throw error;
    }
    return { [Symbol.dispose]: giveBack };
  }

  private async grow(thread: DriverThread, laneBytes: number): Promise<void> {
    if (laneBytes <= this.stackBytes) return;
    const status = await thread.cuCtxSetLimit(LIMIT_STACK_SIZE, laneBytes);
    if (status === ERROR_OUT_OF_MEMORY || status === ERROR_INVALID_VALUE) {
      throw new GpuActorsError(
        'OUT_OF_MEMORY',
        `A kernel needs ${laneBytes} bytes of local memory for each of the ${this.lanes} lanes that the GPU can hold, ` +
          `and there is no room for those ${laneBytes * this.lanes} bytes. Use smaller local arrays, or release memory.`,
      );
    }
    this.context.api.check('reserve local memory', status);
    this.stackBytes = laneBytes;
  }

  private shrink(thread: DriverThread): unknown {
    const neededBytes = Math.max(this.baseBytes, ...Array.from(this.needs, (need) => need.laneBytes));
    return neededBytes < this.stackBytes && thread.cuCtxSetLimit(LIMIT_STACK_SIZE, (this.stackBytes = neededBytes));
  }
}
