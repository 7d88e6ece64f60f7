// Merges and sorts the rows that a query has picked, once they are on the host.

import { GpuActorsError } from '../../base/errors.js';
import { newArrays } from '../../schema/columns.js';
import type { Shape } from '../../schema/shape.js';
import type { TypedArray } from '../../schema/storage.js';
import type { TypePlan } from '../plan.js';
import { Ranks } from './rank.js';
import { Slices } from './slices.js';
import { orderOf } from './sort.js';

/** Columns with `count` rows each. One that the query does not need is empty. */
export interface PickedRows {
  readonly count: number;
  readonly holdsBigints: boolean;
  readonly keys: TypedArray;
  /** Each slot's index, counted through all segments. */
  readonly positions: Float64Array;
  readonly marks: Uint8Array;
  readonly values: Uint32Array;
}

const COLUMNS = ['keys', 'positions', 'marks', 'values'] as const;

export function newResult(shape: Shape, rows: number): TypedArray[] {
  try {
    return newArrays(shape, rows);
  } catch (cause) {
    const message = `The host has no room for a result of ${rows} actors. Ask for fewer actors or fewer fields.`;
    throw new GpuActorsError('OUT_OF_MEMORY', message, { cause });
  }
}

/** Makes rows with the same columns as `like`. `fill` gets each blank column, and its number of elements in a row. */
async function rebuild(
  like: PickedRows,
  count: number,
  fill: (column: TypedArray, name: (typeof COLUMNS)[number], width: number) => Promise<void> | undefined,
): Promise<PickedRows> {
  const rows = { ...like, count };
  for (const name of COLUMNS) {
    const width = like[name].length / like.count;
    const column = new (like[name].constructor as Uint8ArrayConstructor)(count * width);
    if (width > 0) await fill(column, name, width);
    rows[name] = column as never;
  }
  return rows;
}

/** Joins parts end to end. There has to be at least one, and none may be empty. */
export async function concatenate(parts: readonly PickedRows[]): Promise<PickedRows> {
  if (parts.length === 1) return parts[0];
  const count = parts.reduce((total, part) => total + part.count, 0);
  const slices = new Slices();
  return rebuild(parts[0], count, async (column, name) => {
    let start = 0;
    for (const { [name]: source } of parts) {
      await slices.run(0, source.length, 1, (first, end) =>
        column.set(source.subarray(first, end) as never, start + first),
      );
      start += source.length;
    }
  });
}

export const ranksOf = (type: TypePlan, rows: PickedRows): Ranks => new Ranks(type, rows.keys, rows);

/** The first `limit` rows, in order of rank. */
export async function firstInOrder(type: TypePlan, rows: PickedRows, limit: number): Promise<PickedRows> {
  if (limit === 0) return rebuild(rows, 0, () => undefined);
  const order = await orderOf(ranksOf(type, rows), rows.count, limit);
  const slices = new Slices();
  return rebuild(rows, order.length, (column, name) => copyInOrder(column, rows[name], order, slices));
}

/** Fills row `i` of `target` from row `order[i]` of `source`. */
function copyInOrder(
  target: TypedArray,
  source: TypedArray,
  order: Uint32Array,
  slices: Slices,
): Promise<void> | undefined {
  const [units, to, from] = unitsOf(target.byteLength / order.length, target, source);
  return slices.run(0, order.length, units, (first, end) => copyRows(to, from, order, units, first, end));
}

export type Units = Int32Array | Uint8Array;

/** Views columns as words where their rows and offsets allow it, since those carry any bits unchanged and make no bigints. */
export function unitsOf(rowBytes: number, ...columns: TypedArray[]): [unitsPerRow: number, ...Units[]] {
  const isWords = rowBytes % 4 === 0 && columns.every(({ byteOffset }) => byteOffset % 4 === 0);
  const Units = isWords ? Int32Array : Uint8Array;
  const view = ({ buffer, byteOffset, byteLength }: TypedArray): Units =>
    new Units(buffer as ArrayBuffer, byteOffset, byteLength / Units.BYTES_PER_ELEMENT);
  return [rowBytes / Units.BYTES_PER_ELEMENT, ...columns.map(view)];
}

function copyRows(target: Units, source: Units, order: Uint32Array, units: number, first: number, end: number): void {
  if (units === 1) for (let row = first; row < end; row++) target[row] = source[order[row]];
  else
    for (let row = first, to = first * units; row < end; row++)
      for (let from = order[row] * units, rowEnd = to + units; to < rowEnd;) target[to++] = source[from++];
}
