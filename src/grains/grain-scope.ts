import { AsyncLocalStorage } from 'node:async_hooks';

/**
 * Tells whether the code that is running belongs to one silo's grains. An `advance` that they make must not wait for
 * ticks, since those may be waiting for them. It slows every promise in the process, so it is on only while in use.
 */
export class GrainScope {
  readonly #storage = new AsyncLocalStorage<{ isOver: boolean }>();
  #running = 0;

  get isInside(): boolean {
    return this.#storage.getStore()?.isOver === false;
  }

  /** Runs code inside the scope. Work that it leaves running is outside once it has ended. */
  async run<T>(code: () => T): Promise<T> {
    const run = { isOver: false };
    this.#running++;
    try {
      return await this.#storage.run(run, code);
    } finally {
      run.isOver = true;
      if (--this.#running === 0) this.#storage.disable();
    }
  }
}
