// The report as text: in full for the archive, and short for the terminal.
import { gpuOf, whole } from '../table.js';
import { VERDICTS, type Plan } from './plan.js';
import { NOT_STARTED, type RowResult } from './schedule.js';

/** A remote shell may keep only the end of a command's output, so the summary stays within this. */
export const MAX_SUMMARY_CHARACTERS = 7000;
/** How much of each row's detail the summary keeps: the first of these at which it fits. */
const DETAIL_WIDTHS = [500, 300, 200, 140, 100, 60, 30, 1];
const VERDICT_WIDTH = 'not measured '.length;

type Setting = Pick<Plan, 'machine' | 'sizes'>;

function headerOf({ machine, sizes }: Setting, results: readonly RowResult[]): string[] {
  const counts = VERDICTS.map((verdict) => `${results.filter((row) => row.verdict === verdict).length} ${verdict}`);
  return [
    `GPU: ${gpuOf(machine)}`,
    `CPU: ${machine.cpu}, ${machine.cores} cores, with Node ${machine.node}`,
    `Benchmark: ${whole(sizes.actors)} actors, the median of ${sizes.rounds} after ${sizes.warmUpRounds} of warm-up`,
    `Rows: ${counts.join(', ')}`,
  ];
}

/** On a stand-in every line says so, since a line may be quoted without its header. */
export const lineOf = ({ machine }: Setting, { verdict, name, detail }: RowResult): string =>
  `${verdict.padEnd(VERDICT_WIDTH)}${machine.standIn ? '[stand-in] ' : ''}${name}: ${detail}`;

export function clipped(text: string, width: number): string {
  const line = text.replace(/\s+/g, ' ');
  return line.length > width ? `${line.slice(0, width - 1)}…` : line;
}

function bySteps(results: readonly RowResult[], linesOf: (rows: RowResult[]) => string[]): string[] {
  return [...new Set(results.map(({ step }) => step))].flatMap((step) => {
    const rows = results.filter((row) => row.step === step);
    return ['', `${step} (${Math.round(rows.reduce((sum, { seconds }) => sum + seconds, 0))} s)`, ...linesOf(rows)];
  });
}

export function fullReport(setting: Setting, results: readonly RowResult[]): string {
  const entryOf = (row: RowResult): string =>
    [lineOf(setting, row), ...(row.log && row.verdict !== 'passed' ? [`See ${row.log}.`] : [])]
      .join('\n')
      .replaceAll('\n', `\n${' '.repeat(VERDICT_WIDTH)}`);
  return `${[...headerOf(setting, results), ...bySteps(results, (rows) => rows.map(entryOf))].join('\n')}\n`;
}

export function summary(setting: Setting, results: readonly RowResult[]): string {
  const left = new Set(results.filter(({ detail }) => detail === NOT_STARTED).map(({ step }) => `--only ${step}`));
  const footer = left.size > 0 ? ['', `Some rows had no time. To run their steps: ${[...left].join(' ')}`] : [];
  const texts = DETAIL_WIDTHS.map((width) => {
    // The cause of a failure is worth more room than a figure.
    const brief = (row: RowResult) => clipped(row.detail, row.verdict === 'failed' ? 3 * width : width);
    const linesOf = (rows: RowResult[]) => merged(rows).map((row) => lineOf(setting, { ...row, detail: brief(row) }));
    return [...headerOf(setting, results), ...bySteps(results, linesOf), ...footer].join('\n');
  });
  return texts.find(({ length }) => length <= MAX_SUMMARY_CHARACTERS) ?? texts.at(-1)!.slice(0, MAX_SUMMARY_CHARACTERS);
}

/** Rows that did not run, for the same reason, become one. */
function merged(rows: readonly RowResult[]): RowResult[] {
  return rows.flatMap((row) => {
    const alike = rows.filter((other) => !row.log && !other.log && other.detail === row.detail);
    if (alike.length < 2) return row;
    return row === alike[0] ? { ...row, name: `${alike.length} rows` } : [];
  });
}
