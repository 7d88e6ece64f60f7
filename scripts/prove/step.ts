import type { Machine } from '../../bench/machine.js';
import type { Sizes } from '../../bench/row.js';
import type { SweepSizes } from '../../bench/sweep/curve.js';

/** From the worst to the best. */
export const VERDICTS = ['failed', 'missed', 'not measured', 'passed'] as const;
export type Verdict = (typeof VERDICTS)[number];

export interface Finding {
  readonly verdict: Verdict;
  /** What was seen, or why nothing was. */
  readonly detail: string;
  readonly rows?: readonly NamedFinding[];
}

export interface NamedFinding extends Finding {
  readonly name: string;
}

export interface Hardware {
  readonly machine: Machine;
  /** The variables that make the tests use the GPU. */
  readonly variables: Readonly<Record<string, string>>;
  /** The name of OpenCL's first GPU, if it has one. */
  readonly openCl?: string;
}

export interface Plan extends Hardware {
  /** Where logs and figures go. */
  readonly folder: string;
  /** The folder that `bench/programs` is built into. */
  readonly programs: string;
  readonly sizes: Sizes;
  readonly sweepSizes: SweepSizes;
  readonly soakCalls: number;
  /** What every limit is multiplied by. */
  readonly stretch: number;
}

export interface Step {
  readonly name: string;
  readonly limitMs: number;
  run(plan: Plan, leftMs: () => number): Promise<Finding>;
}

export const worstOf = (findings: readonly Finding[]): Verdict =>
  VERDICTS.find((verdict) => findings.some((finding) => finding.verdict === verdict)) ?? 'not measured';

/** The finding of a step that is made of rows. */
export function summarise(rows: readonly NamedFinding[]): Finding {
  const counts = VERDICTS.flatMap((verdict) => {
    const { length } = rows.filter((row) => row.verdict === verdict);
    return length > 0 ? `${length} ${verdict}` : [];
  });
  return { verdict: worstOf(rows), detail: `${counts.join(', ')}.`, rows };
}
