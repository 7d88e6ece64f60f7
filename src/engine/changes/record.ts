// The layout of a change record, which says how some actors of one type changed. It is the same on every device, and
// does not refer to slots. See docs/storage-format.md.

import { splitState } from '../../schema/collections.js';
import { rowBytesOf } from '../../schema/columns.js';
import { layoutOf } from '../../schema/layout.js';
import { structShape, type Shape, type StructShape } from '../../schema/shape.js';
import { u64 } from '../../schema/types.js';
import { LINE_WORDS } from '../heap/layout.js';

export const PAGE_WORDS = 256;
/** A state of up to this many words is recorded whole, and a larger one page by page. */
const MAX_WHOLE_WORDS = 2 * PAGE_WORDS;
/** The approximate limit on the size of one part of a record. */
export const RECORD_WORDS = 1 << 18;

/** The word positions of the header's fields. Storage fills in `format`, `sequence` and `previous`. */
export const HEADER = { format: 0, lines: 1, sequence: 2, previous: 4, draws: 6, counts: 7, words: 10 };

/** A record's parts, in the order in which they apply. Each entry starts with a key, as a key table stores it. */
export const PART = { removed: 0, actors: 1, pages: 2 };

/** The parts of a contract that decide what its records hold. */
export interface StoredShape {
  readonly key: Shape;
  readonly state: StructShape;
  readonly timers?: readonly string[];
}

/** What an actor has besides its key: its `state`, and any `timers`, each as its earliness. Records pack them as one. */
export function contentsOf({ state, timers = [] }: StoredShape): StructShape {
  const times = structShape(Object.fromEntries(timers.map((name) => [name, u64])), 'timers');
  return { kind: 'struct', fields: { state: splitState(state).inSlot, ...(timers.length > 0 && { timers: times }) } };
}

/** The sizes in a type's records. Its timers count as part of its state there. */
export function geometryOf(stored: StoredShape) {
  const stateBytes = layoutOf(contentsOf(stored)).leaves.reduce((sum, leaf) => sum + rowBytesOf(leaf), 0);
  const stateWords = Math.ceil(stateBytes / 4);
  return {
    keyWords: Math.ceil(layoutOf(stored.key).bytes / 4),
    /** The packed state, without its padding. */
    stateWords,
    /** The bits that the state has in its last word. */
    lastWordMask: 2 ** (8 * (stateBytes % 4 || 4)) - 1,
    /** The number of pages in the state, or 0 if it is recorded whole. */
    pages: stateWords > MAX_WHOLE_WORDS ? Math.ceil(stateWords / PAGE_WORDS) : 0,
  };
}
export type Geometry = Readonly<ReturnType<typeof geometryOf>>;

/** The size of an entry in each part, in words. */
export const entryWordsOf = ({ keyWords, stateWords, pages }: Geometry, draws: boolean): number[] => [
  keyWords,
  keyWords + (draws ? 2 : 0) + (pages > 0 ? 0 : stateWords),
  keyWords + 1 + PAGE_WORDS,
];

/** Words in memory of their own, which are not zeroed. */
export const allocateWords = (words: number): Uint32Array => new Uint32Array(Buffer.allocUnsafeSlow(4 * words).buffer);

/** Allocates a record with `counts` entries in each part. The entries are not zeroed: the caller fills them all. */
export function newRecord(
  geometry: Geometry,
  draws: boolean,
  counts: readonly number[],
  allocate = allocateWords,
): Uint32Array {
  const words = entryWordsOf(geometry, draws).reduce((sum, each, part) => sum + each * counts[part], HEADER.words);
  const record = allocate(words).fill(0, 0, HEADER.words);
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

/** The word positions in a line's entry, after its actor's key: which of the state's collections, which line, and its words. */
export const LINE = { collection: 0, line: 1, contents: 2, words: 2 + LINE_WORDS };

/** Allocates a record that has only lines of collections. The caller fills them all. */
export function newLineRecord({ keyWords }: Geometry, count: number, allocate = allocateWords): Uint32Array {
  const record = allocate(HEADER.words + count * (keyWords + LINE.words)).fill(0, 0, HEADER.words);
  record[HEADER.lines] = count;
  return record;
}

export function linesOf({ keyWords }: Geometry, record: Uint32Array): RecordPart {
  const [count, entryWords] = [record[HEADER.lines], keyWords + LINE.words];
  return { count, entryWords, entries: record.subarray(HEADER.words, HEADER.words + count * entryWords) };
}

export const keysOf = ({ count, entryWords, entries }: RecordPart, keyWords: number): Uint32Array =>
  new Uint32Array(count * keyWords).map((_, i) => entries[Math.floor(i / keyWords) * entryWords + (i % keyWords)]);
