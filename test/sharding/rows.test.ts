import { expect, test } from 'vitest';
import { shardOf } from '../../src/sharding/actors/keys.js';
import { RowSplit } from '../../src/sharding/actors/rows.js';

const ROWS = 100;
const keys = new Uint32Array(ROWS).map((_, row) => Math.imul(row % 37, 0x9e3779b1));
const hash = (view, offset) => view.getInt32(offset, true);

test.each([
  [Uint8Array, 1],
  [Uint8Array, 4],
  [Uint16Array, 3],
  [Float32Array, 1],
  [Float64Array, 2],
])('a column of %o, %i to a row, is split by shard in order and merged back', (Column, length) => {
  const column = new Column(ROWS * length + 1).map((_, i) => i).subarray(1);
  const rowBytes = length * Column.BYTES_PER_ELEMENT;
  for (const shards of [1, 3, 256]) {
    const split = new RowSplit(keys, ROWS, hash, shards);
    const rows = Array.from({ length: shards }, (_, shard) =>
      [...keys.keys()].filter((row) => shardOf(keys[row], shards) === shard),
    );
    expect(split.rowNumbers().map((numbers) => [...numbers])).toEqual(rows);
    const parts = split.split(column, rowBytes);
    const valuesOf = (row) => [...column.subarray(row * length, (row + 1) * length)];
    expect(parts).toEqual(rows.map((own) => Column.from(own.flatMap(valuesOf))));
    const merged = new Column(column.length);
    split.merge(merged, rowBytes, parts);
    expect(merged).toEqual(column);
  }
});
