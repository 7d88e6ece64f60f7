// Columns of text that would hold up the event loop if they were packed when their call is made.

import type { Clock } from '../base/clock.js';
import { packEncodedRows, type EncodedColumn } from '../schema/encoded-column.js';
import { layoutOf, unitCountOf } from '../schema/layout.js';

/** This many words of text take a few milliseconds to pack, which is as long as the event loop should wait. */
export const SLICE_WORDS = 1 << 19;
const KEPT_MS = 10_000;

/** A long column, and the words that it will be packed into. */
export interface LongText extends EncodedColumn {
  readonly words: Uint32Array;
}

/**
 * Packs long columns a slice at a time. It keeps their memory a while for later calls, since new memory of that size
 * has to be paged in, and sets off a full collection of the heap that holds the strings.
 */
export class LongTextPacker {
  readonly #clock: Clock;
  /** Each with the function that cancels its expiry. */
  readonly #spares = new Map<ArrayBufferLike, () => void>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Finds words for a column, whose contents are unknown until `pack`. It gives nothing for a short one, or one that is not words. */
  reserve(column: EncodedColumn): LongText | undefined {
    const length = column.values.length * unitCountOf(column.shape);
    if (length <= SLICE_WORDS || layoutOf(column.shape).align !== 4) return undefined;
    const spare = [...this.#spares.keys()].find(({ byteLength }) => byteLength >= 4 * length);
    if (spare) this.#drop(spare);
    else this.dropSpares();
    return { ...column, words: spare ? new Uint32Array(spare, 0, length) : new Uint32Array(length) };
  }

  /** Throws at the first string that is wrong. Once the call is over it reads no more, since they are the caller's again. */
  async pack(column: LongText, call: { readonly isOver: boolean }): Promise<void> {
    const count = unitCountOf(column.shape);
    const [rows, step] = [column.words.length / count, Math.floor(SLICE_WORDS / count)];
    for (let first = 0; first < rows && !call.isOver; first += step) {
      packEncodedRows(column, column.words, first, Math.min(rows, first + step));
      await new Promise<void>((resolve) => this.#clock.immediate(resolve));
    }
  }

  release({ words: { buffer } }: LongText): void {
    this.#spares.set(
      buffer,
      this.#clock.after(KEPT_MS, () => this.#drop(buffer)),
    );
  }

  dropSpares(): void {
    for (const spare of this.#spares.keys()) this.#drop(spare);
  }

  #drop(spare: ArrayBufferLike): void {
    this.#spares.get(spare)!();
    this.#spares.delete(spare);
  }
}
