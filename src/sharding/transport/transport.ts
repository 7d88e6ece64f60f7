import type { Clock } from '../../base/clock.js';
import type { Random } from '../../base/random.js';

/** The version of what members send each other. */
export const PROTOCOL = 1;

/** Publish and subscribe between a cluster's processes. A message may be lost, and is never delivered twice. */
export interface Transport {
  readonly clock: Clock;
  readonly random: Random;
  readonly maxMessageBytes: number;
  /** The bytes are borrowed until the message has been delivered or lost. */
  publish(topic: string, bytes: Uint8Array): void;
  /** A subscriber gets its own process's messages too, and owns the bytes that it gets. */
  subscribe(topic: string, onMessage: (bytes: Buffer) => void): void;
}
