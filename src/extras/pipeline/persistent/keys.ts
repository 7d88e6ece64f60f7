import { randomInt } from 'node:crypto';
import type { Silo } from '../../../index.js';

/** By a silo's lifetime, which is the same for the silo that each of its grains sees. */
const bySilo = new WeakMap<AbortSignal, Keys>();

/** The keys of the actors behind one silo's instances. Two instances with one key would share their state. */
export class Keys {
  readonly #free: number[] = [];
  #next: number;

  static of(silo: Silo): Keys {
    // A lone silo starts from 0, and so takes over the actors that it left in storage. A cluster's silos start far apart.
    if (!bySilo.has(silo.lifetime)) bySilo.set(silo.lifetime, new Keys(silo.isClustered ? randomInt(2 ** 32) : 0));
    return bySilo.get(silo.lifetime)!;
  }

  private constructor(first: number) {
    this.#next = first;
  }

  take(): number {
    return this.#free.pop() ?? this.#next++ % 2 ** 32;
  }

  free(key: number): void {
    this.#free.push(key);
  }
}
