// Sorts rows by rank on the host, in slices. It is a radix sort from the most significant end, so it reads only as much
// of a long key as tells it from its neighbours.

import type { Ranks } from './rank.js';
import { Slices } from './slices.js';

const MAX_DIGIT_BITS = 11;
/** A bucket with up to this many rows is sorted by insertion. */
const FEW_ROWS = 24;

/** Places in the order whose rows have equal ranks before `position`. */
type Range = [first: number, end: number, position: number, hasWords: boolean];

/** The numbers of the first `limit` of `count` rows, in order of rank. */
export async function orderOf(ranks: Ranks, count: number, limit: number): Promise<Uint32Array> {
  const sorter = new Sorter(ranks, count);
  await sorter.sort(limit);
  return sorter.order.subarray(0, Math.min(count, limit));
}

class Sorter {
  readonly order: Uint32Array;
  readonly #ranks: Ranks;
  /** For each place in the order, the word of its row's rank that is being sorted by. */
  readonly #words: Uint32Array;
  /** Pairs of a row and its word, on their way to their buckets. */
  readonly #moved: Uint32Array;
  /** For each digit, its count of rows. That becomes where its bucket starts, and then where it ends. */
  readonly #places: Uint32Array;
  readonly #ranges: Range[];
  /** About the range in hand: the position of its word, and that word's least and greatest value. */
  #position = 0;
  readonly #bounds = new Uint32Array(2);
  /** A word's digit is its distance from the least, shifted by this. */
  #shift = 0;
  /** A row of the range, and the position up to which all the others have the same words. */
  #sample = 0;
  #commonEnd = 0;

  constructor(ranks: Ranks, count: number) {
    this.#ranks = ranks;
    this.order = new Uint32Array(count);
    this.#words = new Uint32Array(count);
    this.#moved = new Uint32Array(2 * count);
    this.#places = new Uint32Array(2 ** digitBitsFor(count));
    this.#ranges = count > 1 ? [[0, count, 0, false]] : [];
  }

  async sort(limit: number): Promise<void> {
    const [slices, bounds, places, { length }] = [new Slices(), this.#bounds, this.#places, this.#ranks];
    await slices.run(0, this.order.length, 1, this.#number);
    for (let range; (range = this.#ranges.pop());) {
      const [first, end, position, hasWords] = range;
      if (first >= limit || position === length) continue;
      this.#position = position;
      bounds[0] = 2 ** 32 - 1;
      bounds[1] = 0;
      // There may be millions of ranges, so it awaits only when it has to.
      let pause = hasWords ? undefined : slices.run(first, end, 1, this.#loadWords);
      if (pause) await pause;
      if ((pause = slices.run(first, end, 1, this.#findBounds))) await pause;

      if (bounds[0] === bounds[1]) {
        [this.#sample, this.#commonEnd] = [this.order[first], length];
        if ((pause = slices.run(first, end, length - position, this.#findCommonEnd))) await pause;
        this.#ranges.push([first, end, this.#commonEnd, false]);
        continue;
      }

      this.#shift = Math.max(0, 32 - Math.clz32(bounds[1] - bounds[0]) - digitBitsFor(end - first));
      const digits = ((bounds[1] - bounds[0]) >>> this.#shift) + 1;
      places.fill(0, 0, digits);
      if ((pause = slices.run(first, end, 1, this.#countDigits))) await pause;
      this.#startBuckets(first, digits);
      if ((pause = slices.run(first, end, 1, this.#moveOut))) await pause;
      if ((pause = slices.run(first, end, 1, this.#moveBack))) await pause;
      this.#finishBuckets(first, digits);
    }
  }

  readonly #number = (first: number, end: number): void => {
    const { order } = this;
    for (let i = first; i < end; i++) order[i] = i;
  };

  readonly #loadWords = (first: number, end: number): void => {
    const [order, words, ranks, position] = [this.order, this.#words, this.#ranks, this.#position];
    for (let i = first; i < end; i++) words[i] = ranks.wordAt(order[i], position);
  };

  readonly #findBounds = (first: number, end: number): void => {
    const [words, bounds] = [this.#words, this.#bounds];
    for (let i = first; i < end; i++) {
      if (words[i] < bounds[0]) bounds[0] = words[i];
      if (words[i] > bounds[1]) bounds[1] = words[i];
    }
  };

  readonly #findCommonEnd = (first: number, end: number): void => {
    for (let i = first; i < end; i++)
      this.#commonEnd = this.#ranks.firstDifference(this.#sample, this.order[i], this.#position + 1, this.#commonEnd);
  };

  readonly #countDigits = (first: number, end: number): void => {
    const [words, places, least, shift] = [this.#words, this.#places, this.#bounds[0] | 0, this.#shift];
    for (let i = first; i < end; i++) places[(words[i] - least) >>> shift]++;
  };

  #startBuckets(first: number, digits: number): void {
    const places = this.#places;
    for (let digit = 0; digit < digits; digit++) {
      const rows = places[digit];
      places[digit] = first;
      first += rows;
    }
  }

  readonly #moveOut = (first: number, end: number): void => {
    const [order, words, moved, places] = [this.order, this.#words, this.#moved, this.#places];
    const [least, shift] = [this.#bounds[0] | 0, this.#shift];
    for (let i = first; i < end; i++) {
      const place = places[(words[i] - least) >>> shift]++;
      moved[2 * place] = order[i];
      moved[2 * place + 1] = words[i];
    }
  };

  readonly #moveBack = (first: number, end: number): void => {
    const [order, words, moved] = [this.order, this.#words, this.#moved];
    for (let i = first; i < end; i++) {
      order[i] = moved[2 * i];
      words[i] = moved[2 * i + 1];
    }
  };

  /** Leaves each large bucket for later. A run of small ones is sorted at once, since no row leaves its bucket. */
  #finishBuckets(first: number, digits: number): void {
    const places = this.#places;
    let start = first;
    for (let digit = 0; digit < digits; start = places[digit++]) {
      if (places[digit] - start <= FEW_ROWS) continue;
      this.#insertEach(first, start);
      first = places[digit];
      this.#ranges.push([start, first, this.#position, true]);
    }
    this.#insertEach(first, start);
  }

  #insertEach(first: number, end: number): void {
    const [order, words, ranks, next] = [this.order, this.#words, this.#ranks, this.#position + 1];
    for (let i = first + 1; i < end; i++) {
      const row = order[i];
      const word = words[i];
      let place = i;
      for (; place > first && word <= words[place - 1]; place--) {
        if (word === words[place - 1] && !ranks.isBefore(row, order[place - 1], next)) break;
        order[place] = order[place - 1];
        words[place] = words[place - 1];
      }
      order[place] = row;
      words[place] = word;
    }
  }
}

/** About as many digits as rows. */
const digitBitsFor = (rows: number): number => Math.min(MAX_DIGIT_BITS, 32 - Math.clz32(rows));
