import { setImmediate } from 'node:timers/promises';

const TURN_MS = 1;

/** Shares the calling thread between copying and the event loop. */
export class Pacer {
  #nextTurn: Promise<void> | undefined;
  #deadlineMs = 0;

  /** Gives a promise of the event loop's next turn if copying has had its share of this one, and otherwise nothing. */
  pause(): Promise<void> | undefined {
    if (this.#nextTurn) return performance.now() < this.#deadlineMs ? undefined : this.#nextTurn;
    this.#deadlineMs = performance.now() + TURN_MS;
    this.#nextTurn = setImmediate().then(() => (this.#nextTurn = undefined));
    return undefined;
  }
}
