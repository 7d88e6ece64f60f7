import type { Clock } from '../base/clock.js';

export const MAX_AT_ONCE = 1024;
export const STALL_MS = 1000;

export interface ThrottleParts<T> {
  readonly clock: Clock;
  /** Starts a job, for which `done` must later be called. It gives false if the job is no longer needed. */
  start(job: T): boolean;
  /** Called when the last job is done, and whenever the jobs have stalled. */
  onPause?(): void;
}

/**
 * Starts jobs in order, a bounded number at a time, since a running job takes several times the memory of a waiting one.
 * When none has ended for a second, those that are running stop counting, so jobs that hang cannot block the rest.
 */
export class Throttle<T> {
  readonly #parts: ThrottleParts<T>;
  readonly #running = new Set<T>();
  /** The waiting jobs, as a queue made of two stacks: `#next` is popped, and refilled by reversing `#later`. */
  #next: T[] = [];
  #later: T[] = [];
  #hasProgressed = false;
  #cancelWatch: (() => void) | undefined;

  constructor(parts: ThrottleParts<T>) {
    this.#parts = parts;
  }

  get isBusy(): boolean {
    return this.#running.size > 0;
  }

  add(job: T): void {
    this.#later.push(job);
    this.#fill();
  }

  done(job: T): void {
    if (!this.#running.delete(job)) return;
    this.#hasProgressed = true;
    this.#fill();
  }

  /** Drops the jobs that have not started. */
  clear(): void {
    [this.#next, this.#later] = [[], []];
  }

  #fill(): void {
    while (this.#running.size < MAX_AT_ONCE && this.#next.length + this.#later.length > 0) {
      if (this.#next.length === 0) [this.#next, this.#later] = [this.#later.reverse(), this.#next];
      const job = this.#next.pop()!;
      if (this.#parts.start(job)) this.#running.add(job);
    }
    if (this.isBusy) this.#cancelWatch ??= this.#parts.clock.after(STALL_MS, this.#watch);
    else {
      this.#cancelWatch?.();
      this.#cancelWatch = undefined;
      this.#parts.onPause?.();
    }
  }

  readonly #watch = (): void => {
    const hasStalled = !this.#hasProgressed;
    this.#cancelWatch = undefined;
    this.#hasProgressed = false;
    if (hasStalled) this.#running.clear();
    this.#fill();
    if (hasStalled && this.isBusy) this.#parts.onPause?.();
  };
}
