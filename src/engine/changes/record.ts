// A record says what became of some actors of one type. It is the same on every device, and has no trace of slots.
// See docs/storage-format.md.

import { rowBytesOf } from '../../schema/columns.js';
import { layoutOf } from '../../schema/layout.js';
import type { Shape } from '../../schema/shape.js';

export const PAGE_WORDS = 256;
/** A larger state is recorded page by page. */
const MAX_WHOLE_WORDS = 2 * PAGE_WORDS;
/** About the most that one part of a record takes. */
export const RECORD_WORDS = 1 << 18;

/** Word positions. Whoever stores a record fills in those before `draws`. */
export const HEADER = { format: 0, sequence: 2, previous: 4, draws: 6, counts: 7, words: 10 };

/** A record's parts, in the order in which they apply. Each entry starts with a key, as a key table stores it. */
export const PART = { removed: 0, actors: 1, pages: 2 };

/** The sizes that follow from a type's key and state. */
export interface Geometry {
  readonly keyWords: number;
  /** The packed state, without its padding. */
  readonly stateBytes: number;
  readonly stateWords: number;
  /** 0 if the state is recorded whole. */
  readonly pages: number;
}

export function geometryOf({ key, state }: { key: Shape; state: Shape }): Geometry {
  const stateBytes = layoutOf(state).leaves.reduce((sum, leaf) => sum + rowBytesOf(leaf), 0);
  const stateWords = Math.ceil(stateBytes / 4);
  const pages = stateWords > MAX_WHOLE_WORDS ? Math.ceil(stateWords / PAGE_WORDS) : 0;
  return { keyWords: Math.ceil(layoutOf(key).bytes / 4), stateBytes, stateWords, pages };
}

/** The words of an entry in each part. */
export const entryWordsOf = ({ keyWords, stateWords, pages }: Geometry, draws: boolean): number[] => [
  keyWords,
  keyWords + (draws ? 2 : 0) + (pages > 0 ? 0 : stateWords),
  keyWords + 1 + PAGE_WORDS,
];

/** A record with room for so many entries in each part. The caller fills all of that. */
export function newRecord(geometry: Geometry, draws: boolean, counts: readonly number[]): Uint32Array {
  const words = entryWordsOf(geometry, draws).reduce((sum, each, part) => sum + each * counts[part], HEADER.words);
  const record = new Uint32Array(Buffer.allocUnsafeSlow(4 * words).buffer).fill(0, 0, HEADER.words);
  record.set([Number(draws), ...counts], HEADER.draws);
  return record;
}

export const hasDraws = (record: Uint32Array): boolean => record[HEADER.draws] !== 0;

export interface RecordPart {
  readonly count: number;
  readonly entryWords: number;
  readonly entries: Uint32Array;
}

export function partsOf(geometry: Geometry, record: Uint32Array): RecordPart[] {
  let end = HEADER.words;
  return entryWordsOf(geometry, hasDraws(record)).map((entryWords, part) => {
    const count = record[HEADER.counts + part];
    return { count, entryWords, entries: record.subarray(end, (end += count * entryWords)) };
  });
}
