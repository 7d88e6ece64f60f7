import { onAbort } from '../../base/abort.js';
import { KEEP_ALIVE, systemClock } from '../../base/clock.js';
import { GpuActorsError } from '../../base/errors.js';

export interface QueuedJob {
  readonly label: string;
  readonly priority: number;
  readonly queueTimeoutMs: number;
  readonly signal: AbortSignal | undefined;
}

interface Waiter {
  readonly job: QueuedJob;
  /** Takes it out of the queue, and starts the job, or with an error gives it up. */
  settle(error?: GpuActorsError): void;
}

/** Lets a limited number of jobs run, and has a limited number of others wait, by priority. */
export class JobQueue {
  running = 0;
  readonly #maxRunning: number;
  readonly #maxWaiting: number;
  /** The next to start is first. */
  readonly #waiting: Waiter[] = [];

  constructor(maxRunning: number, maxWaiting: number) {
    this.#maxRunning = maxRunning;
    this.#maxWaiting = maxWaiting;
  }

  get waiting(): number {
    return this.#waiting.length;
  }

  get isFull(): boolean {
    return this.running >= this.#maxRunning && this.waiting >= this.#maxWaiting;
  }

  /** Resolves once the job may run, after which the caller must call `leave`. The queue must not be full. */
  async enter(job: QueuedJob): Promise<void> {
    const { priority, queueTimeoutMs, signal } = job;
    if (signal?.aborted) throw aborted(job);
    if (this.running < this.#maxRunning) return void this.running++;
    return new Promise((resolve, reject) => {
      const settle = (error?: GpuActorsError): void => {
        this.#waiting.splice(this.#waiting.indexOf(waiter), 1);
        cancel();
        unwatch?.();
        if (error) reject(error);
        else resolve();
      };
      const cancel = systemClock.after(queueTimeoutMs, () => settle(timedOut(job)), KEEP_ALIVE);
      const unwatch = signal && onAbort(signal, () => settle(aborted(job)));
      const waiter = { job, settle };
      this.#waiting.splice(this.#waiting.findLastIndex((other) => other.job.priority >= priority) + 1, 0, waiter);
    });
  }

  leave(): void {
    if (this.waiting > 0) this.#waiting[0].settle();
    else this.running--;
  }

  dropWaiting(errorFor: (label: string) => GpuActorsError): void {
    for (const waiter of [...this.#waiting]) waiter.settle(errorFor(waiter.job.label));
  }
}

const aborted = ({ label, signal }: QueuedJob): GpuActorsError =>
  new GpuActorsError('ABORTED', `${label} was aborted, and never started.`, { cause: signal?.reason });

const timedOut = ({ label, queueTimeoutMs: ms }: QueuedJob): GpuActorsError =>
  new GpuActorsError('TIMEOUT', `${label} waited ${ms} ms, and never started. Submit it again, or allow more time.`);
