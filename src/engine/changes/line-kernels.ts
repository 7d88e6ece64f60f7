// The kernels that copy the marked lines of collections into a record's entries, and entries back into their blocks.

import { assume, recordAt, relaxed, select, unroll } from '../../compiler/intrinsics.js';
import { BYTES, WORDS, type Routine } from '../../device/routine.js';
import { HEADER_SHAPE, type Header } from '../../schema/collections.js';
import { u32 } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import { itemRoutine } from '../code/item-kernel.js';
import { NO_SLOT, TABLE } from '../code/key-table.js';
import { slotAt } from '../code/slot.js';
import { layoutFor, markAllLines, wordsIn } from '../heap/block.js';
import { isCold, LINE_WORDS, MARKS, type CollectionPlan } from '../heap/layout.js';
import type { TypePlan } from '../plan.js';
import { lowestBitOf, roomFor, slotFor } from './kernels.js';
import { LINE, RECORD_WORDS } from './record.js';

/** What a launch does: copy the marked lines of the changed actors in the listed blocks, or for a range, mark all or copy. */
export const LINE_PASS = { listed: 0, markAll: 1, range: 2 };

const COLLECTION = {
  heap: BYTES,
  pass: u32,
  /** The slots, or for cold actors just each one's key and headers. */
  actors: BYTES,
  actorCount: u32,
  /** Set if they are not slots. */
  areCold: u32,
  first: u32,
  /** The list of changed blocks of slots. */
  blocks: WORDS,
  /** How many lines were to be copied. If that is more than there is room for, the rest keep their marks. */
  wanted: WORDS,
  entries: WORDS,
};

/** The size of a cold actor's key and headers. */
export const coldWordsOf = ({ keyWords, collections }: TypePlan): number => keyWords + 4 * collections.length;

/** The kernel that copies out lines and clears their marks. It has a lane for each actor. */
export function collectLinesRoutine(type: TypePlan): Routine {
  const { keyWords, blockShift } = type.tracking!;
  const [{ collections }, entryWords, coldWords] = [type, keyWords + LINE.words, coldWordsOf(type)];
  const room = roomFor(entryWords);

  return itemRoutine(COLLECTION, (item, job) => {
    const { heap, pass, actors } = job;
    const position = (job.first + item) >>> 0;
    const isListed = pass === LINE_PASS.listed;
    const actor = isListed
      ? ((job.blocks[position >>> blockShift] << blockShift) | (position & ((1 << blockShift) - 1))) >>> 0
      : position;
    if (actor >= job.actorCount || (isListed && !slotAt(type, actors, actor).changed)) return;
    const start = job.areCold ? 4 * actor * coldWords : actor * type.slotBytes;
    const key = recordAt<View<number>>(actors, start + (job.areCold ? 0 : type.keyOffset), WORDS);

    function copyLines(plan: CollectionPlan, header: Header): void {
      const { marks: marksStart, index: storedWords } = layoutFor(plan, header);
      const [words, marks] = [wordsIn(heap, header.block, 0), wordsIn(heap, header.block, marksStart)];
      for (let word = marks[MARKS.first]; word < marks[MARKS.end]; word++) {
        for (let bits = marks[MARKS.bits + word] | 0; bits !== 0; bits &= bits - 1) {
          const place = relaxed.load(job.wanted, 0) > room ? room : relaxed.add(job.wanted, 0, 1);
          if (place >= room) return void ([marks[MARKS.bits + word], marks[MARKS.first]] = [bits >>> 0, word]);
          const entry = recordAt<View<number>>(job.entries, 4 * assume(place, 0, RECORD_WORDS) * entryWords, WORDS);
          const line = assume(32 * word + lowestBitOf(bits), 0, 2 ** 26);
          for (let i = 0; i < keyWords; i++) entry[i] = type.hashed ? key[i] : actor;
          [entry[keyWords + LINE.collection], entry[keyWords + LINE.line]] = [plan.id, line];
          for (let i = 0; i < LINE_WORDS; i++)
            entry[keyWords + LINE.contents + i] =
              line * LINE_WORDS + i < storedWords ? words[line * LINE_WORDS + i] : 0;
        }
        marks[MARKS.bits + word] = 0;
      }
      marks[MARKS.first] = marks[MARKS.end] = 0;
    }

    unroll(collections.length, (id) => {
      const plan = collections[id];
      const header = recordAt<Header>(
        actors,
        start + (job.areCold ? 4 * (keyWords + 4 * id) : plan.headerOffset),
        HEADER_SHAPE,
      );
      if (header.capacity === 0 || isCold(header.block)) return;
      if (pass === LINE_PASS.markAll) markAllLines(plan, heap, header);
      else copyLines(plan, header);
    });
  });
}

/** The kernel that applies lines, with a lane for each. One for which its actor has no place is from an earlier block. */
export function restoreLinesRoutine(type: TypePlan): Routine {
  const [{ keyWords }, { collections }] = [type.tracking!, type];
  return itemRoutine({ table: TABLE, heap: BYTES, entries: WORDS }, (item, { table, heap, entries }) => {
    const entry = recordAt<View<number>>(entries, 4 * item * (keyWords + LINE.words), WORDS);
    const slot = slotFor(type, { ...table, limit: 0 }, entry);
    if (slot === NO_SLOT) return;
    select(entry[keyWords + LINE.collection], collections.length, (id) => {
      const header = recordAt<Header>(table.slots, slot * type.slotBytes + collections[id].headerOffset, HEADER_SHAPE);
      const [first, words] = [entry[keyWords + LINE.line] * LINE_WORDS, wordsIn(heap, header.block, 0)];
      const count = Math.min(LINE_WORDS, layoutFor(collections[id], header).index - first);
      for (let i = 0; i < count; i++) words[first + i] = entry[keyWords + LINE.contents + i];
    });
  });
}
