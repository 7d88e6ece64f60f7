// Splitting a load's collections by shard, and merging those that shards have scanned. Their rows differ in size.

import type { CollectionColumn } from '../../schema/collection-column.js';
import { splitState } from '../../schema/collections.js';
import { joinArrays } from '../../schema/columns.js';
import { strideOf } from '../../schema/layout.js';
import type { StructShape } from '../../schema/shape.js';

/** A column for each collection among some fields of a state, by its name. */
type Collections = Readonly<Record<string, CollectionColumn>>;

type RowNumbers = Uint32Array | Float64Array;

/** Gives a function that copies some rows of a column into a new one. */
function pickerOf({ lengths, entries }: CollectionColumn, stride: number): (rows: RowNumbers) => CollectionColumn {
  const starts = new Float64Array(lengths.length + 1);
  lengths.forEach((length, row) => (starts[row + 1] = starts[row] + length * stride));
  return (rows) => {
    const picked = Uint32Array.from(rows, (row) => lengths[row]);
    const bytes = new Uint8Array(picked.reduce((sum, length) => sum + length, 0) * stride);
    for (let i = 0, to = 0; i < rows.length; to += picked[i++] * stride)
      if (picked[i] > 0) bytes.set(entries.subarray(starts[rows[i]], starts[rows[i] + 1]), to);
    return { lengths: picked, entries: bytes };
  };
}

/** Each shard's collections, given the numbers of its rows. */
export function splitCollections(state: StructShape, columns: Collections, shards: RowNumbers[]): Collections[] {
  const pickers = splitState(state).collections.map(
    ([name, shape]) => [name, pickerOf(columns[name], strideOf(shape))] as const,
  );
  return shards.map((rows) => Object.fromEntries(pickers.map(([name, pick]) => [name, pick(rows)])));
}

/** Joins several shards' collections, and picks rows from the whole. */
export const mergeCollections = (fields: StructShape, shards: Collections[], rows: RowNumbers): Collections =>
  Object.fromEntries(
    splitState(fields).collections.map(([name, shape]) => {
      const lengths = joinArrays(shards.map((columns) => columns[name].lengths)) as Uint32Array;
      const entries = joinArrays(shards.map((columns) => columns[name].entries)) as Uint8Array;
      return [name, pickerOf({ lengths, entries }, strideOf(shape))(rows)];
    }),
  );
