import { geometryOf, hasDraws, HEADER, linesOf, PAGE_WORDS, PART, partsOf } from '../../engine/changes/record.js';
import { RecordMap } from '../../engine/store/record-map.js';
import { newPage } from '../../engine/store/record-pages.js';
import { typeName } from '../../schema/shape.js';
import type { EventsChunk, EventsHead } from '../../storage/actors/stored-events.js';
import { LOG_SETTINGS, TypeLog } from '../../storage/actors/type-log.js';
import { revived, type Description } from '../../storage/actors/upgrade.js';
import { decoded } from '../../storage/cbor.js';
import { damaged } from '../../storage/errors.js';
import { entriesOf } from '../../storage/ranges.js';
import type { Store } from '../../storage/store.js';
import {
  addCollections,
  checkLines,
  headerWordsOf,
  NO_ENTRIES,
  plansOf,
  type StoredCollection,
} from './collections.js';
import { numbered, rowFor } from './rows.js';
import { addTimers, timerWordsOf, type StoredTimer } from './timers.js';

/** A type's row of the summary, before anything has been counted. */
const blankRowOf = ({ version, key, state }: Description) => ({
  version,
  key: typeName(key),
  state: typeName(state),
  count: 0,
  records: 0,
  logBytes: 0,
  timers: [] as StoredTimer[],
  collections: [] as StoredCollection[],
  tables: [] as { name: string; rows: number }[],
  events: [] as { name: string; kept: number; consumers: string[] }[],
});
export type StoredActors = { name: string } & ReturnType<typeof blankRowOf>;

/** Verifies one shard's actors, and adds them to the totals. */
export async function addActors(store: Store, totals: StoredActors[]): Promise<void> {
  for await (const { key, value } of entriesOf(store, ['actors', 'type'])) {
    const description = decoded<Description>(value);
    const type = rowFor(totals, key[2], blankRowOf(description));
    await addLog(store, type, revived(description));
    await addTables(store, type);
    await addEvents(store, type);
  }
  for await (const { key } of entriesOf(store, ['actors', 'head']))
    if (!(await store.get(['actors', 'type', key[2]]))) throw damaged(`${key[2]} has a log and no description`);
}

/** Counts a type's actors, timers and collections. It replays only keys, timers and headers, so the state need not fit in memory. */
async function addLog(store: Store, type: StoredActors, description: Description): Promise<void> {
  const [geometry, timerWords, plans] = [geometryOf(description), timerWordsOf(description), plansOf(description)];
  const { keyWords, pages } = geometry;
  const picked = [...timerWords, ...plans.flatMap(headerWordsOf)];
  const keptWords = keyWords + picked.length;
  const live = new RecordMap(keptWords, 0, keyWords);
  const [blank, discarded] = [newPage(1, keptWords), newPage(1, keptWords)];

  /** Keeps those that are picked among some words of an actor's state, which start at its word `first`. */
  function keep(key: Uint32Array, words: Uint32Array, first: number): void {
    if (picked.length === 0) return;
    const { records } = live.find(key, 0)!;
    picked.forEach((word, position) => {
      if (word >= first && word < first + words.length) records[keyWords + position] = words[word - first];
    });
  }

  for await (const record of (await TypeLog.open(store, type.name, false, LOG_SETTINGS)).read(store)) {
    const [parts, lines] = [partsOf(geometry, record), linesOf(geometry, record)];
    if ([...parts, lines].reduce((words, part) => words + part.count * part.entryWords, HEADER.words) !== record.length)
      throw damaged(`a record of ${type.name} does not fit its type`);
    checkLines(type.name, plans, lines, keyWords);
    const [removed, changed, paged] = [parts[PART.removed], parts[PART.actors], parts[PART.pages]];
    const stateStart = keyWords + (hasDraws(record) ? 2 : 0);
    for (let at = 0; at < removed.entries.length; at += removed.entryWords)
      live.take(removed.entries, at, discarded, 0);
    for (let at = 0; at < changed.entries.length; at += changed.entryWords) {
      const entry = changed.entries.subarray(at, at + changed.entryWords);
      blank.records.set(entry.subarray(0, keyWords));
      if (!live.has(entry, 0)) live.add(blank, 0);
      if (pages === 0) keep(entry, entry.subarray(stateStart), 0);
    }
    for (let at = 0; at < paged.entries.length; at += paged.entryWords) {
      const entry = paged.entries.subarray(at, at + paged.entryWords);
      keep(entry, entry.subarray(keyWords + 1), entry[keyWords] * PAGE_WORDS);
    }
    type.records++;
    type.logBytes += record.byteLength;
  }
  type.count += live.count;
  const names = description.timers ?? [];
  for (const name of names) rowFor(type.timers, name, { pending: 0 });
  for (const { name } of plans) rowFor(type.collections, name, NO_ENTRIES);
  for (const records of live.pages()) {
    addTimers(type, names, records, keyWords, keptWords);
    addCollections(type, plans, records, keyWords + timerWords.length, keptWords);
  }
}

async function addTables(store: Store, { name, tables }: StoredActors): Promise<void> {
  for await (const { key, value } of entriesOf(store, ['actors', 'table', name])) {
    const { length, chunkRows } = decoded<{ length: number; chunkRows: number }>(value);
    const [prefix, chunks] = [['actors', 'rows', name, key[3]], Math.ceil(length / chunkRows)];
    for await (const _chunk of numbered(store, prefix, [0, chunks], `the table ${name}.${key[3]}`));
    // Each shard has the whole of every table.
    rowFor(tables, key[3], { rows: length });
  }
}

async function addEvents(store: Store, { name, events }: StoredActors): Promise<void> {
  for await (const { key, value } of entriesOf(store, ['actors', 'events', name])) {
    const { first, end, consumers } = decoded<EventsHead>(value);
    const event = rowFor(events, key[3], { kept: 0, consumers: [] });
    event.consumers = [...new Set([...event.consumers, ...consumers.map(([consumer]) => consumer)])];
    const prefix = ['actors', 'event', name, key[3]];
    for await (const chunk of numbered(store, prefix, [first, end.parcel], `the events ${name}.${key[3]}`)) {
      const { letters, stride } = decoded<EventsChunk>(chunk);
      event.kept += letters.length / stride;
    }
  }
}
