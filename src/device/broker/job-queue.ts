import { clearTimeout, setTimeout } from 'node:timers';
import { onAbort } from '../../base/abort.js';
import { GpuActorsError } from '../../base/errors.js';

/** Node's timers count no further. A longer time is no limit. */
const MAX_TIMER_MS = 2 ** 31 - 1;

export const after = (ms: number, action: () => void): NodeJS.Timeout | undefined =>
  ms <= MAX_TIMER_MS ? setTimeout(action, ms) : undefined;

export interface Ticket {
  readonly label: string;
  readonly priority: number;
  readonly queueTimeoutMs: number;
  readonly signal: AbortSignal | undefined;
}

interface Waiter {
  readonly ticket: Ticket;
  /** Starts the job, or with an error gives it up. */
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

  /** Resolves once the job may run, and `leave` then has to follow. The queue is not full. */
  async enter(ticket: Ticket): Promise<void> {
    const { label, priority, queueTimeoutMs, signal } = ticket;
    if (signal?.aborted) throw aborted(ticket);
    if (this.running < this.#maxRunning) return void this.running++;
    return new Promise((resolve, reject) => {
      const giveUp = (error: GpuActorsError): void => {
        this.#waiting.splice(this.#waiting.indexOf(waiter), 1);
        waiter.settle(error);
      };
      const timer = after(queueTimeoutMs, () => {
        const message = `${label} waited ${queueTimeoutMs} ms, and never started. Submit it again, or allow more time.`;
        giveUp(new GpuActorsError('TIMEOUT', message));
      });
      const unwatch = signal && onAbort(signal, () => giveUp(aborted(ticket)));
      const waiter: Waiter = {
        ticket,
        settle(error) {
          clearTimeout(timer);
          unwatch?.();
          if (error) reject(error);
          else resolve();
        },
      };
      this.#waiting.splice(this.#waiting.findLastIndex((other) => other.ticket.priority >= priority) + 1, 0, waiter);
    });
  }

  leave(): void {
    const next = this.#waiting.shift();
    if (next) next.settle();
    else this.running--;
  }

  dropWaiting(errorFor: (label: string) => GpuActorsError): void {
    for (const waiter of this.#waiting.splice(0)) waiter.settle(errorFor(waiter.ticket.label));
  }
}

const aborted = ({ label, signal }: Ticket): GpuActorsError =>
  new GpuActorsError('ABORTED', `${label} was aborted, and never started.`, { cause: signal?.reason });
