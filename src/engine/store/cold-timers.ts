import { layoutOf } from '../../schema/layout.js';
import { timeOfWords } from '../code/timer-index.js';
import type { TypePlan } from '../plan.js';
import { RecordPages } from './record-pages.js';

/** The timer index of the actors in host memory: a bound for each page of them. */
export class ColdTimers {
  /** No timer of theirs is due before this. */
  nextMs = Infinity;
  readonly #records: RecordPages;
  readonly #slotWords: number;
  /** Where a slot's timers are, in words. */
  readonly #positions: readonly number[];
  readonly #boundsMs: number[] = [];

  constructor({ slot, slotBytes }: TypePlan, records: RecordPages) {
    this.#records = records;
    this.#slotWords = slotBytes / 4;
    this.#positions = layoutOf(slot).leaves.flatMap(({ path, offset }) => (path[0] === 'timers' ? offset / 4 : []));
    records.onWrite = (page, words, at) => this.#note(page, words, at);
  }

  /** Yields the pages that have a timer due by `toMs`. It makes the bounds of all those that might have exact. */
  *duePages(toMs: number): Generator<Uint32Array> {
    const bounds = this.#boundsMs;
    bounds.length = Math.min(bounds.length, this.#records.pageCount);
    for (let page = 0; page < bounds.length; page++) {
      if (bounds[page] > toMs) continue;
      const words = this.#records.page(page);
      bounds[page] = Infinity;
      for (let at = 0; at < words.length; at += this.#slotWords) this.#note(page, words, at);
      if (bounds[page] <= toMs) yield words;
    }
    this.nextMs = bounds.reduce((least, bound) => Math.min(least, bound), Infinity);
  }

  #note(page: number, words: Uint32Array, at: number): void {
    let bound = this.#boundsMs[page] ?? Infinity;
    for (const position of this.#positions) bound = Math.min(bound, timeOfWords(words, at + position));
    this.#boundsMs[page] = bound;
    this.nextMs = Math.min(this.nextMs, bound);
  }
}
