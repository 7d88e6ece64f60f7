// Rows that run side by side drop their letters in a tray in any order, each marked with its row and its number within
// that row's turn. Afterwards a prefix sum over the rows' counts gives every letter its place in message order.

import { assume, compileTime, giveUp, nowhere, relaxed, type Group } from '../../compiler/intrinsics.js';
import { pointerTo, Routine } from '../../device/routine.js';
import { PREFIX_SUMS, prefixAt, type PrefixSums } from '../../kernels/prefix-sum.js';
import { structShape } from '../../schema/shape.js';
import { u32, u64, u8 } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import type { RecordFormat } from '../analysis.js';
import { tagOf, writeLetter, type Outbox } from './letter.js';
import { copyLetter } from './row-source.js';

export interface Tray {
  letters: View<number>;
  /** For each letter, its row in the high half and its number in the low half. */
  origins: View<bigint>;
  /** For each row, how many letters its turn committed. Any others that it left in the tray do not count. */
  counts: View<number>;
  capacity: number;
  /** No more than this many are wanted, so no turn keeps more. */
  room: number;
}
export const TRAY = structShape(
  { letters: pointerTo(u8), origins: pointerTo(u64), counts: pointerTo(u32), capacity: u32, room: u32 },
  'tray',
);

export const MAX_LETTERS = 2 ** 30;
/** An origin that no count reaches. */
const VACANT = 0xffff_ffffn;

export function trayOutbox(
  format: RecordFormat,
  tray: Tray,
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
      if (next >= tray.capacity) giveUp(whenFull);
      left = block;
    }
    left = assume(left - 1, 0, block);
    next = assume(next + 1, 1, MAX_LETTERS);
    return assume(next - 1, 0, MAX_LETTERS);
  }
  return {
    open(row) {
      let count = 0;
      return {
        post(recordType, key, args) {
          // A letter that is not wanted can still fail its turn, with a key or an argument that does not fit.
          if (count >= tray.room) return writeLetter(nowhere(), 0, 0, recordType, key, args);
          const place = takePlace();
          tray.origins[place] = (BigInt(row) << 32n) | BigInt(count++);
          writeLetter(
            tray.letters,
            place * stride,
            compileTime(tagOf, format.recordTypes, recordType),
            recordType,
            key,
            args,
          );
        },
        commit() {
          if (count > 0) tray.counts[row] = count;
        },
      };
    },
    close() {
      if (block > 1) for (let i = 0; i < left; i++) tray.origins[next + i] = VACANT;
    },
  };
}

const GROUP_SIZE = 256;

/**
 * Copies the first `taken` places of a tray to `target` in message order, up to the tray's room. It also vacates the
 * places of turns that did not commit, which with no room is all that it does.
 */
export function deliveryRoutine(stride: number): Routine {
  function body(
    group: Group,
    { tray, taken, starts, target }: { tray: Tray; taken: number; starts: PrefixSums; target: View<number> },
  ): void {
    group.each((lane) => {
      const place = group.index * GROUP_SIZE + lane;
      if (place >= taken) return;
      const origin = tray.origins[place];
      const [row, number] = [Number(origin >> 32n), Number(origin & VACANT)];
      if (number >= tray.counts[row]) return void (tray.origins[place] = VACANT);
      if (tray.room === 0) return;
      const rank = prefixAt(starts, row) + number;
      if (rank < tray.room) copyLetter(stride, target, rank * stride, tray.letters, place * stride);
    });
  }
  return new Routine({
    parameters: { tray: TRAY, taken: u32, starts: PREFIX_SUMS, target: pointerTo(u8) },
    groupSize: GROUP_SIZE,
    body,
  });
}
