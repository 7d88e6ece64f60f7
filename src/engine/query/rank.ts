// A row's rank is a list of unsigned words: those of its value, greatest first, and then those of its key. No two
// actors have the same. The device filters by it and the host sorts by it.

import { layoutOf, type Leaf } from '../../schema/layout.js';
import { integerBounds, type TypedArray } from '../../schema/storage.js';
import type { TypePlan } from '../plan.js';
import { BELOW, type Rows } from './rows.js';

/** One for BELOW, and two for the value's bits. */
export const VALUE_WORDS = 3;

/** The key's only leaf: an integer, or the words of a text. */
export const keyLeafOf = ({ actor }: TypePlan): Leaf => layoutOf(actor.key).leaves[0];

/** Word `i` of a key's rank is word `i ^ swap` of its memory, and the first has the bits of `flip` inverted. */
export const keyOrderOf = (type: TypePlan): { swap: number; flip: number } => ({
  swap: Number(layoutOf(type.actor.key).align === 8),
  flip: integerBounds(keyLeafOf(type).scalar.storage)!.min < 0 ? 1 << 31 : 0,
});

/** A word of a value's rank. The two zeros tie, and so do all NaNs. */
export function valueWord({ marks, values, holdsBigints }: Rows, row: number, position: number): number {
  if (position === 0) return marks[row] & BELOW;
  const low = values[2 * row];
  const high = values[2 * row + 1];
  const word = position === 1 ? high : low;
  if (holdsBigints) return ~word >>> 0;
  if (marks[row] & BELOW) return 0;
  if (high >> 31 !== 0 && (low | (high << 1)) !== 0) return word;
  return (position === 1 ? ~word & 0x7fffffff : ~word) >>> 0;
}

const NO_VALUES: Rows = { marks: new Uint8Array(0), values: new Uint32Array(0), holdsBigints: false };

/** The ranks of rows that are on the host. If the rows have no values, they are ranked by key alone. */
export class Ranks {
  /** The words in a rank. */
  readonly length: number;
  readonly #values: Rows;
  readonly #valueWords: number;
  readonly #keys: Int32Array;
  readonly #keyWords: number;
  readonly #swap: number;
  readonly #flip: number;

  constructor(type: TypePlan, keys: TypedArray, values = NO_VALUES) {
    this.#values = values;
    this.#valueWords = values.marks.length > 0 ? VALUE_WORDS : 0;
    this.#keyWords = type.keyWords;
    this.length = this.#valueWords + this.#keyWords;
    this.#keys =
      keys.BYTES_PER_ELEMENT < 4
        ? new Int32Array(keys as Int16Array)
        : new Int32Array(keys.buffer, keys.byteOffset, keys.byteLength / 4);
    ({ swap: this.#swap, flip: this.#flip } = keyOrderOf(type));
  }

  wordAt(row: number, position: number): number {
    const inKey = position - this.#valueWords;
    if (inKey < 0) return valueWord(this.#values, row, position);
    return (this.#keys[row * this.#keyWords + (inKey ^ this.#swap)] ^ (inKey === 0 ? this.#flip : 0)) >>> 0;
  }

  rankOf(row: number): Uint32Array {
    return new Uint32Array(this.length).map((_, position) => this.wordAt(row, position));
  }

  /** The first position from `start` at which two rows' ranks differ, or else `end`. */
  firstDifference(a: number, b: number, start: number, end = this.length): number {
    while (start < end && this.wordAt(a, start) === this.wordAt(b, start)) start++;
    return start;
  }

  /** Whether row `a` ranks before row `b` of `others`, given that their words before `start` are equal. */
  isBefore(a: number, b: number, start: number, others: Ranks = this): boolean {
    for (let position = start; position < this.length; position++) {
      const difference = this.wordAt(a, position) - others.wordAt(b, position);
      if (difference !== 0) return difference < 0;
    }
    return false;
  }
}
