import { countOf } from '../../examples/nexmark/results.js';
import { watchPeak } from './peak.js';
import { runOnce, type Job, type Side } from './sides.js';

export interface Cold {
  /** With importing the library, starting the silo and compiling. */
  readonly wallMs: number;
  /** The most that the process's resident memory grew by. */
  readonly peakBytes: number;
  readonly results: number;
}

/** One run, in a process that has done nothing but generate the events. */
export async function measureCold(job: Job, side: Side): Promise<Cold> {
  const peakBytes = watchPeak();
  let results = 0;
  const { startMs, wallMs } = await runOnce(side, job, (given) => (results += countOf(given)));
  return { wallMs: startMs + wallMs, peakBytes: peakBytes(), results };
}
