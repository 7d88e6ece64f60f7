// Splitting a bulk call's rows by shard, and putting shards' rows back in one order.

import type { TypePlan } from '../../engine/plan.js';
import { firstInOrder, type PickedRows } from '../../engine/query/picked-rows.js';
import { digitsOf } from '../../engine/query/rank.js';
import { BELOW } from '../../engine/query/rows.js';
import type { Selection } from '../../engine/query/select.js';
import { joinArrays, rowBytesOf } from '../../schema/columns.js';
import { layoutOf } from '../../schema/layout.js';
import type { Shape } from '../../schema/shape.js';
import { bytesOf, type TypedArray } from '../../schema/storage.js';
import { shardOf, type KeyHasher } from './keys.js';

/** The bytes that one row takes in each of a column's arrays. */
export const widthsOf = (shape: Shape | undefined): number[] => (shape ? layoutOf(shape).leaves.map(rowBytesOf) : []);

/** For each shard, the numbers of its rows in rising order. */
export function splitByShard(keys: TypedArray, rows: number, hash: KeyHasher, shards: number): Uint32Array[] {
  const view = new DataView(keys.buffer, keys.byteOffset, keys.byteLength);
  const stride = keys.byteLength / rows;
  const targets = new Uint8Array(rows);
  const counts = new Uint32Array(shards);
  for (let row = 0; row < rows; row++) counts[(targets[row] = shardOf(hash(view, row * stride), shards))]++;
  const next = new Uint32Array(shards);
  for (let shard = 1; shard < shards; shard++) next[shard] = next[shard - 1] + counts[shard - 1];
  const order = new Uint32Array(rows);
  for (let row = 0; row < rows; row++) order[next[targets[row]]++] = row;
  return Array.from(counts, (count, shard) => order.subarray(next[shard] - count, next[shard]));
}

/** Views columns as words where it can, since those carry any bits unchanged and make no bigints. */
function unitsOf(rowBytes: number, ...columns: TypedArray[]): [width: number, ...units: (Uint32Array | Uint8Array)[]] {
  const isWords = rowBytes % 4 === 0 && columns.every(({ byteOffset }) => byteOffset % 4 === 0);
  if (!isWords) return [rowBytes, ...columns.map(bytesOf)];
  return [
    rowBytes / 4,
    ...columns.map(({ buffer, byteOffset, byteLength }) => new Uint32Array(buffer, byteOffset, byteLength / 4)),
  ];
}

export function pickRows(column: TypedArray, rowBytes: number, rows: Uint32Array | Float64Array): TypedArray {
  const picked = new (column.constructor as Uint8ArrayConstructor)((rows.length * rowBytes) / column.BYTES_PER_ELEMENT);
  const [width, source, target] = unitsOf(rowBytes, column, picked);
  if (width === 1) for (let i = 0; i < rows.length; i++) target[i] = source[rows[i]];
  else
    for (let i = 0, to = 0; i < rows.length; i++)
      for (let from = rows[i] * width, end = to + width; to < end;) target[to++] = source[from++];
  return picked;
}

export function placeRows(column: TypedArray, rowBytes: number, rows: Uint32Array, values: TypedArray): void {
  const [width, target, source] = unitsOf(rowBytes, column, values);
  if (width === 1) for (let i = 0; i < rows.length; i++) target[rows[i]] = source[i];
  else
    for (let i = 0, from = 0; i < rows.length; i++)
      for (let to = rows[i] * width, end = from + width; from < end;) target[to++] = source[from++];
}

/** Joins several shards' copies of a column, and picks rows from the whole. */
export const mergeRows = (shape: Shape | undefined, columns: (readonly TypedArray[])[], rows: Float64Array) =>
  widthsOf(shape).map((width, leaf) => pickRows(joinArrays(columns.map((arrays) => arrays[leaf])), width, rows));

/** The first rows of several shards, as one engine would rank them. `positions` counts through the shards' rows. */
export function rank(type: TypePlan, keys: TypedArray[], limit: number, values?: Selection['values'][]): PickedRows {
  const all = joinArrays(keys);
  const count = all.byteLength / widthsOf(type.actor.key)[0];
  const marks = new Uint8Array(values ? count : 0);
  let row = 0;
  for (const part of values ?? [])
    for (const value of part) marks[row++] = (typeof value === 'bigint' ? value < 0n : Number.isNaN(value)) ? BELOW : 0;
  const picks = {
    count,
    keys: all,
    positions: new Float64Array(count).map((_, i) => i),
    marks,
    values: values ? new Uint32Array(joinArrays(values).buffer) : new Uint32Array(0),
  };
  const holdsBigints = values !== undefined && !(values[0] instanceof Float64Array);
  return count === 0 ? picks : firstInOrder(picks, digitsOf(type, values !== undefined), holdsBigints, limit);
}
