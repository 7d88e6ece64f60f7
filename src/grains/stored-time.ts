// How grains store times: a manual clock's, which is apart from the actors' since `advance` moves that first, and reminders'.

import { readValue, writeOf } from '../storage/cbor.js';
import { prefixedStore } from '../storage/prefixed-store.js';
import { FORMAT_VERSION, type Store, type StoreWrite } from '../storage/store.js';
import { readTime, TIME_KEY, type ClockKind, type TimeEntry } from '../storage/stored-time.js';
import { decode, encode, type GrainTypes } from './encoding.js';

export interface GrainTime {
  readonly nowMs: number;
  /** The time that it is on its way to, for an `advance` that did not wait. */
  readonly untilMs: number;
}

const PREFIX = ['grains'];
export const GRAIN_TIME_KEY = [...PREFIX, ...TIME_KEY];

export const timeWriteOf = (time: GrainTime): StoreWrite => writeOf(GRAIN_TIME_KEY, { isManual: true, ...time });

/**
 * Reads the time at which a host's grains start, and marks the store with their kind of clock. Unless a kind is given, it
 * refuses a store that had a manual one, whose reminders would all seem long overdue.
 */
export async function openTime(store: Store, kind: ClockKind | undefined): Promise<GrainTime | undefined> {
  const stored = (await readTime(prefixedStore(store, PREFIX), kind)) as (TimeEntry & GrainTime) | undefined;
  if (kind !== 'manual') return void (stored && (await store.commit([{ key: GRAIN_TIME_KEY }])));
  if (stored) return stored;
  // Grains that are new to a folder start where its actors are, whether or not those are split into shards.
  const actors = (await store.get(TIME_KEY)) ? store : prefixedStore(store, ['shard', 0]);
  const nowMs = (await readValue<TimeEntry>(actors, TIME_KEY))?.nowMs ?? 0;
  const time = { nowMs, untilMs: nowMs };
  await store.commit([writeOf(['format'], FORMAT_VERSION), timeWriteOf(time)]);
  return time;
}

type ReminderTimes = [dueMs: number, periodMs: number | undefined];

/** A reminder that is due by a manual clock has this byte first. A release without one takes it for a newer format, and refuses it. */
const MANUAL_MARK = 2;

export function encodeReminder(times: ReminderTimes, isManual: boolean): Uint8Array {
  const record = encode(times, 'A reminder');
  return isManual ? Uint8Array.of(MANUAL_MARK, ...record) : record;
}

export const decodeReminder = (bytes: Uint8Array, what: string, types: GrainTypes): ReminderTimes =>
  decode(bytes.subarray(bytes[0] === MANUAL_MARK ? 1 : 0), what, types) as ReminderTimes;
