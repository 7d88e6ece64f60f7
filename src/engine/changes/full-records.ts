import { bytesOf } from '../../schema/storage.js';
import type { TypePlan } from '../plan.js';
import type { Page } from '../store/record-pages.js';
import { newRecord, PAGE_WORDS, PART, partsOf, RECORD_WORDS, type Geometry } from './record.js';

/** An array of actors in host memory, each `actorWords` long. Each one's packed state has at most one gap. */
export interface HostActors {
  readonly words: Uint32Array;
  readonly actorWords: number;
  /** The positions in the array that hold an actor. */
  readonly positions: ArrayLike<number>;
  /** Each position's count of random draws, as two words, if the type counts them. */
  readonly draws: Uint32Array | undefined;
  /** The gap holds the key. If it is empty, the key is `firstKey` plus the position. */
  readonly gapStart: number;
  readonly gapWords: number;
  readonly firstKey: number;
}

/** Finds the actors in slots that have been copied to the host. */
export function actorsIn(type: TypePlan, page: Page, count: number, drawsRandom: boolean, firstKey = 0): HostActors {
  const { gapStart, gapWords } = type.tracking!;
  const [bytes, positions] = [bytesOf(page.records), new Uint32Array(count)];
  let found = 0;
  for (let i = 0; i < count; i++) if (bytes[i * type.slotBytes + type.lifeOffset] !== 0) positions[found++] = i;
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

function copyKey(entries: Uint32Array, at: number, actors: HostActors, position: number): void {
  const { words, actorWords, gapStart, gapWords, firstKey } = actors;
  if (gapWords === 0) entries[at] = firstKey + position;
  for (let from = position * actorWords + gapStart, end = from + gapWords; from < end;) entries[at++] = words[from++];
}

function copyState(
  entries: Uint32Array,
  at: number,
  actors: HostActors,
  position: number,
  first: number,
  end: number,
): number {
  const { words, actorWords, gapStart, gapWords } = actors;
  const start = position * actorWords;
  for (let word = first; word < end; word++) entries[at++] = words[start + (word < gapStart ? word : word + gapWords)];
  return at;
}

/** Builds change records with the whole state of these actors. Pages of zeros are left out. */
export function fullRecords(geometry: Geometry, actors: HostActors): Uint32Array[] {
  if (actors.positions.length === 0) return [];
  const record = newRecord(geometry, Boolean(actors.draws), [0, actors.positions.length, 0]);
  copyActors(partsOf(geometry, record)[PART.actors].entries, geometry, actors);
  return geometry.pages === 0 ? [record] : [record, ...pageRecords(geometry, actors)];
}

function copyActors(entries: Uint32Array, geometry: Geometry, actors: HostActors): void {
  const { positions, draws } = actors;
  const [stateWords, lastWordMask] = [geometry.pages === 0 ? geometry.stateWords : 0, geometry.lastWordMask | 0];
  for (let i = 0, at = 0; i < positions.length; i++) {
    const position = positions[i];
    copyKey(entries, at, actors, position);
    at += geometry.keyWords;
    if (draws) for (let word = 0; word < 2; word++) entries[at++] = draws[2 * position + word];
    at = copyState(entries, at, actors, position, 0, stateWords);
    if (stateWords > 0) entries[at - 1] &= lastWordMask;
  }
}

function pageRecords(geometry: Geometry, actors: HostActors): Uint32Array[] {
  const [{ keyWords, stateWords, pages }, { positions }] = [geometry, actors];
  const records: Uint32Array[] = [];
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
      copyKey(gathered, filled, actors, positions[i]);
      const start = filled + keyWords + 1;
      const endWord = Math.min((page + 1) * PAGE_WORDS, stateWords);
      const end = copyState(gathered, start, actors, positions[i], page * PAGE_WORDS, endWord);
      if (endWord === stateWords) gathered[end - 1] &= geometry.lastWordMask;
      gathered.fill(0, end, start + PAGE_WORDS)[start - 1] = page;
      if (gathered.subarray(start, end).some(Boolean)) filled += entryWords;
    }
  }
  if (filled > 0) flush();
  return records;
}
