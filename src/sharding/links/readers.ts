// What shards do for those who read events and streams from afar.

import type { Clock } from '../../base/clock.js';
import { GpuActorsError } from '../../base/errors.js';
import { memberOf, uniqueName, type Network } from './network.js';

/** A read that finds nothing is answered after this long, so that none outlives its reader by much. */
const LONG_POLL_MS = 5000;
/** A reader with no name of its own is forgotten once its process has been silent for this long. */
const READER_LEASE_MS = 60_000;
/** It is longer than any name that a user may give a consumer. */
const UNNAMED = `${'~'.repeat(257)} `;

export const SWEEP_EVERY_MS = 10_000;

/** An unnamed reader gets a name too, so that its position outlasts a shard's move. */
export const nameForReader = (network: Network): string => UNNAMED + uniqueName(network);

export const isUnnamed = (consumer: string): boolean => consumer.startsWith(UNNAMED);

export const isDeserted = (network: Network, consumer: string): boolean =>
  isUnnamed(consumer) && network.silenceMs(memberOf(consumer.slice(UNNAMED.length))) > READER_LEASE_MS;

export const forgottenReader = (): GpuActorsError =>
  new GpuActorsError(
    'EVENTS_MISSED',
    `This reader was cut off from its cluster for over ${READER_LEASE_MS} ms, and its place was dropped. Read again, with a consumer's name to keep one.`,
  );

/** Reads that wait for something to happen. */
export class Polls {
  readonly #waiting = new Set<() => void>();
  readonly #clock: Clock;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  wait(): Promise<void> {
    return new Promise((resolve) => {
      const wake = (): void => (cancel(), this.#waiting.delete(wake), resolve());
      const cancel = this.#clock.after(LONG_POLL_MS, wake);
      this.#waiting.add(wake);
    });
  }

  readonly wake = (): void => {
    for (const wake of this.#waiting) wake();
  };
}
