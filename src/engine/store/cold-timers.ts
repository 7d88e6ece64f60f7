import { layoutOf } from '../../schema/layout.js';
import { timeOfWords } from '../code/timer-index.js';
import type { TypePlan } from '../plan.js';
import { RecordPages } from './record-pages.js';

/** The timer index of the actors in host memory: a bound for each page of them. */
export class ColdTimers {
  /** No timer of theirs is due before this. */
  nextMs = Infinity;
  readonly #records: RecordPages;
  readonly #type: TypePlan;
  readonly #slotWords: number;
  /** Where a slot's timers are, in words. */
  readonly #positions: readonly number[];
  readonly #boundsMs: number[] = [];

  constructor(type: TypePlan, records: RecordPages) {
    const { slot, slotBytes } = (this.#type = type);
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

  /** The stored keys of up to `most` actors whose timers are the first to fall due by `toMs`, and the last of their times. */
  firstDue(toMs: number, most: number): { keys: Uint32Array; lastMs: number } {
    const { keyOffset, keyWords } = this.#type;
    const found: { atMs: number; key: number[] }[] = [];
    const keepFirst = (): void => void found.sort((a, b) => a.atMs - b.atMs).splice(most);
    for (let page = 0; page < this.#records.pageCount; page++) {
      if (this.#boundsMs[page] > toMs) continue;
      const words = this.#records.page(page);
      for (let at = 0; at < words.length; at += this.#slotWords) {
        const [atMs, start] = [this.#nextMsOf(words, at), at + keyOffset / 4];
        if (atMs > toMs || found.push({ atMs, key: [...words.subarray(start, start + keyWords)] }) < 2 * most) continue;
        keepFirst();
        toMs = found[most - 1].atMs - 1;
      }
    }
    keepFirst();
    return { keys: Uint32Array.from(found.flatMap(({ key }) => key)), lastMs: found.at(-1)?.atMs ?? toMs };
  }

  #nextMsOf(words: Uint32Array, at: number): number {
    let nextMs = Infinity;
    for (const position of this.#positions) nextMs = Math.min(nextMs, timeOfWords(words, at + position));
    return nextMs;
  }

  #note(page: number, words: Uint32Array, at: number): void {
    this.#boundsMs[page] = Math.min(this.#boundsMs[page] ?? Infinity, this.#nextMsOf(words, at));
    this.nextMs = Math.min(this.nextMs, this.#boundsMs[page]);
  }
}
