// Splitting a bulk call's rows by shard, and putting shards' rows back in one order.

import type { TypePlan } from '../../engine/plan.js';
import { firstInOrder, unitsOf, type PickedRows, type Units } from '../../engine/query/picked-rows.js';
import { BELOW } from '../../engine/query/rows.js';
import type { Selection } from '../../engine/query/select.js';
import { joinArrays, rowBytesOf } from '../../schema/columns.js';
import { layoutOf } from '../../schema/layout.js';
import type { Shape } from '../../schema/shape.js';
import type { TypedArray } from '../../schema/storage.js';
import { shardOf, type KeyHasher } from './keys.js';

/** The bytes that one row takes in each of a column's arrays. */
export const widthsOf = (shape: Shape | undefined): number[] => (shape ? layoutOf(shape).leaves.map(rowBytesOf) : []);

/** Which shard has each row of a bulk call. Its columns are split and merged in one pass each, whatever the shards. */
export class RowSplit {
  /** How many rows each shard has. */
  readonly counts: Uint32Array;
  readonly #shardOfRow: Uint8Array;

  constructor(keys: TypedArray, rows: number, hash: KeyHasher, shards: number) {
    this.#shardOfRow = new Uint8Array(rows);
    this.counts = new Uint32Array(shards);
    assignRows(keys, hash, this.#shardOfRow, this.counts);
  }

  /** Copies each shard's rows out of a column, in their order. */
  split(column: TypedArray, rowBytes: number): TypedArray[] {
    const sorted = new (column.constructor as Uint8ArrayConstructor)(column.length);
    const [width, source, target] = unitsOf(rowBytes, column, sorted);
    let end = 0;
    const starts = this.counts.map((count) => (end += count) - count);
    scatter(source, target, width, this.#shardOfRow, starts.slice());
    const length = rowBytes / column.BYTES_PER_ELEMENT;
    return Array.from(starts, (start, shard) => sorted.subarray(start * length, (start + this.counts[shard]) * length));
  }

  /** Fills a column from each shard's rows of it. */
  merge(column: TypedArray, rowBytes: number, parts: readonly TypedArray[]): void {
    const [width, target, ...sources] = unitsOf(rowBytes, column, ...parts);
    gather(sources, target, width, this.#shardOfRow);
  }

  /** For each shard, the numbers of its rows. */
  rowNumbers(): Uint32Array[] {
    const numbers = new Uint32Array(this.#shardOfRow.length).map((_, row) => row);
    return this.split(numbers, 4) as Uint32Array[];
  }
}

function assignRows(keys: TypedArray, hash: KeyHasher, shardOfRow: Uint8Array, counts: Uint32Array): void {
  const view = new DataView(keys.buffer, keys.byteOffset, keys.byteLength);
  const stride = (keys.byteLength / shardOfRow.length) | 0;
  for (let row = 0, at = 0; row < shardOfRow.length; row++, at += stride)
    counts[(shardOfRow[row] = shardOf(hash(view, at), counts.length))]++;
}

/** `next` has the row of `target` at which each shard's rows start. */
function scatter(source: Units, target: Units, width: number, shardOfRow: Uint8Array, next: Uint32Array): void {
  if (width === 1) for (let row = 0; row < shardOfRow.length; row++) target[next[shardOfRow[row]]++] = source[row];
  else
    for (let row = 0, from = 0; row < shardOfRow.length; row++)
      for (let to = next[shardOfRow[row]]++ * width, end = from + width; from < end;) target[to++] = source[from++];
}

function gather(sources: readonly Units[], target: Units, width: number, shardOfRow: Uint8Array): void {
  const next = new Uint32Array(sources.length);
  for (let row = 0, to = 0; row < shardOfRow.length; row++) {
    const shard = shardOfRow[row];
    const source = sources[shard];
    if (width === 1) target[row] = source[next[shard]++];
    else for (let from = next[shard]++ * width, end = to + width; to < end;) target[to++] = source[from++];
  }
}

function pickRows(column: TypedArray, rowBytes: number, rows: Float64Array): TypedArray {
  const picked = new (column.constructor as Uint8ArrayConstructor)((rows.length * rowBytes) / column.BYTES_PER_ELEMENT);
  const [width, source, target] = unitsOf(rowBytes, column, picked);
  if (width === 1) for (let i = 0; i < rows.length; i++) target[i] = source[rows[i]];
  else
    for (let i = 0, to = 0; i < rows.length; i++)
      for (let from = rows[i] * width, end = to + width; to < end;) target[to++] = source[from++];
  return picked;
}

/** Joins several shards' copies of a column, and picks rows from the whole. */
export const mergeRows = (shape: Shape | undefined, columns: (readonly TypedArray[])[], rows: Float64Array) =>
  widthsOf(shape).map((width, leaf) => pickRows(joinArrays(columns.map((arrays) => arrays[leaf])), width, rows));

/** The first rows of several shards, as one engine would rank them. `positions` counts through the shards' rows. */
export async function rank(
  type: TypePlan,
  keys: TypedArray[],
  limit: number,
  values?: Selection['values'][],
): Promise<PickedRows> {
  const all = joinArrays(keys);
  const count = all.byteLength / widthsOf(type.actor.key)[0];
  const marks = new Uint8Array(values ? count : 0);
  let row = 0;
  for (const part of values ?? [])
    for (const value of part) marks[row++] = (typeof value === 'bigint' ? value < 0n : Number.isNaN(value)) ? BELOW : 0;
  const picks = {
    count,
    holdsBigints: values !== undefined && !(values[0] instanceof Float64Array),
    keys: all,
    positions: new Float64Array(count).map((_, i) => i),
    marks,
    values: values ? new Uint32Array(joinArrays(values).buffer) : new Uint32Array(0),
  };
  return count === 0 ? picks : firstInOrder(type, picks, limit);
}
