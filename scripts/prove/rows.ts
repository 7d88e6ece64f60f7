// The step that runs the benchmark.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { measureInChild } from '../../bench/isolate.js';
import type { Outcome } from '../../bench/measure.js';
import { resultOf, type Result } from '../../bench/report.js';
import { nameOf, type Row } from '../../bench/row.js';
import { ROWS } from '../../bench/rows/index.js';
import { digits, formatReport, goalOf } from '../../bench/table.js';
import { summarise, type Finding, type NamedFinding, type Plan } from './step.js';

/** So that a row that hangs leaves time for the rest. */
const ROW_LIMIT_MS = 60_000;
const HEADLINE = /^(GPU|CPU) (one awaited call|awaited calls,|bulk,)|^GPU (PageRank|matrix multiply)/;

const isHeadline = (row: Row): boolean => HEADLINE.test(nameOf(row));

/** The headline rows of both devices come first, in case time runs out, and then the GPU's others. */
export const PROVED_ROWS = [
  ...ROWS.filter(isHeadline),
  ...ROWS.filter((row) => row.device === 'cuda' && !isHeadline(row)),
];

export async function measureRows(rows: readonly Row[], plan: Plan, leftMs: () => number): Promise<Finding> {
  const noTime: Outcome = { verdict: 'not measured', reason: "The step's time ran out. Allow more with --stretch." };
  const results: Result[] = [];
  for (const row of rows) {
    const limitMs = Math.min(plan.stretch * ROW_LIMIT_MS, leftMs());
    const outcome = limitMs > 0 ? await measureInChild(row, plan, limitMs) : noTime;
    // Timers may fire a little early.
    const wasCutShort = outcome.verdict === 'failed' && leftMs() < 5;
    results.push(resultOf(row, wasCutShort ? noTime : outcome));
  }
  const report = { machine: plan.machine, sizes: plan.sizes, results };
  writeFileSync(join(plan.folder, 'benchmark.json'), `${JSON.stringify(report, undefined, 2)}\n`);
  writeFileSync(join(plan.folder, 'benchmark.md'), `${formatReport(report)}\n`);
  return summarise(results.map(findingOf));
}

function findingOf(result: Result): NamedFinding {
  const { verdict, unit, against, subject, baseline, ratio, goal, reason } = result;
  const sentences = [
    subject && `${digits(subject.median)} ${unit}.`,
    baseline && `That is ${digits(ratio!)}× the baseline's ${digits(baseline.median)}.`,
    goal && `The goal is ${goalOf(result)}.`,
    reason,
  ];
  return {
    name: against ? `${nameOf(result)} (${against.name})` : nameOf(result),
    verdict: verdict === 'met' || verdict === 'no goal' ? 'passed' : verdict,
    detail: sentences.filter(Boolean).join(' '),
  };
}
