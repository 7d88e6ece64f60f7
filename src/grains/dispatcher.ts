import type { Clock } from '../base/clock.js';

/** A mailbox or a stream. `pump` starts whatever it has waiting. */
export interface Pumped {
  scheduled: boolean;
  pump(): void;
}

const settled = Promise.resolve();
const PUMPS_BETWEEN_CLOCK_READS = 64;
const SLICE_MS = 2;
const PUMPS_BETWEEN_HEAP_CHECKS = 8;

/** Starts calls in a microtask, off their callers' stacks. In a long run of calls, it yields to timers and I/O every 2 ms. */
export class Dispatcher {
  // The two lists are swapped and reused, so that a call allocates none.
  #ready: (Pumped | undefined)[] = [];
  #spare: (Pumped | undefined)[] = [];
  #count = 0;
  #pumps = 0;
  #sliceEndMs = 0;
  #sinceHeapCheck = 0;
  readonly #isShortOfMemory: () => boolean;
  readonly #clock: Clock;

  constructor(clock: Clock, isShortOfMemory: () => boolean) {
    this.#clock = clock;
    this.#isShortOfMemory = isShortOfMemory;
  }

  schedule(target: Pumped): void {
    if (target.scheduled) return;
    target.scheduled = true;
    this.#ready[this.#count++] = target;
    if (this.#count > 1) return;
    if (this.#sliceIsOver()) this.#clock.immediate(this.#resume);
    else void settled.then(this.#drain);
  }

  #sliceIsOver(): boolean {
    if (this.#pumps < PUMPS_BETWEEN_CLOCK_READS) return false;
    this.#pumps = 0;
    return this.#clock.monotonicMs() >= this.#sliceEndMs;
  }

  readonly #resume = (): void => {
    this.#sliceEndMs = this.#clock.monotonicMs() + SLICE_MS;
    this.#drain();
  };

  readonly #drain = (): void => {
    const [ready, count] = [this.#ready, this.#count];
    this.#ready = this.#spare;
    this.#spare = ready;
    this.#count = 0;
    this.#pumps += count;
    this.#pump(ready, 0, count);
  };

  #pump(ready: (Pumped | undefined)[], first: number, count: number): void {
    for (let i = first; i < count; i++) {
      if (++this.#sinceHeapCheck > PUMPS_BETWEEN_HEAP_CHECKS) {
        this.#sinceHeapCheck = 0;
        if (this.#isShortOfMemory()) return this.#defer(ready, i, count);
      }
      const target = ready[i]!;
      ready[i] = undefined;
      target.scheduled = false;
      target.pump();
    }
  }

  /** Lets the calls that have started end, and their grains deactivate, before the rest of a burst allocates more. */
  #defer(ready: (Pumped | undefined)[], first: number, count: number): void {
    if (this.#spare === ready) this.#spare = [];
    this.#clock.immediate(() => {
      this.#sinceHeapCheck = 0;
      this.#pump(ready, first, count);
    });
  }
}
