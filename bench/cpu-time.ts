import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { Unavailable } from './row.js';

/** Gives how to read the nanoseconds for which some processes' threads have run. */
export function cpuClockOf(pids: readonly number[]): () => number {
  if (!existsSync('/proc/self/schedstat'))
    throw new Unavailable("It needs Linux's /proc, for other processes' CPU time.");
  const threadsOf = (pid: number): string[] => readdirSync(`/proc/${pid}/task`).map((id) => `/proc/${pid}/task/${id}`);
  return () =>
    pids.flatMap(threadsOf).reduce((sum, thread) => sum + parseInt(readFileSync(`${thread}/schedstat`, 'utf8')), 0);
}
