// Converts between packed keys and the leaves of their declared type, on the host.

import { keyLayoutOf, type KeyPiece } from './key-layout.js';
import type { KeyShape } from './shape.js';
import { columnClass, type Storage, type TypedArray } from './storage.js';

/** One piece of a key, and where each row has its unit: at `start + row × step` of `units`. */
interface Move extends KeyPiece {
  readonly units: Uint32Array;
  readonly start: number;
  readonly step: number;
  readonly flip: number;
  /** Whether it is the first to write its word, and the first to write its unit. */
  readonly opensWord: boolean;
  readonly opensUnit: boolean;
  readonly mark: number;
}

/** Both methods go through `rows` rows of the leaves from their start, and of `words` from its row `first`. */
export class KeyPacker {
  readonly #moves: Move[];
  readonly #width: number;

  /** `arrays` has a typed array for each leaf of the declared type. */
  constructor(key: KeyShape, arrays: readonly TypedArray[]) {
    const { fields, marks } = keyLayoutOf(key);
    const opened = new Set<number>();
    this.#width = marks.length;
    this.#moves = fields.flatMap((field, leaf) => {
      const { buffer, byteOffset, byteLength } = arrays[leaf];
      const Units = columnClass(`u${field.unitBits}` as Storage);
      const units = new Units(buffer, byteOffset, (8 * byteLength) / field.unitBits) as Uint32Array;
      return field.units.flatMap(({ flip, pieces }, start) =>
        pieces.map(({ shift, mask, word, at }, i) => ({
          shift,
          mask: mask | 0,
          word,
          at,
          units,
          start,
          step: field.units.length,
          flip: flip | 0,
          opensWord: opened.size < opened.add(word).size,
          opensUnit: i === 0,
          mark: marks[word] | 0,
        })),
      );
    });
  }

  pack(words: Uint32Array, first: number, rows: number): void {
    const width = this.#width;
    for (const { units, start, step, flip, shift, mask, word, at, opensWord, mark } of this.#moves) {
      for (let row = 0, from = start, to = first * width + word; row < rows; row++, from += step, to += width)
        words[to] = (opensWord ? mark : words[to]) | ((((units[from] ^ flip) >>> shift) & mask) << at);
    }
  }

  unpack(words: Uint32Array, first: number, rows: number): void {
    const width = this.#width;
    for (const { units, start, step, flip, shift, mask, word, at, opensUnit } of this.#moves) {
      for (let row = 0, to = start, from = first * width + word; row < rows; row++, to += step, from += width)
        units[to] = (opensUnit ? flip : units[to]) ^ (((words[from] >>> at) & mask) << shift);
    }
  }
}
