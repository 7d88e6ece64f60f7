// How lanes that run at the same time agree on one failure to report, with no lock. The first cell has the rank of the
// failure that is first so far. Each byte of its values has a cell too, under the same rank, so the first failure's
// bytes win whatever the order of the writes.

import { assume } from '../compiler/intrinsics.js';
import type { View } from '../schema/value-types.js';
import { keepGreatest } from './keep-greatest.js';

/** The second cell is the user's. */
const FIRST_VALUE_CELL = 2;
/** Beside a byte, a cell has room for only this much of a failure's detail. */
const DETAIL_BITS = 24;
export const MAX_DETAIL = 2 ** DETAIL_BITS - 1;

/** The size of the cells for failures of up to this many words. */
export const failureBytesFor = (words: number): number => 8 * (FIRST_VALUE_CELL + 4 * words);

const rankOf = (index: number, low: number): bigint => (BigInt(~index >>> 0) << 32n) | BigInt(low >>> 0);

/** Device code that reports a failure. The lowest index, then the lowest detail, is kept, so that all devices give the same error. */
export function reportFailure(cells: View<bigint>, index: number, detail: number, words: readonly number[]): void {
  const isFirst = keepGreatest(cells, 0, rankOf(index, ~detail));
  if (words.length === 0 || !isFirst || detail > MAX_DETAIL) return;
  for (let i = 0; i < 4 * words.length; i++) {
    const byte = (words[assume(i >>> 2, 0, words.length - 1)] >>> (8 * (i & 3))) & 0xff;
    keepGreatest(cells, FIRST_VALUE_CELL + i, rankOf(index, (~detail << 8) | byte));
  }
}

export interface FirstFailure {
  readonly index: number;
  readonly detail: number;
  /** Those that it reported, and then some that mean nothing. */
  readonly words: Uint32Array | undefined;
}

export function firstFailureIn(cells: BigUint64Array): FirstFailure {
  const [index, detail] = [~Number(cells[0] >> 32n) >>> 0, ~Number(BigInt.asUintN(32, cells[0])) >>> 0];
  const values = cells.subarray(FIRST_VALUE_CELL);
  const bytes = Uint8Array.from(values, (cell) => Number(cell & 0xffn));
  const isItsOwn = detail <= MAX_DETAIL && (values[0] ?? 0n) >> 8n === rankOf(index, ~detail << 8) >> 8n;
  return { index, detail, words: isItsOwn ? new Uint32Array(bytes.buffer) : undefined };
}
