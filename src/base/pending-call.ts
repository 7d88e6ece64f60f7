import type { Clock } from './clock.js';
import { DEFAULT_TIMEOUT_MS, expiryError, watch, type CallOptions, type Expiry } from './deadline.js';
import type { GpuActorsError } from './errors.js';

/** A call's promise and deadline, from when the call is made until it settles. Whoever runs the call reports to this. */
export class PendingCall<T = unknown> {
  readonly result: Promise<T>;
  readonly label: string;
  /** Whether giving it up once it has begun leaves its outcome unknown. */
  readonly changesState: boolean;
  /** By the clock's monotonic time. */
  readonly deadlineMs: number;
  isOver = false;
  /** What it waits in, which can say why it is held up. */
  queue: { readonly holdReason: string | undefined } | undefined;
  /** Stops its work, once it has been given up. */
  onCancel: ((error: GpuActorsError) => void) | undefined;
  #hasBegun = false;
  #settle!: { resolve(result: T): void; reject(error: unknown): void };
  readonly #unwatch: () => void;

  constructor(clock: Clock, label: string, options: CallOptions | undefined, changesState: boolean) {
    this.label = label;
    this.changesState = changesState;
    this.deadlineMs = clock.monotonicMs() + (options?.timeoutMs ?? DEFAULT_TIMEOUT_MS);
    this.result = new Promise((resolve, reject) => (this.#settle = { resolve, reject }));
    this.#unwatch = watch(clock, options ?? {}, this.cancel);
  }

  /** From now on it may take effect. */
  readonly begin = (): void => void (this.#hasBegun = true);

  readonly resolve = (result: T): void => {
    this.#end();
    this.#settle.resolve(result);
  };

  readonly reject = (error: unknown): void => {
    this.#end();
    this.#settle.reject(error);
  };

  readonly cancel = (why: Expiry): void => {
    if (this.isOver) return;
    const held = this.#hasBegun ? undefined : this.queue?.holdReason;
    const error = expiryError(this.label, why, this.#hasBegun && this.changesState, held);
    this.reject(error);
    this.onCancel?.(error);
  };

  #end(): void {
    this.isOver = true;
    this.#unwatch();
  }
}
