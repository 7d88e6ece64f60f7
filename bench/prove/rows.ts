// The steps that run rows of the benchmark.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { measureInChild } from '../isolate.js';
import { resultOf, type Result } from '../report.js';
import { deviceLabel, nameOf, type Row } from '../row.js';
import { ROWS } from '../rows/index.js';
import { digits, formatReport, goalOf } from '../table.js';
import { writeJson } from './archive.js';
import type { Finding, Plan, Task } from './plan.js';

const titleOf = (row: Row): string => `${row.measure}${row.baseline ? ` (${row.baseline.name})` : ''}`;

/** The GPU's rows that match each pattern in turn. */
const matching = (patterns: readonly RegExp[]): Row[] => [
  ...new Set(patterns.flatMap((pattern) => ROWS.filter((row) => row.device === 'cuda' && pattern.test(titleOf(row))))),
];

/** One row of each kind comes before the other rows of any, so that a kind that hangs leaves time for the rest. */
const HEADLINE = matching([
  /^one awaited call, p50 \(bare/,
  /^bulk, dense keys, silo\.column/,
  /^bulk, Zipf/,
  /^PageRank/,
  /^chain of sends/,
  /^(one awaited call|awaited calls|bulk),/,
]);
const UPLOAD = matching([/upload/i]);

/** These spend up to half a minute in plain JavaScript, which checks their replies, so they come last. */
const SLOW = /^(order-book, bulk|live actors)/;
const OTHERS = matching([/^matrix multiply/, /./]).filter((row) => ![...HEADLINE, ...UPLOAD].includes(row));
const BENCHMARK = [
  ...OTHERS.filter(({ measure }) => !SLOW.test(measure)),
  ...OTHERS.filter(({ measure }) => SLOW.test(measure)),
  // What the same machine does without its GPU.
  ...ROWS.filter((row) => /^CPU (awaited calls|bulk),/.test(nameOf(row))),
];

/** Single calls take a few seconds, unless their baseline has to import a Python library first. */
const limitMsOf = (row: Row): number => (row.unit === 'µs' && !/PyTorch|CuPy/.test(titleOf(row)) ? 25_000 : 60_000);

/** Each row also rewrites benchmark.md and benchmark.json, which hold those of all three steps. */
export function benchmarkTasks(plan: Plan): Record<'headline' | 'upload' | 'benchmark', Task[]> {
  const { machine, sizes, folder, lacks } = plan;
  const report = { machine, sizes, results: [] as Result[] };
  const taskOf = (row: Row): Task => ({
    name: `${machine.standIn && row.device === 'cuda' ? '' : `${deviceLabel(row)} `}${titleOf(row)}`,
    limitMs: limitMsOf(row),
    lacks: row.device === 'cuda' ? lacks.cuda : undefined,
    async run(limits) {
      const measured = resultOf(row, await measureInChild(row, plan, limits));
      const result = machine.standIn ? withoutGoal(measured) : measured;
      report.results.push(result);
      writeJson(join(folder, 'benchmark.json'), report);
      writeFileSync(join(folder, 'benchmark.md'), `${formatReport(report)}\n`);
      return findingOf(result);
    },
  });
  return { headline: HEADLINE.map(taskOf), upload: UPLOAD.map(taskOf), benchmark: BENCHMARK.map(taskOf) };
}

/** A stand-in can neither meet a GPU's goal nor miss it. */
const withoutGoal = ({ verdict, ...result }: Result): Result => ({
  ...result,
  goal: undefined,
  verdict: verdict === 'met' || verdict === 'missed' ? 'no goal' : verdict,
});

function findingOf(result: Result): Finding {
  const { verdict, unit, subject, baseline, ratio, goal, reason } = result;
  const figures = [
    subject && `${digits(subject.median)} ${unit}`,
    baseline && `${digits(ratio!)}× the baseline's ${digits(baseline.median)}`,
    subject && goal && `goal ${goalOf(result)}`,
  ].filter(Boolean);
  return {
    verdict: verdict === 'met' || verdict === 'no goal' ? 'passed' : verdict,
    detail: [subject && `${figures.join(', ')}.`, reason].filter(Boolean).join(' '),
  };
}
