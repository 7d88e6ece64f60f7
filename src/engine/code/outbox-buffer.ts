// The device's side of an outbox buffer. Rows that run in parallel write their records to it in any order, each marked
// with its row and its number within that row's turn. A prefix sum over the rows' counts then puts them in order.

import { assume, compileTime, giveUp, nowhere, relaxed } from '../../compiler/intrinsics.js';
import { BYTES, LONG_WORDS, WORDS } from '../../device/routine.js';
import { PREFIX_SUMS, prefixAt } from '../../kernels/prefix-sum.js';
import { struct, u32, type Value } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import type { RecordFormat } from '../analysis.js';
import { lazily } from '../reuse.js';
import { STALL } from '../stall.js';
import { itemRoutine } from './item-kernel.js';
import { tagOf, writeRecord, type Outbox } from './outbox.js';
import { REPORT } from './report.js';
import { copyRecord } from './row-source.js';

export const OUTBOX_BUFFER = struct({
  records: BYTES,
  /** For each record, its row in the high half and its number in the low half. */
  origins: LONG_WORDS,
  /** For each row, how many records its turn committed. Any others that it left in the buffer do not count. */
  counts: WORDS,
  capacity: u32,
  /** The most records that are wanted. A turn drops any beyond that, and counts those that are messages. */
  room: u32,
});
export type OutboxBufferView = Value<typeof OUTBOX_BUFFER>;

/** A CPU lane takes this many places at a time, so capacities are multiples of it. */
export const OUTBOX_BLOCK = 64;
export const MAX_RECORDS = 2 ** 30;
/** The origin of an unused place: no row's count is that high. */
const VACANT = 0xffff_ffffn;

export function bufferedOutbox(
  format: RecordFormat,
  buffer: OutboxBufferView,
  report: View<number>,
  counter: number,
  whenFull: number,
  block: number,
): Outbox & { close(): void } {
  const { stride } = format;
  let [next, left] = [0, 0];
  function takePlace(): number {
    if (block === 1 || left === 0) {
      next = relaxed.add(report, counter, block);
      if (next >= buffer.capacity) giveUp(whenFull);
      left = block;
    }
    left = assume(left - 1, 0, block);
    next = assume(next + 1, 1, MAX_RECORDS);
    return assume(next - 1, 0, MAX_RECORDS);
  }
  return {
    open(row) {
      let [count, dropped, firstPlace, isRestarted] = [0, 0, 0, false];
      return {
        post(recordType, contents) {
          if (count >= buffer.room) {
            dropped = (dropped + 1) >>> 0;
            // A record that is not wanted can still fail its turn, with a key or an argument that does not fit.
            return writeRecord(nowhere(), 0, 0, recordType, contents);
          }
          const place = isRestarted ? firstPlace : takePlace();
          if (count === 0) firstPlace = place;
          buffer.origins[place] = (BigInt(row) << 32n) | BigInt(count++);
          const tag = compileTime(tagOf, format.recordTypes, recordType);
          writeRecord(buffer.records, place * stride, tag, recordType, contents);
        },
        // The next record takes the place of the first, or both would count as the row's record number 0.
        restart: () => void ([isRestarted, count, dropped] = [count > 0, 0, 0]),
        commit() {
          if (count > 0) buffer.counts[row] = count;
          if (whenFull === STALL.messagesFull && dropped > 0) relaxed.add(report, REPORT.dropped, dropped);
        },
      };
    },
    close() {
      if (block > 1) for (let i = 0; i < left; i++) buffer.origins[next + i] = VACANT;
    },
  };
}

/**
 * The kernel that copies a buffer's first `count` places to `target` in message order, up to the buffer's `room`. It
 * also vacates the places of turns that did not commit. With a `room` of 0 it does only that.
 */
export const deliveryRoutine = lazily((stride: number) => {
  const parameters = { buffer: OUTBOX_BUFFER, starts: PREFIX_SUMS, target: BYTES };
  return itemRoutine(parameters, (place, { buffer, starts, target }) => {
    const origin = buffer.origins[place];
    const [row, number] = [Number(origin >> 32n), Number(origin & VACANT)];
    if (number >= buffer.counts[row]) return void (buffer.origins[place] = VACANT);
    if (buffer.room === 0) return;
    const rank = prefixAt(starts, row) + number;
    if (rank < buffer.room) copyRecord(stride, target, rank * stride, buffer.records, place * stride);
  });
});
