// What a run is made of: steps, each of which is a list of rows, and what each row finds.
import type { Limits } from '../../scripts/limited.js';
import type { Machine } from '../machine.js';
import type { Sizes } from '../row.js';
import type { SweepSizes } from '../sweep/curve.js';

/** In order of worth, which is the order in which they run. */
export const STEP_NAMES = [
  'nab',
  'scale',
  'headline',
  'cuda',
  'soak',
  'nexmark',
  'upload',
  'benchmark',
  'opencl',
  'sweep',
  'sanitizer',
] as const;
export type StepName = (typeof STEP_NAMES)[number];

/** From the worst to the best. */
export const VERDICTS = ['failed', 'missed', 'not measured', 'passed'] as const;
export type Verdict = (typeof VERDICTS)[number];

export interface Finding {
  readonly verdict: Verdict;
  /** What was seen, or why nothing was. */
  readonly detail: string;
}

export const worstOf = (findings: readonly Finding[]): Verdict =>
  VERDICTS.find((verdict) => findings.some((finding) => finding.verdict === verdict)) ?? 'not measured';

/** One row of the report. It runs in processes of its own, so that a fault or a hang ends with it. */
export interface Task {
  readonly name: string;
  /** How long it may take when time is short. */
  readonly limitMs: number;
  /** Why this machine cannot run it, if it cannot. */
  readonly lacks?: string;
  run(limits: Limits): Promise<Finding>;
  /** What its output says before it has ended. By default that is the output's last lines. */
  soFar?(output: string): Finding;
}

export interface Hardware {
  readonly machine: Machine;
  /** The back end that the main job runs on. */
  readonly device: 'cuda' | 'opencl';
  /** Why each back end cannot be used, if it cannot. */
  readonly lacks: { readonly cuda?: string; readonly opencl?: string };
  /** The variables that make a process use OpenCL's device. */
  readonly openClVariables: Readonly<Record<string, string>>;
}

export interface Plan extends Hardware {
  /** The folder that becomes the archive of results. */
  readonly folder: string;
  /** The folder that `bench/programs` is built into. */
  readonly programs: string;
  /** The files of the Numenta Anomaly Benchmark. */
  readonly nabFiles: readonly string[];
  readonly generated: { readonly sensors: number; readonly readings: number };
  readonly sizes: Sizes;
  readonly sweepSizes: SweepSizes;
  readonly soakCalls: number;
}
