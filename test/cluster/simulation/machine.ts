import type { Clock } from '../../../src/base/clock.js';
import type { Scheduler } from './scheduler.js';

/** The wall clock when a simulation starts. */
const EPOCH_MS = Date.UTC(2030, 0, 1);

/** One simulated process. It is that process's clock, so all that it does stops when it freezes or crashes. */
export class Machine implements Clock {
  readonly name: string;
  /** How far its wall clock is off. */
  skewMs = 0;
  isCrashed = false;
  readonly crashed: Promise<void>;
  readonly #scheduler: Scheduler;
  readonly #bootMs: number;
  #frozenUntilMs = 0;
  #onCrash!: () => void;

  constructor(scheduler: Scheduler, name: string) {
    this.name = name;
    this.#scheduler = scheduler;
    // No two monotonic clocks agree.
    this.#bootMs = scheduler.nowMs - 1000;
    this.crashed = new Promise((resolve) => (this.#onCrash = resolve));
  }

  now(): number {
    return EPOCH_MS + Math.floor(this.#scheduler.nowMs) + this.skewMs;
  }

  monotonicMs(): number {
    return this.#scheduler.nowMs - this.#bootMs;
  }

  after(delayMs: number, action: () => void): () => void {
    const fire = (): void => {
      const frozenMs = this.#frozenUntilMs - this.#scheduler.nowMs;
      if (frozenMs > 0) cancel = this.#scheduler.after(frozenMs, fire);
      else if (!this.isCrashed) action();
    };
    let cancel = this.#scheduler.after(delayMs, fire);
    return () => cancel();
  }

  immediate(action: () => void): void {
    this.after(0, action);
  }

  /** Its timers and messages wait, and then all come at once. */
  freeze(durationMs: number): void {
    this.#frozenUntilMs = Math.max(this.#frozenUntilMs, this.#scheduler.nowMs + durationMs);
  }

  crash(): void {
    this.isCrashed = true;
    this.#onCrash();
  }
}
