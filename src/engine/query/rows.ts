// A query reads slots a chunk at a time, and leaves a mark and a value for each. All later steps work on those rows.

import { assume, type Group } from '../../compiler/intrinsics.js';
import { BYTES, WORDS } from '../../device/routine.js';
import { bool, type Values } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';

/** The bit of a mark for an actor that exists, passes `where` and has not been ruled out. Without it, a mark is 0. */
export const COUNTS = 1;
/** The bit for a value that is NaN or a negative bigint, which its 64 bits do not order. It ranks after all the rest. */
export const BELOW = 2;

export const GROUP_SIZE = 256;
export const ROWS_PER_LANE = 16;
/** The rows of one group. Marks fill whole tiles, with zeros after the last row. */
export const TILE = GROUP_SIZE * ROWS_PER_LANE;
export const MAX_CHUNK_ROWS = 2 ** 27;
export const MAX_SLOT_INDEX = 2 ** 31 - 1;
export const MAX_SLOT_BYTES = 2 ** 27;

/** `values` has the low word and then the high word of each row's f64 or bigint. */
export const ROWS = { marks: BYTES, values: WORDS, holdsBigints: bool };
export type Rows = Values<typeof ROWS>;

export const tilesOf = (rows: number): number => Math.ceil(rows / TILE);
export const tileOf = (group: Group): number => assume(group.index, 0, MAX_CHUNK_ROWS / TILE - 1);

/** Visits a lane's share of the marked rows in its group's tile. Neighbouring lanes read neighbouring rows. */
export function eachMarked(
  group: Group,
  lane: number,
  marks: View<number>,
  visit: (row: number, mark: number) => void,
): void {
  for (let step = 0; step < ROWS_PER_LANE; step++) {
    const row = tileOf(group) * TILE + step * GROUP_SIZE + lane;
    const mark = marks[row];
    if (mark !== 0) visit(row, mark);
  }
}

export const joinWords = (high: number, low: number): bigint => (BigInt(high >>> 0) << 32n) | BigInt(low >>> 0);
