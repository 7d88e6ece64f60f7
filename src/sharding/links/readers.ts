// The names of readers in a cluster. One that its user gave no name gets a generated one, which lasts as long as its process.

import { GpuActorsError } from '../../base/errors.js';
import { memberOf, uniqueName, type Network } from './network.js';

/** A reader with no name of its own is forgotten once its process has been silent for this long. */
const READER_LEASE_MS = 60_000;
/** The prefix of a generated name, which is longer than any name that a user may give a consumer. */
const UNNAMED = `${'~'.repeat(257)} `;

export const SWEEP_EVERY_MS = 10_000;

/** An unnamed reader gets a name too, so that its position outlasts a shard's move. */
export const nameForReader = (network: Network): string => UNNAMED + uniqueName(network);

export const isUnnamed = (consumer: string): boolean => consumer.startsWith(UNNAMED);

/** Whether a consumer is an unnamed reader whose lease has run out. */
export const hasExpired = (network: Network, consumer: string): boolean =>
  isUnnamed(consumer) && network.silenceMs(memberOf(consumer.slice(UNNAMED.length))) > READER_LEASE_MS;

export const forgottenReader = (): GpuActorsError =>
  new GpuActorsError(
    'EVENTS_MISSED',
    `This reader was cut off from its cluster for over ${READER_LEASE_MS} ms, and its place was dropped. Read again, with a consumer's name to keep one.`,
  );
