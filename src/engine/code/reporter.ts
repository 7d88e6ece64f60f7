// Device code that keeps what turns have to tell the host besides their outcome: the values of those that fail, and the
// lines that they log.

import { unroll, type Reporter } from '../../compiler/intrinsics.js';
import { FIRST_ROWS, NO_ROOM, takeEntry, type Room } from '../../device/entry-buffer.js';
import { openLines, type LineFormats } from '../../device/lines.js';
import { WORDS } from '../../device/routine.js';
import type { View } from '../../schema/value-types.js';
import type { Method } from '../plan.js';

/**
 * Added to the position of a failure's entry, to stand in for its number. The entry has that number, and then its
 * values. So the words that carry failures to the host need no more room.
 */
export const HAS_VALUES = 2 ** 29;

/** How many failures of a batch keep their values, and how many if any handler builds a message to throw. */
export const KEPT_FAILURES = { checks: 1024, throws: 65_536 };
const MAX_WORDS = 4 << 20;

export const valueRoomFor = (mostWords: number, failures: number): Room => ({
  main: Math.min(failures * (1 + mostWords), MAX_WORDS),
  spare: FIRST_ROWS * (1 + mostWords),
});

/** The part of an `Analysis` that is about reports. */
export interface ReportPlan {
  readonly valueRoom: Room;
  /** By a method's id: whether it logs. */
  readonly logs: readonly boolean[];
  readonly formats: LineFormats;
}

/** What every kernel that runs turns takes. */
export const reportParameters = (logs: boolean): object => ({ failureValues: WORDS, ...(logs && { lines: WORDS }) });
export interface ReportTargets {
  failureValues: View<number>;
  lines?: View<number>;
}

export interface TurnReporter extends Reporter {
  /** Takes back the lines of a turn that has stalled. */
  takeBack?(): void;
}

/** Gives each turn its reporter. */
export type Reporting = (method: Method, row: number) => TurnReporter;

/** `firstRow` is left out where turns run in order on one lane, so that their lines need no sorting. */
export const reportingTo =
  (plan: ReportPlan, { failureValues, lines }: ReportTargets, firstRow?: number): Reporting =>
  (method, row) => ({
    failure(failure, words) {
      const entry = takeEntry(failureValues, plan.valueRoom, row, 1 + words.length);
      if (entry === NO_ROOM) return failure;
      failureValues[entry] = failure;
      unroll(words.length, (i) => void (failureValues[entry + 1 + i] = words[i]));
      return HAS_VALUES + entry;
    },
    ...(plan.logs[method.id] && openLines(plan, lines!, firstRow === undefined ? 0 : (firstRow + row) >>> 0, 0)),
  });
