import type { UndoableMap } from '../undoable-map.js';
import { union, type Range } from './range.js';

/** Gathers the facts that hold on every one of several paths. They all start where the join is made. */
export class Join {
  readonly #narrowed: UndoableMap<number, Range>;
  readonly #start: number;
  /** The ranges of temps, by id, that hold on all paths so far. It is undefined until one has arrived. */
  facts: Map<number, Range> | undefined;
  /** For each boolean variable that the paths set, the join of those where it is false and of those where it is true. */
  readonly #byOutcome = new Map<number, Join[]>();

  constructor(narrowed: UndoableMap<number, Range>, start = narrowed.mark()) {
    this.#narrowed = narrowed;
    this.#start = start;
  }

  /** Adds the path that the analysis is on. */
  arrive(): void {
    if (!this.facts) return void (this.facts = new Map(this.#narrowed.since(this.#start)));
    for (const [id, range] of this.facts) {
      const here = this.#narrowed.get(id);
      if (!here) this.facts.delete(id);
      else if (here !== range) this.facts.set(id, union(range, here));
    }
  }

  /** The join of only those paths on which a boolean variable has this value. */
  where(variable: number, holds: boolean): Join {
    const fresh = (): Join => new Join(this.#narrowed, this.#start);
    if (!this.#byOutcome.has(variable)) this.#byOutcome.set(variable, [fresh(), fresh()]);
    return this.#byOutcome.get(variable)![Number(holds)];
  }

  /** Forgets what has been learnt since the paths parted. */
  rewind(): void {
    this.#narrowed.undo(this.#start);
  }
}
