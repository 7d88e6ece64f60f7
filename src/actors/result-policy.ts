// How a silo that answers for a GPU service bounds what `scan`, `top` and `peek` give, before it builds that.

import type { OpenType } from '../engine/engine.js';
import { inSlices } from '../engine/query/slices.js';
import type { CollectionColumn } from '../schema/collection-column.js';
import { splitState } from '../schema/collections.js';
import { rowBytesOf } from '../schema/columns.js';
import { layoutOf, valuesPerRow, type Leaf } from '../schema/layout.js';
import { declaredOf, hasPart, type CollectionShape, type Shape, type StructShape } from '../schema/shape.js';
import type { TypedArray } from '../schema/storage.js';

export interface ResultPolicy {
  /** Throws if a result may not be this large. */
  requireSize(byteLength: number): void;
  /** Gives what a result has in place of a column of collections. As Maps they would take many times the memory. */
  readonly wrap: (shape: CollectionShape, column: CollectionColumn) => object;
}

/** Throws if an actor's collections are too large to give. The rest of its state has a fixed limit. */
export async function requirePeekSize(policy: ResultPolicy, store: OpenType, key: unknown): Promise<void> {
  const { collections } = store.type;
  const preview = collections.length > 0 && (await store.previewOf(key, 0));
  if (!preview) return;
  policy.requireSize(collections.reduce((sum, { name, stride }) => sum + preview.lengths[name] * stride, 0));
}

/** The least that a text or an optional takes in a reply. */
const MIN_VALUE_BYTES = 2;

const leastBytesOf = (leaf: Leaf): number =>
  leaf.encoded?.kind === 'text' || leaf.encoded?.kind === 'optional'
    ? MIN_VALUE_BYTES * valuesPerRow(leaf)
    : rowBytesOf(leaf);

/** Adds up a lower bound on the size of some actors' columns, as more becomes known, and throws once that is too large. */
export class ResultSize {
  readonly policy: ResultPolicy;
  readonly #key: Shape;
  readonly #fixed: StructShape;
  #rows = 0;
  #otherBytes = 0;

  constructor(policy: ResultPolicy, key: Shape, fields: StructShape) {
    this.policy = policy;
    this.#key = key;
    this.#fixed = splitState(fields).fixed;
  }

  /** Starts the count, which a query that runs again does twice. */
  setRows(rows: number): void {
    [this.#rows, this.#otherBytes] = [rows, 0];
    this.addBytes(0);
  }

  addBytes(bytes: number): void {
    const leaves = [declaredOf(this.#key), this.#fixed].flatMap((shape) => layoutOf(shape).leaves);
    const rowBytes = leaves.reduce((sum, leaf) => sum + leastBytesOf(leaf), 0);
    this.policy.requireSize(this.#rows * rowBytes + (this.#otherBytes += bytes));
  }

  /** Counts the texts among the leaves of the keys and the state, before they are decoded. Their padding is not sent. */
  async addTexts(keys: TypedArray, state: readonly TypedArray[]): Promise<void> {
    const leaves = [this.#key, this.#fixed].flatMap((shape) => layoutOf(shape).leaves);
    for (const [i, units] of [keys, ...state].entries()) {
      const leaf = leaves[i];
      if (!leaf.encoded || !hasPart(leaf.encoded, ({ kind }) => kind === 'text')) continue;
      let used = 0;
      await inSlices(units.length, 1, (first, end) => {
        for (let at = first; at < end; at++) if (units[at] > 1) used++;
      });
      this.addBytes(Math.max(0, used * units.BYTES_PER_ELEMENT - this.#rows * leastBytesOf(leaf)));
    }
  }
}
