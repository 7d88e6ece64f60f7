import { readFileSync, writeFileSync } from 'node:fs';
import { countOf } from '../../examples/nexmark/results.js';
import { runOnce, type Job, type Side } from './sides.js';

export interface Cold {
  /** With importing the library, starting the silo and compiling. */
  readonly wallMs: number;
  /** The most that the process's resident memory grew by. */
  readonly peakBytes: number;
  readonly results: number;
}

/** Linux's high-water mark of resident memory. Unlike `maxRSS` it can be reset, and is not inherited from the parent. */
const peakBytes = (): number => 1024 * Number(/VmHWM:\s*(\d+)/.exec(readFileSync('/proc/self/status', 'utf8'))![1]);
const resetPeak = (): void => writeFileSync('/proc/self/clear_refs', '5');

/** One run, in a process that has done nothing but generate the events. */
export async function measureCold(job: Job, side: Side): Promise<Cold> {
  globalThis.gc?.();
  resetPeak();
  const beforeBytes = peakBytes();
  let results = 0;
  const { startMs, wallMs } = await runOnce(side, job, (given) => (results += countOf(given)));
  return { wallMs: startMs + wallMs, peakBytes: peakBytes() - beforeBytes, results };
}
