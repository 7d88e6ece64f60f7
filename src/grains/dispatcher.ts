import type { Clock } from '../base/clock.js';
import type { Call } from './call.js';

/** A mailbox or a stream. `pump` starts whatever it has waiting. */
export interface Pumped {
  scheduled: boolean;
  pump(): void;
}

const settled = Promise.resolve();
const PUMPS_BETWEEN_CLOCK_READS = 64;
const SLICE_MS = 2;
const PUMPS_BETWEEN_HEAP_CHECKS = 8;

/** Starts what is waiting, in a microtask. In a long run of calls, it yields to timers and I/O every 2 ms. */
export class Dispatcher {
  // The two lists are swapped and reused, so that a call allocates none.
  #ready: (Pumped | undefined)[] = [];
  #spare: (Pumped | undefined)[] = [];
  #count = 0;
  #pumps = 0;
  #sliceEndMs = 0;
  #sinceHeapCheck = 0;
  #isStarting = false;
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

  /** Runs a call on its caller's stack and gives true, unless other work is ahead of it or it is time to pause. */
  startAtOnce(activation: { run(call: Call): void }, call: Call): boolean {
    if (this.#count > 0 || this.#isStarting || this.#sliceIsOver() || this.#mustWaitForMemory()) return false;
    this.#pumps++;
    this.#isStarting = true;
    try {
      activation.run(call);
    } finally {
      this.#isStarting = false;
    }
    return true;
  }

  /** Counts other work as that many calls, so that a loop of large publications yields as soon as a loop of calls does. */
  charge(calls: number): void {
    this.#pumps += calls;
  }

  #sliceIsOver(): boolean {
    if (this.#pumps < PUMPS_BETWEEN_CLOCK_READS) return false;
    if (this.#clock.monotonicMs() >= this.#sliceEndMs) return true;
    this.#pumps = 0;
    return false;
  }

  #mustWaitForMemory(): boolean {
    if (++this.#sinceHeapCheck <= PUMPS_BETWEEN_HEAP_CHECKS) return false;
    this.#sinceHeapCheck = 0;
    return this.#isShortOfMemory();
  }

  readonly #resume = (): void => {
    this.#sliceEndMs = this.#clock.monotonicMs() + SLICE_MS;
    this.#pumps = 0;
    this.#drain();
  };

  readonly #drain = (): void => {
    const ready = this.#ready;
    const count = this.#count;
    this.#ready = this.#spare;
    this.#spare = ready;
    this.#count = 0;
    this.#pumps += count;
    this.#pump(ready, 0, count);
  };

  #pump(ready: (Pumped | undefined)[], first: number, count: number): void {
    this.#isStarting = true;
    try {
      for (let i = first; i < count; i++) {
        if (this.#mustWaitForMemory()) return this.#defer(ready, i, count);
        const target = ready[i]!;
        ready[i] = undefined;
        target.scheduled = false;
        target.pump();
      }
    } finally {
      this.#isStarting = false;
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
