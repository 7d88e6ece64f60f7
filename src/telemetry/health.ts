import { GpuActorsError } from '../base/errors.js';

/** What a silo needs in order to answer calls. */
export type Dependency = 'device' | 'storage' | 'cluster' | 'shards';

/** Gives a sentence on what is wrong now, or nothing if all is well. It must be quick, and never waits. */
export type HealthCheck = () => string | undefined;

/** Says which of a silo's dependencies are failing. Each part of the silo adds the checks that it can make. */
export class Health {
  readonly #checks = new Set<{ readonly of: Dependency; readonly check: HealthCheck }>();
  #deviceLoss: string | undefined;
  readonly #isClustered: boolean;

  constructor(isClustered: boolean) {
    this.#isClustered = isClustered;
    this.add('device', () => this.#deviceLoss);
  }

  /** Makes a check from now on, until the function that it gives is called. */
  add(of: Dependency, check: HealthCheck): () => void {
    const entry = { of, check };
    this.#checks.add(entry);
    return () => this.#checks.delete(entry);
  }

  /** Takes the error of a call or a query, which is how a lost device shows. In a cluster it may be another silo's. */
  noteError(error: unknown): void {
    if (!this.#isClustered && error instanceof GpuActorsError && error.code === 'DEVICE_LOST')
      this.#deviceLoss ??= `The device is lost. ${error.message}`;
  }

  /** Each dependency that has a check, with its first problem if it has any. */
  read(): Map<Dependency, string | undefined> {
    const problems = new Map<Dependency, string | undefined>();
    for (const { of, check } of this.#checks) problems.set(of, problems.get(of) ?? check());
    return problems;
  }
}
