import { systemClock } from '../base/clock.js';
import { expiryError, unstoredError, watch, type CallOptions, type Expiry } from '../base/deadline.js';
import type { GpuActorsError } from '../base/errors.js';
import type { Gate } from './durable/gate.js';
import type { Job } from './scheduler.js';

export interface Work<T> {
  readonly label: string;
  /** Whether giving up on it once it has begun leaves its outcome unknown. */
  readonly changesState: boolean;
  /** Waits for its inputs, and changes nothing. */
  prepare?(): Promise<unknown> | undefined;
  run(now: number, signal: AbortSignal): Promise<T>;
  /** Called once it is over, whether or not it ran. */
  release?(): void;
}

/** Any work but single calls, from when it is asked for until the engine has finished with it. */
export class Task<T> implements Job {
  scheduler: Job['scheduler'];
  readonly result: Promise<T>;
  readonly #work: Work<T>;
  readonly #gate: Gate | undefined;
  readonly #cancellation = new AbortController();
  readonly #unwatch: () => void;
  #settle!: { resolve(result: T): void; reject(error: unknown): void };
  #begun = false;

  constructor(work: Work<T>, options: CallOptions, gate?: Gate) {
    this.#gate = gate;
    this.#work = work;
    this.result = new Promise((resolve, reject) => (this.#settle = { resolve, reject }));
    this.#unwatch = watch(systemClock, options, (why) => this.cancel(why));
  }

  async run(now: number): Promise<void> {
    const { signal } = this.#cancellation;
    try {
      await this.#work.prepare?.();
      if (this.#gate?.failure) await this.#gate.recover();
      if (signal.aborted) return;
      this.#begun = true;
      const result = await this.#work.run(now, signal);
      this.#end(() => this.#settle.resolve(result));
    } catch (error) {
      this.#end(() => this.#settle.reject(error));
    } finally {
      this.#work.release?.();
    }
  }

  #end(settle: () => void): void {
    const { label, changesState } = this.#work;
    const release = (): void => {
      this.#unwatch();
      settle();
    };
    if (!this.#gate || !this.#begun) return release();
    const fail = (cause: GpuActorsError): void => {
      this.#unwatch();
      this.#settle.reject(unstoredError(label, cause, changesState));
    };
    this.#gate.hold({ release, fail, cancel: (why) => this.cancel(why) }, changesState);
  }

  linger(): void {}

  cancel(why: Expiry): void {
    this.#unwatch();
    const { label, changesState } = this.#work;
    this.#settle.reject(expiryError(label, why, this.#begun && changesState, this.scheduler?.holdReason));
    this.#cancellation.abort();
  }
}
