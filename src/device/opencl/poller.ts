/** After this long it polls from a timer, since such slow work is not worth a core. */
const EAGER_MS = 1;

/**
 * Calls `poll` from the event loop until it says that nothing is awaited. Blocking in the driver on another thread would
 * be no cheaper: some drivers spin there.
 */
export class Poller {
  readonly #poll: () => boolean;
  #cancel: (() => void) | undefined;
  #wokenAtMs = 0;

  constructor(poll: () => boolean) {
    this.#poll = poll;
  }

  wake(): void {
    this.#wokenAtMs = performance.now();
    this.stop();
    this.#schedule();
  }

  stop(): void {
    this.#cancel?.();
    this.#cancel = undefined;
  }

  #schedule(): void {
    if (performance.now() - this.#wokenAtMs < EAGER_MS) {
      const immediate = setImmediate(this.#onTurn);
      this.#cancel = () => clearImmediate(immediate);
    } else {
      const timer = setTimeout(this.#onTurn, 1);
      this.#cancel = () => clearTimeout(timer);
    }
  }

  readonly #onTurn = (): void => {
    this.#cancel = undefined;
    if (this.#poll() && !this.#cancel) this.#schedule();
  };
}
