// Discards the rows that cannot be among a query's first `limit`: those that rank after a cutoff. The cutoff is the last
// of the first `limit` in a sample, and a row is compared with it only as far as their first difference.

import { assume, recordAt, unroll } from '../../compiler/intrinsics.js';
import { BYTES, WORDS } from '../../device/routine.js';
import { bytesOf } from '../../schema/storage.js';
import { bool, u32, type Values } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import { itemRoutine } from '../code/item-kernel.js';
import type { TypePlan } from '../plan.js';
import { lazily } from '../reuse.js';
import { countMarked, type Tally } from './compact.js';
import { ranksOf, type PickedRows } from './picked-rows.js';
import { keyOrderOf, Ranks, VALUE_WORDS, valueWord } from './rank.js';
import { MAX_SLOT_INDEX, ROWS } from './rows.js';
import type { Chunk, QueryRun } from './scan.js';
import { orderOf } from './sort.js';

/** Up to this many surplus rows are left to the host, which sorts them faster than the device makes another pass. */
const SPARE_ROWS = 128;
/** The most rows in a sample, for each of the limit's. Smaller samples take more passes, which cost a GPU little. */
const SAMPLED_PER_LIMIT = { cpu: 1024, gpu: 32 };
/** Long keys often start alike, so their words are compared this many at a time. */
const BLOCK_WORDS = 8;

/** `summary` has the cutoff, of which the first `valueWords` are a value's. The rows after it go, unless it `keepsLater`. */
const parameters = { ...ROWS, slots: BYTES, first: u32, summary: WORDS, valueWords: u32, keepsLater: bool };
type Filter = Values<typeof parameters>;

const filterRoutine = lazily((type: TypePlan) => {
  const { swap, flip } = keyOrderOf(type);
  const { keyWords } = type;

  function isKeyAfter(slots: View<number>, index: number, cutoff: View<number>): boolean {
    if (!type.hashed) return index > cutoff[0];
    const key = recordAt<View<number>>(slots, index * type.slotBytes + type.keyOffset, WORDS);
    const wordAt = (position: number): number => (key[position ^ swap] ^ (position === 0 ? flip : 0)) >>> 0;
    let start = 0;
    // Only a text has this many words, and they are in order as they are.
    for (; start + BLOCK_WORDS < keyWords; start += BLOCK_WORDS) {
      let differing = 0;
      unroll(BLOCK_WORDS, (i) => (differing |= key[start + i] ^ cutoff[start + i]));
      if (differing !== 0) break;
    }
    for (let i = start; i < keyWords; i++) if (wordAt(i) !== cutoff[i]) return wordAt(i) > cutoff[i];
    return false;
  }

  function isAfter(filter: Filter, row: number): boolean {
    const { summary, slots, first } = filter;
    const valueWords = assume(filter.valueWords, 0, VALUE_WORDS);
    for (let i = 0; i < valueWords; i++) {
      const word = valueWord(filter, row, i);
      if (word !== summary[i]) return word > summary[i];
    }
    return isKeyAfter(slots, assume(first + row, 0, MAX_SLOT_INDEX), recordAt(summary, 4 * valueWords, WORDS));
  }

  return itemRoutine(parameters, (row, filter) => {
    if (filter.marks[row] !== 0 && isAfter(filter, row) !== filter.keepsLater) filter.marks[row] = 0;
  });
});

/** Unmarks the rows whose keys are not after this one, which is as its table stores it. */
export function keepAfter(type: TypePlan, chunk: Chunk, key: Uint32Array): Promise<void> {
  chunk.queue.write(chunk.at.summary, bytesOf(new Ranks(type, key).rankOf(0)));
  return chunk.launchRows(filterRoutine(type), { valueWords: 0, keepsLater: true });
}

/** Reads every `2 ** shift`th marked row of a chunk, `count` in all. */
export type ReadSample = (tally: Tally, count: number, shift: number) => Promise<PickedRows>;

/** The filter of one run of a query. Its cutoff carries over from chunk to chunk. */
export class LimitFilter {
  readonly #run: QueryRun;
  readonly #limit: number;
  #cutoff: Uint32Array | undefined;

  constructor(run: QueryRun, limit: number) {
    this.#run = run;
    this.#limit = limit;
  }

  /** Unmarks rows until few enough are left to sort, and counts those. */
  async apply(chunk: Chunk, readSample: ReadSample): Promise<Tally> {
    const [limit, { type, order }] = [this.#limit, this.#run.population];
    for (let sampled = 0; ;) {
      if (this.#cutoff) {
        chunk.queue.write(chunk.at.summary, bytesOf(this.#cutoff));
        await chunk.launchRows(filterRoutine(type), {
          valueWords: this.#cutoff.length - type.keyWords,
          keepsLater: false,
        });
      }
      const tally = await countMarked(chunk);
      if (tally.total <= Math.max(4 * limit + SPARE_ROWS, 2 * sampled)) return tally;
      // A sample of this size leaves about as many rows again, which makes the sum of the two least.
      const wanted = Math.min(Math.sqrt(tally.total * limit), limit * SAMPLED_PER_LIMIT[order.backend.kind]);
      const shift = Math.floor(Math.log2(tally.total / wanted));
      sampled = Math.ceil(tally.total / 2 ** shift);
      const ranks = ranksOf(type, await readSample(tally, sampled, shift));
      this.#cutoff = ranks.rankOf((await orderOf(ranks, sampled, limit))[limit - 1]);
    }
  }

  /** Takes the first `limit` rows so far, in order. */
  tighten(first: PickedRows): void {
    this.#cutoff = ranksOf(this.#run.population.type, first).rankOf(this.#limit - 1);
  }
}
