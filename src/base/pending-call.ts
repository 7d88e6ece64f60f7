import type { Clock } from './clock.js';
import { DEFAULT_TIMEOUT_MS, expiryError, watch, type CallOptions, type Expiry } from './deadline.js';
import type { GpuActorsError } from './errors.js';

/** A call's promise and deadline, from when the call is made until it settles. Whoever runs the call reports to this. */
export class PendingCall<T = unknown> {
  readonly result: Promise<T>;
  readonly label: string;
  /** Whether giving it up once it has begun leaves its outcome unknown. */
  readonly changesState: boolean;
  isOver = false;
  /** What it waits in, which can say why it is held up. */
  queue: { readonly holdReason: string | undefined } | undefined;
  /** Stops its work, once it has been given up. */
  onCancel: ((error: GpuActorsError) => void) | undefined;
  #hasBegun = false;
  #settle!: { resolve(result: T): void; reject(error: unknown): void };
  readonly #clock: Clock;
  readonly #options: CallOptions | undefined;
  #deadlineMs = 0;
  #unwatch: (() => void) | undefined;
  #cancellation: AbortController | undefined;

  /** With `mayEndAtOnce`, the default deadline, which costs more than a short call, waits for `startDeadline`. */
  constructor(
    clock: Clock,
    label: string,
    options: CallOptions | undefined,
    changesState: boolean,
    mayEndAtOnce = false,
  ) {
    this.label = label;
    this.changesState = changesState;
    this.#clock = clock;
    this.#options = options;
    this.result = new Promise((resolve, reject) => (this.#settle = { resolve, reject }));
    if (options || !mayEndAtOnce) this.startDeadline();
  }

  /** By the clock's monotonic time. */
  get deadlineMs(): number {
    this.startDeadline();
    return this.#deadlineMs;
  }

  /** Fires if it is given up. Making one costs more than a short call does. */
  get signal(): AbortSignal {
    return (this.#cancellation ??= new AbortController()).signal;
  }

  startDeadline(): void {
    if (this.#unwatch || this.isOver) return;
    this.#deadlineMs = this.#clock.monotonicMs() + (this.#options?.timeoutMs ?? DEFAULT_TIMEOUT_MS);
    this.#unwatch = watch(this.#clock, this.#options ?? {}, this.cancel);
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
    (this.#cancellation ??= new AbortController()).abort();
    this.onCancel?.(error);
  };

  #end(): void {
    this.isOver = true;
    this.#unwatch?.();
  }
}
