import { cpus } from 'node:os';
import { setTimeout } from 'node:timers/promises';

/** The system counts in ticks of 10 ms, so a shorter sample would be mostly rounding. */
const SAMPLE_MS = 100;

function timesSoFar(): { idleMs: number; allMs: number } {
  let [idleMs, allMs] = [0, 0];
  for (const { times } of cpus()) {
    idleMs += times.idle;
    allMs += times.idle + times.user + times.nice + times.sys + times.irq;
  }
  return { idleMs, allMs };
}

/** How busy all the machine's cores are, from 0 to 1, or nothing where the system does not say. */
export async function sampleUtilisation(): Promise<number | undefined> {
  const before = timesSoFar();
  await setTimeout(SAMPLE_MS);
  const { idleMs, allMs } = timesSoFar();
  if (allMs <= before.allMs) return undefined;
  return Math.min(1, Math.max(0, 1 - (idleMs - before.idleMs) / (allMs - before.allMs)));
}
