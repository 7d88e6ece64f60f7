import { invalidArgument } from '../../schema/codec.js';
import { describe } from '../../schema/describe.js';
import type { Store } from '../../storage/store.js';
import type { Silo } from '../client-types.js';
import type { Clock } from './clock.js';

export interface Surroundings {
  readonly silo: Silo;
  /** The silo's durable store, which its owner closes after `stop`. With none, everything is kept in memory. */
  readonly store?: Store;
  readonly clock?: Clock;
}

/** All that a silo knows of its grains, streams and transactions. */
export class Grains {
  constructor(classes: readonly unknown[], _options: unknown) {
    if (classes.length > 0) throw notGrain(classes[0]);
  }

  /** The silo's actors already answer. */
  async start(_surroundings: Surroundings): Promise<void> {}

  get(type: unknown, _key: unknown, _options: unknown): object {
    throw notGrain(type);
  }

  stream([name]: unknown[]): object {
    throw invalidArgument(`There is no stream ${describe(name)}.`);
  }

  transaction([work]: unknown[]): Promise<unknown> {
    return Promise.reject(invalidArgument(`${describe(work)} cannot run as a transaction.`));
  }

  /** Finishes calls and deactivates. It never rejects, and gives nothing if there is nothing to wait for. */
  stop(): Promise<void> | undefined {
    return undefined;
  }

  /** Makes `stop` give up on whatever is left. */
  cutOff(): void {}
}

const notGrain = (type: unknown): Error => invalidArgument(`${describe(type)} is not a grain class.`);
