// How the host stops a GPU kernel between rows: it sets a word of the report, which the lanes check now and then.

import { onAbort } from '../../base/abort.js';
import { relaxed } from '../../compiler/intrinsics.js';
import { REPORT } from '../code/report.js';
import { type Rows } from '../code/rows.js';
import type { RowQueues } from './row-context.js';
import { WORK_PER_POLL } from './settings.js';

export const isStopped = ({ report }: Rows): boolean => relaxed.load(report, REPORT.stop) !== 0;

/** Gives a function for one lane, which takes the work of each turn and says whether to go on. */
export function watchForStop(chunk: Rows): (work: number) => boolean {
  let total = 0;
  return (work) => {
    // For a handler with no loops, the compiler reduces the function to this line.
    if (work === 0) return true;
    total = (total + work) >>> 0;
    if (total < WORK_PER_POLL) return true;
    total = 0;
    return !isStopped(chunk);
  };
}

/**
 * Sets the word if the signal is aborted, until the result is disposed of. Call it after the work that clears the word
 * is in `compute`, and before any turns are. Later work there must leave the word alone.
 */
export function stopOnAbort(signal: AbortSignal, { compute, urgent }: RowQueues, report: number): Disposable {
  const cleared = compute.mark();
  let isOver = false;
  // Not a fill: the driver may run that as a kernel, which would wait for the one that it is to stop.
  const set = (): void => void (isOver || urgent.write(report + 4 * REPORT.stop, Uint8Array.of(1, 0, 0, 0)));
  const stop = (): void => {
    urgent.waitFor(cleared);
    // On OpenCL only an idle queue's write reaches a running kernel. A failure shows when the job's queues are drained.
    urgent
      .finished()
      .then(set)
      .catch(() => {});
  };
  const unwatch = onAbort(signal, stop);
  return { [Symbol.dispose]: () => ((isOver = true), unwatch()) };
}
