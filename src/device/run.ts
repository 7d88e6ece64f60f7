import { clearTimeout, setTimeout } from 'node:timers';
import { GpuActorsError } from '../schema/errors.js';
import { onAbort } from './abort.js';
import type { Extent, Queue } from './backend.js';
import type { Binding } from './binding.js';
import type { KernelDefinition, LoadedKernel, Variant } from './kernel-definition.js';
import type { RunOptions } from './kernel-types.js';
import type { Report } from './reports.js';

/** Node's timers count no further. A longer limit is none. */
const MAX_TIMER_MS = 2 ** 31 - 1;

/** One call of `run` or `time`, from its arguments being bound until it settles. */
export class Run {
  readonly definition: KernelDefinition;
  readonly variant: Variant;
  readonly done: Promise<number | void>;
  /** Whether other launches may be in flight beside it. */
  readonly canOverlap: boolean;
  isSettled = false;
  readonly #size: Extent;
  readonly #binding: Binding;
  readonly #timeoutMs: number;
  readonly #isTimed: boolean;
  #resolve!: (elapsedMs: number | void) => void;
  #reject!: (error: unknown) => void;
  #launched: { kernel: LoadedKernel; report: Report } | undefined;
  #elapsedMs: (() => number) | undefined;
  #stoppedBy: GpuActorsError | undefined;
  #timer: NodeJS.Timeout | undefined;
  #unwatch: (() => void) | undefined;

  constructor(definition: KernelDefinition, size: Extent, binding: Binding, options: RunOptions, isTimed: boolean) {
    const { timeoutMs = Infinity, signal, groupSize } = options;
    const stoppable = timeoutMs <= MAX_TIMER_MS || signal !== undefined;
    this.definition = definition;
    this.variant = { stoppable, groupSize, readOnly: binding.readOnly };
    this.canOverlap = !stoppable && !isTimed && !binding.hasUploads;
    this.#size = size;
    this.#binding = binding;
    this.#timeoutMs = timeoutMs;
    this.#isTimed = isTimed;
    this.done = new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
    if (signal?.aborted) this.#abort(signal.reason);
    else if (signal) this.#unwatch = onAbort(signal, () => this.#abort(signal.reason));
  }

  launch(queue: Queue, kernel: LoadedKernel, report: Report): void {
    if (this.#isTimed && !queue.time) {
      throw new GpuActorsError('UNSUPPORTED', 'This device has no clock for kernels. Time run() on the host.');
    }
    this.#binding.copyIn(queue);
    const launch = { size: this.#size, args: this.#binding.args, report: report.addresses };
    if (this.#isTimed) this.#elapsedMs = queue.time!(() => kernel.launch(queue, launch));
    else kernel.launch(queue, launch);
    this.#launched = { kernel, report };
    if (this.#timeoutMs <= MAX_TIMER_MS) this.#timer = setTimeout(() => this.#timeOut(), this.#timeoutMs);
  }

  /** Whether `collect` has anything to do, once the queue has finished. */
  get needsCollecting(): boolean {
    return !this.canOverlap || !this.#launched!.report.isClean;
  }

  /** Throws what went wrong in the kernel, which has ended, or else copies its results back. */
  async collect(queue: Queue): Promise<void> {
    this.#stopWatching();
    const { kernel, report } = this.#launched!;
    const failure = report.isClean ? 0n : await report.collect(queue);
    if (this.#stoppedBy) throw this.#stoppedBy;
    if (failure !== 0n) throw kernel.error!(failure, this.#size);
    if (this.#binding.hasUploads) await this.#binding.copyOut(queue);
  }

  /** The device has done with its memory. Only the first outcome counts. */
  end(outcome?: { error: unknown }): void {
    if (this.isSettled) return;
    const elapsedMs = this.#isTimed && !outcome ? (this.#elapsedMs?.() ?? 0) : undefined;
    this.isSettled = true;
    this.#stopWatching();
    this.#binding[Symbol.dispose]();
    if (outcome) this.#reject(outcome.error);
    else this.#resolve(elapsedMs);
  }

  #stopWatching(): void {
    if (this.#timer) clearTimeout(this.#timer);
    this.#unwatch?.();
  }

  #abort(cause: unknown): void {
    const { name } = this.definition;
    if (this.#launched) return this.#stop(new GpuActorsError('ABORTED', `${name} was aborted. ${PARTLY}`, { cause }));
    const message = `${name} was aborted before it began, and changed nothing. Run it again with a new signal.`;
    this.end({ error: new GpuActorsError('ABORTED', message, { cause }) });
  }

  #timeOut(): void {
    const message = `${this.definition.name} ran past its limit of ${this.#timeoutMs} ms, and was stopped. ${PARTLY}`;
    this.#stop(new GpuActorsError('TIMEOUT', message));
  }

  #stop(why: GpuActorsError): void {
    this.#stoppedBy ??= why;
    this.#launched!.report.stop();
  }
}

const PARTLY = 'Device arrays keep what it had written, so restore them before running it again.';
