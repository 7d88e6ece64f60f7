import { bytesOf } from '../../schema/storage.js';
import type { TypePlan } from '../plan.js';
import type { Page } from '../store/record-pages.js';
import { newRecord, PAGE_WORDS, PART, partsOf, RECORD_WORDS, type Geometry } from './record.js';

/** Actors on the host, side by side. Each has the same number of words, and its packed state has at most one gap. */
export interface HostActors {
  readonly words: Uint32Array;
  readonly actorWords: number;
  /** The positions of those that exist. */
  readonly positions: ArrayLike<number>;
  /** Two words for each position, if they count their draws. */
  readonly draws: Uint32Array | undefined;
  /** The gap holds the key. If it is empty, the key is `firstKey` plus the position. */
  readonly gapStart: number;
  readonly gapWords: number;
  readonly firstKey: number;
}

/** The actors in some slots that have been copied to the host. */
export function actorsIn(type: TypePlan, page: Page, count: number, drawsRandom: boolean, firstKey = 0): HostActors {
  const { gapStart, gapWords, lifeOffset } = type.tracking!;
  const [bytes, positions] = [bytesOf(page.records), new Uint32Array(count)];
  let found = 0;
  for (let i = 0; i < count; i++) if (bytes[i * type.slotBytes + lifeOffset] !== 0) positions[found++] = i;
  return {
    words: page.records,
    actorWords: type.slotBytes / 4,
    positions: positions.subarray(0, found),
    draws: drawsRandom ? page.extras : undefined,
    gapStart,
    gapWords,
    firstKey,
  };
}

/** Records that give all of some actors. Pages of zeros are left out. */
export function fullRecords(geometry: Geometry, actors: HostActors): Uint32Array[] {
  const { keyWords, stateBytes, stateWords, pages } = geometry;
  const { words, actorWords, positions, draws, gapStart, gapWords, firstKey } = actors;
  if (positions.length === 0) return [];
  const lastWordMask = 2 ** (8 * (stateBytes % 4 || 4)) - 1;

  function copyKey(entries: Uint32Array, at: number, position: number): number {
    if (gapWords === 0) entries[at] = firstKey + position;
    for (let word = 0; word < gapWords; word++) entries[at + word] = words[position * actorWords + gapStart + word];
    return at + keyWords;
  }
  function copyState(entries: Uint32Array, at: number, position: number, first: number, end: number): number {
    const start = position * actorWords;
    for (let word = first; word < end; word++)
      entries[at++] = words[start + (word < gapStart ? word : word + gapWords)];
    if (end === stateWords && end > first) entries[at - 1] &= lastWordMask;
    return at;
  }

  const records = [newRecord(geometry, Boolean(draws), [0, positions.length, 0])];
  const { entries } = partsOf(geometry, records[0])[PART.actors];
  for (let i = 0, at = 0; i < positions.length; i++) {
    const position = positions[i];
    at = copyKey(entries, at, position);
    if (draws) for (let word = 0; word < 2; word++) entries[at++] = draws[2 * position + word];
    if (pages === 0) at = copyState(entries, at, position, 0, stateWords);
  }
  if (pages === 0) return records;

  const entryWords = keyWords + 1 + PAGE_WORDS;
  const gathered = new Uint32Array(Math.min(RECORD_WORDS, positions.length * pages * entryWords));
  let filled = 0;
  function flush(): void {
    const record = newRecord(geometry, false, [0, 0, filled / entryWords]);
    partsOf(geometry, record)[PART.pages].entries.set(gathered.subarray(0, filled));
    records.push(record);
    filled = 0;
  }
  for (let i = 0; i < positions.length; i++) {
    for (let page = 0; page < pages; page++) {
      if (filled + entryWords > gathered.length) flush();
      const start = copyKey(gathered, filled, positions[i]) + 1;
      const end = copyState(
        gathered,
        start,
        positions[i],
        page * PAGE_WORDS,
        Math.min((page + 1) * PAGE_WORDS, stateWords),
      );
      gathered.fill(0, end, start + PAGE_WORDS)[start - 1] = page;
      if (gathered.subarray(start, end).some(Boolean)) filled += entryWords;
    }
  }
  if (filled > 0) flush();
  return records;
}
