import { countOf } from '../../examples/nexmark/results.js';
import { median } from '../measure.js';
import { Digest } from './digest.js';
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
  const sides = ['plain' as const, ...others];
  const expected = await digestOf('plain', job);
  for (const side of others) {
    const { rows, hash } = await digestOf(side, job);
    if (rows !== expected.rows || hash !== expected.hash) throw mismatch(side, job, rows, expected.rows);
  }

  const times = sides.map((): Times[] => []);
  for (let round = 0; round < rounds; round++) {
    for (const [at, side] of sides.entries()) {
      // No side pays for another's garbage.
      globalThis.gc?.();
      let rows = 0;
      const { wallMs, cpuMs } = await runOnce(side, job, (results) => (rows += countOf(results)));
      if (rows !== expected.rows) throw mismatch(side, job, rows, expected.rows);
      times[at].push({ wallMs, cpuMs });
    }
  }
  const figures = Object.fromEntries(sides.map((side, at) => [side, warmOf(times[at])]));
  return { ...(figures as Record<S | 'plain', Warm>), results: expected.rows };
}

async function digestOf(side: Side, job: Job): Promise<Digest> {
  const digest = new Digest();
  await runOnce(side, job, digest.add);
  return digest;
}

const mismatch = (side: Side, { name }: Job, rows: number, expected: number): Error =>
  new Error(`The ${rows} results of ${name} (${side}) are not the ${expected} that plain JavaScript gives.`);

const warmOf = (rounds: Times[]): Warm => ({
  wallMs: median(rounds.map(({ wallMs }) => wallMs)),
  cpuMs: median(rounds.map(({ cpuMs }) => cpuMs)),
  rounds,
});
