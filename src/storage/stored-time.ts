import { readValue } from './cbor.js';
import { incompatible } from './errors.js';
import type { Sealed, Store, StoreKey } from './store.js';

/** What `startSilo` takes as `clock`. With none it is the real clock, which refuses storage that had a manual one. */
export type ClockKind = 'real' | 'manual';

export interface TimeEntry {
  readonly isManual: boolean;
  readonly nowMs: number;
}

export const TIME_KEY: StoreKey = ['time'];

/** Reads the time that a store has reached, if it keeps one. */
export async function readTime(store: Store, kind: ClockKind | undefined): Promise<TimeEntry | undefined> {
  const entry = await readValue<TimeEntry>(store, TIME_KEY);
  // Forgetting the option would otherwise fire every timer, and expire every actor.
  if (entry?.isManual && kind === undefined)
    throw incompatible(
      `The storage is at time ${entry.nowMs} of a manual clock. Pass clock: 'manual', or clock: 'real' to fire all that is due by the real one.`,
    );
  return entry;
}

/** A silo's time, as its journal stores it. */
export interface StoredTime {
  readonly nowMs: number;
  /** Whether it is stored at all. */
  readonly isKept: boolean;
  seal(): Sealed;
}
