import { setImmediate } from 'node:timers';

/** A mailbox or a stream. */
export interface Pumped {
  scheduled: boolean;
  pump(): void;
}

const settled = Promise.resolve();
const PUMPS_BETWEEN_LOOKS = 64;
const SLICE_MS = 2;

/** Runs calls apart from their callers' stacks, and lets timers and I/O have a turn in a long run of calls. */
export class Dispatcher {
  // Two lists take turns, so that a call allocates none.
  #ready: (Pumped | undefined)[] = [];
  #spare: (Pumped | undefined)[] = [];
  #count = 0;
  #pumps = 0;
  #sliceEndMs = 0;

  schedule(target: Pumped): void {
    if (target.scheduled) return;
    target.scheduled = true;
    this.#ready[this.#count++] = target;
    if (this.#count > 1) return;
    if (this.#sliceIsOver()) setImmediate(this.#resume);
    else void settled.then(this.#drain);
  }

  #sliceIsOver(): boolean {
    if (this.#pumps < PUMPS_BETWEEN_LOOKS) return false;
    this.#pumps = 0;
    return performance.now() >= this.#sliceEndMs;
  }

  readonly #resume = (): void => {
    this.#sliceEndMs = performance.now() + SLICE_MS;
    this.#drain();
  };

  readonly #drain = (): void => {
    const [ready, count] = [this.#ready, this.#count];
    this.#ready = this.#spare;
    this.#spare = ready;
    this.#count = 0;
    this.#pumps += count;
    for (let i = 0; i < count; i++) {
      const target = ready[i]!;
      ready[i] = undefined;
      target.scheduled = false;
      target.pump();
    }
  };
}
