// How everything that owns something ends. `stop` finishes the work that was accepted, and `close` releases now.

import { GpuActorsError } from './errors.js';

export const stopped = (what: string): GpuActorsError =>
  new GpuActorsError('STOPPED', `${what} was called after its silo was stopped. Start another silo.`);

/**
 * What an owner has to release, which is released in reverse order. It is a small `AsyncDisposableStack`, which Node 20
 * lacks.
 */
export class DisposableStack {
  readonly #releases: (() => unknown)[] = [];
  #closing: Promise<void> | undefined;

  /** Takes over a resource, and gives it back. */
  use<T extends { close(): unknown } | undefined>(resource: T): T {
    this.defer(() => resource?.close());
    return resource;
  }

  defer(release: () => unknown): void {
    this.#releases.push(release);
  }

  /** Runs the steps of a start. If they fail, it releases what they had opened, and rejects with their error. */
  async closeOnError<T>(start: () => Promise<T>): Promise<T> {
    try {
      return await start();
    } catch (error) {
      await this.close().catch(() => {});
      throw error;
    }
  }

  /** Releases everything once, even if some of it fails, and then rejects with the first error. */
  close(): Promise<void> {
    return (this.#closing ??= this.#releaseAll());
  }

  async #releaseAll(): Promise<void> {
    const errors: unknown[] = [];
    for (let release; (release = this.#releases.pop());) {
      try {
        await release();
      } catch (error) {
        errors.push(error);
      }
    }
    if (errors.length > 0) throw errors[0];
  }
}

/** The state of something that accepts work, with what it owns. It only moves forward. */
export class Lifecycle extends DisposableStack {
  #state: 'running' | 'stopping' | 'closed' = 'running';
  readonly #ending = new AbortController();
  #stopping: Promise<void> | undefined;
  /** Fires once no more work is accepted. */
  readonly signal = this.#ending.signal;

  get isRunning(): boolean {
    return this.#state === 'running';
  }

  get isClosed(): boolean {
    return this.#state === 'closed';
  }

  requireRunning(what: string): void {
    if (this.#state !== 'running') throw stopped(what);
  }

  /** Accepts no more work, waits for `finish` to end what was accepted, and closes. Later calls share the first's result. */
  stop(finish?: () => unknown): Promise<void> {
    if (this.#state !== 'running') return this.#stopping ?? this.close();
    this.#state = 'stopping';
    this.#stopping = (async () => finish?.())().then(
      () => this.close(),
      (error: unknown) => this.closeOnError(() => Promise.reject(error)),
    );
    this.#ending.abort();
    return this.#stopping;
  }

  override close(): Promise<void> {
    this.#state = 'closed';
    this.#ending.abort();
    return super.close();
  }
}
