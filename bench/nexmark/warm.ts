import { countOf } from '../../examples/nexmark/results.js';
import { median } from '../measure.js';
import { Digest } from './digest.js';
import { sharingKernels } from './shared-kernels.js';
import { runOnce, type Job, type Side, type Times } from './sides.js';

export interface Warm extends Times {
  /** Every round's times. The others are their medians. */
  readonly rounds: readonly Times[];
}

export type WarmFigures<S extends Side = Side> = Record<S | 'plain', Warm> & { readonly results: number };

/**
 * Runs plain JavaScript and the other sides by turns. The warm-up compares every field of their results, which takes
 * longer than most queries do, so the timed rounds only count them.
 */
export async function measureWarm<S extends Side>(
  job: Job,
  others: readonly S[],
  rounds: number,
): Promise<WarmFigures<S>> {
  const sides = ['plain' as const, ...others].map((side) => ({ side, start: sharingKernels(), times: [] as Times[] }));
  const digests = [];
  for (const { side, start } of sides) {
    const digest = new Digest();
    digests.push(digest);
    await runOnce(side, job, digest.add, start);
    if (digest.rows !== digests[0].rows || digest.hash !== digests[0].hash)
      throw mismatch(side, job, digest.rows, digests[0].rows);
  }

  const results = digests[0].rows;
  for (let round = 0; round < rounds; round++) {
    for (const { side, start, times } of sides) {
      // No side pays for another's garbage.
      globalThis.gc?.();
      let rows = 0;
      const { wallMs, cpuMs } = await runOnce(side, job, (given) => (rows += countOf(given)), start);
      if (rows !== results) throw mismatch(side, job, rows, results);
      times.push({ wallMs, cpuMs });
    }
  }
  const figures = Object.fromEntries(sides.map(({ side, times }) => [side, warmOf(times)]));
  return { ...(figures as Record<S | 'plain', Warm>), results };
}

const mismatch = (side: Side, { name }: Job, rows: number, expected: number): Error =>
  new Error(`The ${rows} results of ${name} (${side}) are not the ${expected} that plain JavaScript gives.`);

const warmOf = (rounds: Times[]): Warm => ({
  wallMs: median(rounds.map(({ wallMs }) => wallMs)),
  cpuMs: median(rounds.map(({ cpuMs }) => cpuMs)),
  rounds,
});
