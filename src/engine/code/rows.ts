// Device code that the CPU's and the GPU's kernels for rows share.

import { relaxed } from '../../compiler/intrinsics.js';
import { BYTES, WORDS } from '../../device/routine.js';
import { f64, u32, type Values } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import type { Analysis } from '../analysis.js';
import { isStall, STALL } from '../stall.js';
import type { TurnEnvironment } from './activation.js';
import { plainEnvironment } from './delivery.js';
import { storesShapeOf, type Stores } from './key-table.js';
import { OUTBOX_BUFFER, bufferedOutbox, type OutboxBufferView } from './outbox-buffer.js';
import type { Outcome } from './outcome.js';
import { REPORT } from './report.js';
import { reportParameters, type ReportTargets } from './reporter.js';
import { mayLackRoom, type RowSource } from './row-source.js';

/** The parameters of every kernel that runs rows. Its rows are one chunk of a call or a round. */
const ROWS = {
  rows: u32,
  firstRow: u32,
  report: WORDS,
  /** A row and its failure, for each that failed. */
  failures: WORDS,
  undo: BYTES,
  now: f64,
};
export interface Rows extends Values<typeof ROWS>, ReportTargets {
  stores: Stores;
  columns: never;
  sendBuffer: OutboxBufferView;
  eventBuffer: OutboxBufferView;
  stopWord?: View<number>;
}

export const rowParameters = (source: RowSource): object => ({
  stores: storesShapeOf(source.types),
  columns: source.columns,
  ...ROWS,
  ...reportParameters(source.logs),
  ...(source.sends && { sendBuffer: OUTBOX_BUFFER }),
  ...(source.emits && { eventBuffer: OUTBOX_BUFFER }),
  ...(source.isInterruptible && { stopWord: WORDS }),
});

/** Opens one lane's outboxes and failure list. The lane takes `block` places in an outbox buffer at a time. */
export function openLane(analysis: Analysis, source: RowSource, chunk: Rows, block: number) {
  const { report, failures } = chunk;
  const sends = source.sends
    ? bufferedOutbox(analysis.messages, chunk.sendBuffer, report, REPORT.sends, STALL.messagesFull, block)
    : undefined;
  const events = source.emits
    ? bufferedOutbox(analysis.events, chunk.eventBuffer, report, REPORT.events, STALL.eventsFull, block)
    : undefined;
  return {
    env: { ...plainEnvironment(analysis, chunk, chunk.now, chunk.firstRow), sends, events } as TurnEnvironment,
    /** Notes a row's outcome, and gives false if it stalled. The actor's later rows then have to wait too. */
    record(row: number, { failure }: Outcome): boolean {
      if (failure === 0) return true;
      if ((mayLackRoom(source) || source.isInterruptible) && isStall(failure)) {
        // An interrupted turn may have left records too, which the host has to discard in the same way.
        if (mayLackRoom(source)) relaxed.store(report, REPORT.bufferFull, 1);
        return false;
      }
      const entry = 2 * relaxed.add(report, REPORT.failed, 1);
      failures[entry] = chunk.firstRow + row;
      failures[entry + 1] = failure;
      return true;
    },
    close(): void {
      sends?.close();
      events?.close();
    },
  };
}
