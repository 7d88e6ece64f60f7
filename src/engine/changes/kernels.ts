// The kernels that copy changed slots into a change record's entries, and entries back into slots.

import { assume, popcount, recordAt, relaxed, unroll } from '../../compiler/intrinsics.js';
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

/** Which actors a launch copies: the changed ones in the listed blocks or in a range of blocks, or all in a range. */
export const PASS = { listed: 0, changed: 1, all: 2 };

/** A state of up to this many words is copied without a loop. */
const MAX_UNROLLED_WORDS = 32;

const COLLECTION = {
  table: TABLE,
  /** A paged type has only `PASS.listed`. */
  pass: u32,
  /** Where this launch starts in the list of changed blocks, or in the table's blocks. */
  first: u32,
  /** The number of entries in each part. If the pages overflow their room, the kernel has to be launched again. */
  counts: WORDS,
  removed: WORDS,
  actors: WORDS,
  pages: WORDS,
};
type Collection = Values<typeof COLLECTION>;

/** A block's first slot, the memory from there on, and its number of slots. */
function blockAt(type: TypePlan, table: Table, block: number) {
  const size = 1 << type.tracking!.blockShift;
  const start = (block << type.tracking!.blockShift) >>> 0;
  const count = assume(Math.min(size, table.capacity + 1 - start), 1, 32);
  return { start, slots: wordsOfSlot(type, table, start), count };
}

export const lowestBitOf = (mask: number): number => assume(popcount((~mask & (mask - 1)) >>> 0), 0, 31);

/** The kernel that copies out slots and clears their marks. It has a lane for each block. */
export function collectRoutine(type: TypePlan, drawsRandom: boolean): Routine {
  const tracking = type.tracking!;
  const { keyWords, stateWords, gapStart, lastWordMask, scalarPages } = tracking;
  const [, actorWords, pageWords] = entryWordsOf(tracking, drawsRandom);
  const pageRoom = roomFor(pageWords);

  function openEntry(part: View<number>, at: number, slot: number, words: View<number>): View<number> {
    const entry = recordAt<View<number>>(part, 4 * assume(at, 0, RECORD_WORDS), WORDS);
    for (let word = 0; word < keyWords; word++) entry[word] = type.hashed ? words[gapStart + word] : slot;
    return entry;
  }

  function openActor({ actors, table }: Collection, place: number, slot: number, words: View<number>): View<number> {
    const entry = openEntry(actors, assume(place, 0, RECORD_WORDS) * actorWords, slot, words);
    if (drawsRandom) {
      entry[keyWords] = Number(table.draws[slot] & 0xffff_ffffn);
      entry[keyWords + 1] = Number(table.draws[slot] >> 32n);
    }
    return entry;
  }

  function addRemoved({ removed, counts }: Collection, slot: number, words: View<number>): void {
    openEntry(removed, relaxed.add(counts, PART.removed, 1) * keyWords, slot, words);
  }

  function stateWordAt(words: View<number>, word: number): number {
    const bits = words[slotWordOf(tracking, word)];
    return word === stateWords - 1 ? (bits & lastWordMask) >>> 0 : bits;
  }

  /** It gathers the slots to copy as bits, since a branch on each slot's mark could not be predicted. */
  function collectWhole(job: Collection, block: number): void {
    const { start, slots, count } = blockAt(type, job.table, block);
    const wordsAt = (i: number): View<number> => recordAt(slots, i * type.slotBytes, WORDS);
    let [changed, live] = [0, 0];
    for (let i = 0; i < count; i++) {
      const held = slotAt(type, slots, i);
      changed |= (held.changed & CHANGED) << i;
      live |= Number(held.life !== 0) << i;
      held.changed = 0;
    }
    for (let rest = changed & ~live; rest !== 0; rest &= rest - 1)
      addRemoved(job, (start + lowestBitOf(rest)) >>> 0, wordsAt(lowestBitOf(rest)));
    const copied = job.pass === PASS.all ? live : live & changed;
    let place = relaxed.add(job.counts, PART.actors, popcount(copied >>> 0));
    for (let rest = copied; rest !== 0; rest &= rest - 1) {
      const i = lowestBitOf(rest);
      const words = wordsAt(i);
      const entry = openActor(job, place, (start + i) >>> 0, words);
      const copy = (word: number): void => void (entry[actorWords - stateWords + word] = stateWordAt(words, word));
      if (stateWords <= MAX_UNROLLED_WORDS) unroll(stateWords, copy);
      else for (let word = 0; word < stateWords; word++) copy(word);
      place = (place + 1) >>> 0;
    }
  }

  /** A paged type's block is one slot. */
  function collectPaged(job: Collection, slot: number): void {
    const { table, counts } = job;
    const [held, words] = [slotAt(type, table.slots, slot), wordsOfSlot(type, table, slot)];
    const { changed, life } = held;
    if (!changed) return;
    held.changed = 0;
    if (changed & REMOVED) addRemoved(job, slot, words);
    if (life && changed & CHANGED) {
      openActor(job, relaxed.add(counts, PART.actors, 1), slot, words);
      if (scalarPages.length > 0) for (let i = 0; i < scalarPages.length; i++) held.pages[scalarPages[i]] = 1;
    }
    for (let page = 0; page < tracking.pages; page++) {
      if (!held.pages[page]) continue;
      if (life) {
        const position = relaxed.add(counts, PART.pages, 1);
        if (position >= pageRoom) return void (held.changed = PAGES_LEFT);
        const entry = openEntry(job.pages, position * pageWords, slot, words);
        entry[keyWords] = page;
        for (let i = 0; i < PAGE_WORDS; i++) {
          const word = page * PAGE_WORDS + i;
          entry[keyWords + 1 + i] = word < stateWords ? stateWordAt(words, word) : 0;
        }
      }
      held.pages[page] = 0;
    }
  }

  return itemRoutine(COLLECTION, (item, job) => {
    const { listed, blocks } = changeListOf(type, job.table);
    const position = (job.first + item) >>> 0;
    const block = job.pass === PASS.listed ? blocks[position] : position;
    listed[block] = 0;
    if (tracking.pages > 0) collectPaged(job, block);
    else collectWhole(job, block);
  });
}

/** The kernel that counts the changed actors, and all actors, in every `stride`th block. */
export const sampleRoutine = (type: TypePlan): Routine =>
  itemRoutine({ table: TABLE, stride: u32, counts: WORDS }, (item, { table, stride, counts }) => {
    const { slots, count } = blockAt(type, table, (item * stride) >>> 0);
    for (let i = 0; i < count; i++) {
      const { changed, life } = slotAt(type, slots, i);
      if (life && changed) relaxed.add(counts, 0, 1);
      if (life) relaxed.add(counts, 1, 1);
    }
  });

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

const longAt = (words: View<number>, at: number): bigint => (BigInt(words[at + 1]) << 32n) | BigInt(words[at]);

/** Finds or claims the slot of the key that an entry starts with. */
export function slotFor(type: TypePlan, table: Table, entry: View<number>): number {
  const { keyWords } = type.tracking!;
  if (!type.hashed) return entry[0];
  const hasLongKey = type.actor.key.kind === 'scalar' && keyWords === 2;
  const bits = hasLongKey ? [longAt(entry, 0)] : Array.from({ length: keyWords }, (_, word) => entry[word]);
  return findOrClaim(type, table, bits, homeOf(table, bits));
}

/** The kernel that applies one part of a record, with a lane for each entry. It marks nothing as changed. */
export function restoreRoutine(type: TypePlan, drawsRandom: boolean): Routine {
  const tracking = type.tracking!;
  const { keyWords, stateWords, lastWordMask } = tracking;

  return itemRoutine(RESTORATION, (item, job) => {
    const { table, part } = job;
    const entry = recordAt<View<number>>(job.entries, 4 * item * job.entryWords, WORDS);
    const slot = slotFor(type, table, entry);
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
