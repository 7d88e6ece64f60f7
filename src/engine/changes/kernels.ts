// The kernels that copy changed slots into a change record's entries, and entries back into slots.

import { recordAt, relaxed } from '../../compiler/intrinsics.js';
import { WORDS, type Routine } from '../../device/routine.js';
import { u32, type Values } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import { itemRoutine } from '../code/item-kernel.js';
import { findOrClaim, homeOf, NO_SLOT, TABLE, type Table } from '../code/key-table.js';
import { RESTING, slotAt } from '../code/slot.js';
import type { TypePlan } from '../plan.js';
import { entryWordsOf, PAGE_WORDS, PART, RECORD_WORDS } from './record.js';
import { CHANGED, changeListOf, PAGES_LEFT, REMOVED, slotWordOf } from './tracking.js';

const wordsOfSlot = (type: TypePlan, table: Table, slot: number): View<number> =>
  recordAt(table.slots, slot * type.slotBytes, WORDS);

/** How many entries of a part one launch has room for. */
export const roomFor = (entryWords: number): number => Math.floor(RECORD_WORDS / entryWords);

const COLLECTION = {
  table: TABLE,
  /** Where this launch starts in the list of changed blocks. */
  first: u32,
  /** The number of entries in each part. If the pages overflow their room, the kernel has to be launched again. */
  counts: WORDS,
  removed: WORDS,
  actors: WORDS,
  pages: WORDS,
};

/** The kernel that copies out changed slots and clears their marks. It has a lane for each listed block. */
export function collectRoutine(type: TypePlan, drawsRandom: boolean): Routine {
  const tracking = type.tracking!;
  const { keyWords, stateWords, gapStart, lastWordMask, blockShift, scalarPages } = tracking;
  const [, actorWords, pageWords] = entryWordsOf(tracking, drawsRandom);
  const [isPaged, pageRoom] = [tracking.pages > 0, roomFor(pageWords)];

  function collectSlot(job: Values<typeof COLLECTION>, slot: number, place: number): void {
    const { table, counts } = job;
    const [held, words] = [slotAt(type, table.slots, slot), wordsOfSlot(type, table, slot)];
    const { changed, life } = held;

    function openEntry(part: View<number>, at: number): View<number> {
      const entry = recordAt<View<number>>(part, 4 * at, WORDS);
      for (let word = 0; word < keyWords; word++) entry[word] = type.hashed ? words[gapStart + word] : slot;
      return entry;
    }
    function copyState(entry: View<number>, at: number, first: number, count: number): void {
      for (let i = 0; i < count; i++) {
        const word = first + i;
        const bits = word < stateWords ? words[slotWordOf(tracking, word)] : 0;
        entry[at + i] = word === stateWords - 1 ? (bits & lastWordMask) >>> 0 : bits;
      }
    }

    held.changed = 0;
    if (isPaged ? changed & REMOVED : !life) openEntry(job.removed, relaxed.add(counts, PART.removed, 1) * keyWords);
    if (life && changed & CHANGED) {
      const entry = openEntry(job.actors, place * actorWords);
      if (drawsRandom) {
        entry[keyWords] = Number(table.draws[slot] & 0xffff_ffffn);
        entry[keyWords + 1] = Number(table.draws[slot] >> 32n);
      }
      if (!isPaged) copyState(entry, actorWords - stateWords, 0, stateWords);
      else if (scalarPages.length > 0) for (let i = 0; i < scalarPages.length; i++) held.pages[scalarPages[i]] = 1;
    }
    if (!isPaged) return;
    for (let page = 0; page < tracking.pages; page++) {
      if (!held.pages[page]) continue;
      if (life) {
        const position = relaxed.add(counts, PART.pages, 1);
        if (position >= pageRoom) return void (held.changed = PAGES_LEFT);
        const entry = openEntry(job.pages, position * pageWords);
        entry[keyWords] = page;
        copyState(entry, keyWords + 1, page * PAGE_WORDS, PAGE_WORDS);
      }
      held.pages[page] = 0;
    }
  }

  return itemRoutine(COLLECTION, (item, job) => {
    const { table } = job;
    const { listed, blocks } = changeListOf(type, table);
    const block = blocks[job.first + item];
    const start = (block << blockShift) >>> 0;
    const end = Math.min(start + (1 << blockShift), table.capacity + 1);
    const entriesOf = (slot: number): number => {
      const { changed, life } = slotAt(type, table.slots, slot);
      return changed & CHANGED & Number(life !== 0);
    };
    listed[block] = 0;
    let entries = 0;
    for (let slot = start; slot < end; slot++) entries = (entries + entriesOf(slot)) >>> 0;
    let place = relaxed.add(job.counts, PART.actors, entries);
    for (let slot = start; slot < end; slot++) {
      if (!slotAt(type, table.slots, slot).changed) continue;
      const taken = entriesOf(slot);
      collectSlot(job, slot, place);
      place = (place + taken) >>> 0;
    }
  });
}

const RESTORATION = {
  table: TABLE,
  entries: WORDS,
  /** Set if some key found no slot. The launch can safely be repeated. */
  noSlot: WORDS,
  part: u32,
  entryWords: u32,
  /** Whether the actors' entries include their counts of random draws. */
  draws: u32,
};

/** The kernel that applies one part of a record, with a lane for each entry. It marks nothing as changed. */
export function restoreRoutine(type: TypePlan, drawsRandom: boolean): Routine {
  const tracking = type.tracking!;
  const { keyWords, stateWords, lastWordMask } = tracking;
  const hasLongKey = type.actor.key.kind === 'scalar' && keyWords === 2;
  const longAt = (words: View<number>, at: number): bigint => (BigInt(words[at + 1]) << 32n) | BigInt(words[at]);

  function slotFor(table: Table, entry: View<number>): number {
    if (!type.hashed) return entry[0];
    const bits = hasLongKey ? [longAt(entry, 0)] : Array.from({ length: keyWords }, (_, word) => entry[word]);
    return findOrClaim(type, table, bits, homeOf(table, bits));
  }

  return itemRoutine(RESTORATION, (item, job) => {
    const { table, part } = job;
    const entry = recordAt<View<number>>(job.entries, 4 * item * job.entryWords, WORDS);
    const slot = slotFor(table, entry);
    if (slot === NO_SLOT) return relaxed.store(job.noSlot, 0, 1);
    const words = wordsOfSlot(type, table, slot);

    function setState(first: number, count: number, bitsAt: (i: number) => number): void {
      for (let word = first; word < Math.min(first + count, stateWords); word++) {
        const [at, bits] = [slotWordOf(tracking, word), bitsAt(word - first)];
        words[at] = word === stateWords - 1 ? ((words[at] & ~lastWordMask) | bits) >>> 0 : bits;
      }
    }

    if (tracking.pages > 0 && part === PART.pages)
      return setState(entry[keyWords] * PAGE_WORDS, PAGE_WORDS, (i) => entry[keyWords + 1 + i]);
    const exists = part === PART.actors;
    if (!exists) setState(0, stateWords, () => 0);
    else if (tracking.pages === 0) setState(0, stateWords, (i) => entry[job.entryWords - stateWords + i]);
    slotAt(type, table.slots, slot).life = exists ? RESTING : 0;
    if (drawsRandom) table.draws[slot] = exists && job.draws ? longAt(entry, keyWords) : 0n;
  });
}
