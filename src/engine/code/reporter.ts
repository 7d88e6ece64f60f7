// Device code that keeps what turns have to tell the host besides their outcome: the values of those that fail.

import { unroll, type Reporter } from '../../compiler/intrinsics.js';
import { HEADER, NO_ROOM, takeEntry } from '../../device/entry-buffer.js';
import { WORDS } from '../../device/routine.js';
import type { View } from '../../schema/value-types.js';

/**
 * Added to the position of a failure's entry, to stand in for its number. The entry has that number, and then its
 * values. So the words that carry failures to the host need no more room.
 */
export const HAS_VALUES = 2 ** 29;

/** How many failures of a batch are sure to keep their values, and how many if any handler builds a message to throw. */
export const KEPT_FAILURES = { checks: 1024, throws: 65_536 };
/** A job's first rows have room of their own, since theirs are the errors that someone reads when every row fails. */
const FIRST_ROWS = 1024;
const MAX_WORDS = 4 << 20;

/** The size of the buffer of values, and how much of it rows after the first may use. */
export interface ValueRoom {
  readonly words: number;
  readonly laterRowWords: number;
}

export function valueRoomFor(mostWords: number, failures: number): ValueRoom {
  const laterRowWords = HEADER.words + Math.min(failures * (1 + mostWords), MAX_WORDS);
  return { words: laterRowWords + FIRST_ROWS * (1 + mostWords), laterRowWords };
}

/** The parameters of every kernel that runs turns. */
export const REPORT_PARAMETERS = { failureValues: WORDS };
export interface ReportTargets {
  failureValues: View<number>;
}

/** Gives each turn its reporter. `row` is 0 for a single call. */
export type Reporting = (row: number) => Reporter;

export const reportingTo =
  ({ valueRoom }: { valueRoom: ValueRoom }, { failureValues }: ReportTargets): Reporting =>
  (row) => ({
    failure(failure, words) {
      const entry = takeEntry(
        failureValues,
        1 + words.length,
        row < FIRST_ROWS ? valueRoom.words : valueRoom.laterRowWords,
      );
      if (entry === NO_ROOM) return failure;
      failureValues[entry] = failure;
      unroll(words.length, (i) => void (failureValues[entry + 1 + i] = words[i]));
      return HAS_VALUES + entry;
    },
  });
