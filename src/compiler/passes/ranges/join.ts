import type { Narrowed } from './narrowed.js';
import { union, type Range } from './range.js';

/** Gathers the facts that hold on every one of several paths. They all start where the join is made. */
export class Join {
  readonly #narrowed: Narrowed;
  readonly #start: number;
  /** The temps that all paths so far have narrowed, and their ranges. It has no `ids` until a path has arrived. */
  ids: number[] | undefined;
  readonly ranges: Range[] = [];
  /** For each boolean variable that the paths set, the join of those where it is false and of those where it is true. */
  #byOutcome: Map<number, Join[]> | undefined;

  constructor(narrowed: Narrowed, start = narrowed.mark()) {
    this.#narrowed = narrowed;
    this.#start = start;
  }

  /** Adds the path that the analysis is on. */
  arrive(): void {
    const { ids, ranges } = this;
    if (!ids) {
      this.ids = this.#narrowed.since(this.#start);
      for (const id of this.ids) ranges.push(this.#narrowed.get(id)!);
      return;
    }
    let count = 0;
    for (let i = 0; i < ids.length; i++) {
      const here = this.#narrowed.get(ids[i]);
      if (!here) continue;
      ids[count] = ids[i];
      ranges[count++] = here === ranges[i] ? here : union(ranges[i], here);
    }
    if (count < ids.length) ids.length = count;
  }

  /** The join of only those paths on which a boolean variable has this value. */
  where(variable: number, holds: boolean): Join {
    const fresh = (): Join => new Join(this.#narrowed, this.#start);
    this.#byOutcome ??= new Map();
    if (!this.#byOutcome.has(variable)) this.#byOutcome.set(variable, [fresh(), fresh()]);
    return this.#byOutcome.get(variable)![Number(holds)];
  }

  /** Forgets what has been learnt since the paths parted. */
  rewind(): void {
    this.#narrowed.undo(this.#start);
  }
}
