import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { StepResult } from './run.js';
import { worstOf, type NamedFinding, type Plan } from './step.js';

const VERDICT_WIDTH = 'not measured  '.length;

function formatFinding({ name, verdict, detail }: NamedFinding, indent: string): string {
  const margin = `\n${indent}${' '.repeat(VERDICT_WIDTH)}`;
  return `${indent}${verdict.padEnd(VERDICT_WIDTH)}${name}: ${detail.replaceAll('\n', margin)}`;
}

export function formatStep(step: StepResult): string {
  const name = step.limitSeconds > 0 ? `${step.name} (${step.seconds} s of ${step.limitSeconds})` : step.name;
  return [formatFinding({ ...step, name }, ''), ...(step.rows ?? []).map((row) => formatFinding(row, '  '))].join('\n');
}

/** Writes report.txt and report.json. */
export function writeReport(plan: Plan, steps: readonly StepResult[]): void {
  const { machine, openCl, sizes, sweepSizes, soakCalls, stretch, folder } = plan;
  const verdict = worstOf(steps);
  const header = [
    `GPU: ${'name' in machine.gpu ? machine.gpu.name : 'none'}`,
    `CPU: ${machine.cpu}, ${machine.cores} cores`,
    `Node: ${machine.node}`,
    `Benchmark: ${sizes.actors.toLocaleString('en-US')} actors, the median of ${sizes.rounds} after ${sizes.warmUpRounds} of warm-up`,
    `Worst verdict: ${verdict}`,
  ];
  const report = { verdict, machine, openCl, sizes, sweepSizes, soakCalls, stretch, steps };
  writeFileSync(join(folder, 'report.txt'), `${[header.join('\n'), ...steps.map(formatStep)].join('\n\n')}\n`);
  writeFileSync(join(folder, 'report.json'), `${JSON.stringify(report, undefined, 2)}\n`);
}
