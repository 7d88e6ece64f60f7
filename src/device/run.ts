import { onAbort } from '../base/abort.js';
import { systemClock } from '../base/clock.js';
import { GpuActorsError } from '../base/errors.js';
import type { Extent, Queue } from './backend.js';
import type { Binding } from './binding.js';
import { firstFailureIn } from './first-failure.js';
import type { KernelDefinition, LoadedKernel, Variant } from './kernel-definition.js';
import type { RunOptions } from './kernel-types.js';
import type { Report } from './launch-report.js';

/** One call of `run` or `time`, from its arguments being bound until it settles. */
export class Run {
  readonly definition: KernelDefinition;
  readonly binding: Binding;
  readonly variant: Variant;
  readonly done: Promise<number | void>;
  /** Whether other launches may be in flight beside it. */
  readonly canOverlap: boolean;
  isSettled = false;
  readonly #size: Extent;
  readonly #timeoutMs: number;
  readonly #isTimed: boolean;
  #resolve!: (elapsedMs: number | void) => void;
  #reject!: (error: unknown) => void;
  #launched: { kernel: LoadedKernel; report: Report } | undefined;
  #elapsedMs: (() => number) | undefined;
  #stoppedBy: GpuActorsError | undefined;
  #failure: BigUint64Array | undefined;
  #cancelTimer: (() => void) | undefined;
  #unwatch: (() => void) | undefined;

  constructor(definition: KernelDefinition, size: Extent, binding: Binding, options: RunOptions, isTimed: boolean) {
    const { timeoutMs = Infinity, signal, groupSize } = options;
    const stoppable = timeoutMs < Infinity || signal !== undefined;
    this.definition = definition;
    this.variant = { stoppable, groupSize, readOnly: binding.readOnly };
    this.canOverlap = !stoppable && !isTimed;
    this.#size = size;
    this.binding = binding;
    this.#timeoutMs = timeoutMs;
    this.#isTimed = isTimed;
    this.done = new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
    if (signal?.aborted) this.#abort(signal.reason);
    else if (signal) this.#unwatch = onAbort(signal, () => this.#abort(signal.reason));
  }

  launch(queue: Queue, kernel: LoadedKernel, report: Report, lines?: number): void {
    if (this.#isTimed && !queue.time) {
      throw new GpuActorsError('UNSUPPORTED', 'This device has no clock for kernels. Time run() on the host.');
    }
    this.binding.copyIn(queue);
    const launch = { size: this.#size, args: this.binding.args, report: report.addresses, lines };
    if (this.#isTimed) this.#elapsedMs = queue.time!(() => kernel.launch(queue, launch));
    else kernel.launch(queue, launch);
    this.#launched = { kernel, report };
    if (this.#timeoutMs < Infinity) this.#cancelTimer = systemClock.after(this.#timeoutMs, () => this.#timeOut());
  }

  /** Queues the reading of the ended kernel's failure or results, and gives whether there is anything to read. */
  collect(queue: Queue): boolean {
    this.#stopWatching();
    const { report } = this.#launched!;
    if (report.isClean) return this.binding.copyOut(queue);
    this.#failure = report.collect(queue);
    return true;
  }

  /** Settles the run, once the device has finished with its memory. `error` is why it could not run. */
  end(error?: unknown): void {
    if (this.isSettled) return;
    this.isSettled = true;
    this.#stopWatching();
    try {
      if (error ?? this.#stoppedBy) throw error ?? this.#stoppedBy;
      if (this.#failure) throw this.#launched!.kernel.error!(firstFailureIn(this.#failure), this.#size);
      if (this.#launched) this.binding.unpackText();
      this.#resolve(this.#isTimed ? (this.#elapsedMs?.() ?? 0) : undefined);
    } catch (cause) {
      this.#reject(cause);
    }
    this.binding[Symbol.dispose]();
  }

  #stopWatching(): void {
    this.#cancelTimer?.();
    this.#unwatch?.();
  }

  #abort(cause: unknown): void {
    const { name } = this.definition;
    if (this.#launched) return this.#stop(new GpuActorsError('ABORTED', `${name} was aborted. ${PARTLY}`, { cause }));
    const message = `${name} was aborted before it began, and changed nothing. Run it again with a new signal.`;
    this.end(new GpuActorsError('ABORTED', message, { cause }));
  }

  #timeOut(): void {
    const message = `${this.definition.name} ran past its limit of ${this.#timeoutMs} ms. ${PARTLY}`;
    this.#stop(new GpuActorsError('TIMEOUT', message));
  }

  #stop(why: GpuActorsError): void {
    this.#stoppedBy ??= why;
    this.#launched!.report.stop();
  }
}

const PARTLY = 'Device arrays keep what it had written, so restore them before running it again.';
