import { contentsOf } from '../../engine/changes/record.js';
import { timeOfWords } from '../../engine/code/timer-index.js';
import { layoutOf } from '../../schema/layout.js';
import type { Description } from '../../storage/actors/upgrade.js';
import { readValue } from '../../storage/cbor.js';
import { damaged } from '../../storage/errors.js';
import type { Store, StoreKey } from '../../storage/store.js';
import type { TimeEntry } from '../../storage/stored-time.js';
import { rowFor } from './rows.js';

/** One of a type's timers, over all its actors. `nextMs` is absent if none is pending. */
export interface StoredTimer {
  readonly name: string;
  pending: number;
  nextMs?: number;
}

/** The two words of each timer, in an actor's packed state. */
export function timerWordsOf(description: Description): number[] {
  const { leaves } = layoutOf(contentsOf(description));
  return leaves.filter(({ path }) => path[0] === 'timers').flatMap(({ offset }) => [offset / 4, offset / 4 + 1]);
}

/** Verifies and counts the timers of some actors. From its word `first`, each record has two words for each of the names. */
export function addTimers(
  type: { name: string; timers: StoredTimer[] },
  names: readonly string[],
  records: Uint32Array,
  first: number,
  recordWords: number,
): void {
  names.forEach((name, position) => {
    const timer = rowFor(type.timers, name, { pending: 0 });
    for (let at = first + 2 * position; at < records.length; at += recordWords) {
      const atMs = timeOfWords(records, at);
      if (atMs === Infinity) continue;
      if (!Number.isSafeInteger(atMs)) throw damaged(`a timer ${type.name}.${name} has no valid time`);
      timer.pending++;
      timer.nextMs = Math.min(timer.nextMs ?? Infinity, atMs);
    }
  });
}

/** Verifies a stored time, if there is one. */
export async function readStoredTime(store: Store, key: StoreKey) {
  const entry = await readValue<TimeEntry>(store, key);
  if (entry === undefined) return undefined;
  if (typeof entry.isManual !== 'boolean' || !Number.isFinite(entry.nowMs))
    throw damaged('the stored time is not valid');
  return { clock: entry.isManual ? 'manual' : 'real', nowMs: entry.nowMs };
}
export type StoredTime = NonNullable<Awaited<ReturnType<typeof readStoredTime>>>;
