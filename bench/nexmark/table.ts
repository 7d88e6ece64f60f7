import { meets } from '../measure.js';
import type { Goal } from '../row.js';
import { digits, formatTable, whole } from '../table.js';
import { QUERY_NAMES } from './plain/index.js';
import type { Measured, NexmarkReport } from './report.js';
import type { Scaled } from './scale.js';

const speedOf = ({ warm }: Measured): number => warm.plain.wallMs / warm.actors.wallMs;
const durableSpeedOf = ({ warm }: Measured): number => warm.actors.wallMs / warm.durable.wallMs;
/** Resident memory is counted in pages and moves with the collector, so less than this is noise. */
const LEAST_BYTES = 2 ** 20;
const memoryOf = ({ cold }: Measured): number =>
  Math.max(cold.actors.peakBytes, LEAST_BYTES) / Math.max(cold.plain.peakBytes, LEAST_BYTES);

const geometricMean = (values: number[]): number =>
  Math.exp(values.reduce((sum, value) => sum + Math.log(value), 0) / values.length);

const GOALS: [measure: string, figureOf: (queries: readonly Measured[]) => number, Goal][] = [
  ['Rate against plain JavaScript, geometric mean', (all) => geometricMean(all.map(speedOf)), ['at least', 3]],
  ['The same for the slowest query', (all) => Math.min(...all.map(speedOf)), ['at least', 1]],
  ['Peak memory against plain JavaScript, geometric mean', (all) => geometricMean(all.map(memoryOf)), ['at most', 0.5]],
  [
    'Rate with storage against in memory, geometric mean',
    (all) => geometricMean(all.map(durableSpeedOf)),
    ['at least', 0.5],
  ],
];

const HEADINGS = [
  'Query',
  'Results',
  'M/s',
  'Ratio',
  'Warm ms',
  'Cold ms',
  'CPU ms',
  'Peak MiB',
  'Storage ms',
  'DuckDB ms',
];

function cellsOf(query: Measured, events: number): string[] {
  const { name, warm, cold, batch } = query;
  const both = (of: (side: 'actors' | 'plain') => number): string => `${digits(of('actors'))} (${digits(of('plain'))})`;
  return [
    name,
    whole(warm.results),
    both((side) => events / warm[side].wallMs / 1e3),
    `${digits(speedOf(query))}×`,
    both((side) => warm[side].wallMs),
    both((side) => cold[side].wallMs),
    both((side) => warm[side].cpuMs),
    both((side) => cold[side].peakBytes / 2 ** 20),
    digits(warm.durable.wallMs),
    batch ? digits(batch.wallMs) : '',
  ];
}

/** The report as Markdown. The goals are about all the queries, so a run of fewer is not held to them. */
export function formatNexmark({ machine, events, rounds, queries, failures }: NexmarkReport): string {
  const header = [
    `- CPU: ${machine.cpu}, ${machine.cores} cores`,
    `- Node: ${machine.node}`,
    `- Nexmark: ${whole(events)} events in slices of 100 ms, without the original's padding, URL, e-mail and card fields`,
    `- Rounds: the median of ${rounds}, after one of warm-up. Cold time and peak memory are of one run in a new process.`,
    '- M/s is million events a second. Figures in brackets are those of plain JavaScript, on one thread.',
  ];
  const table = formatTable(
    HEADINGS,
    queries.map((query) => cellsOf(query, events)),
  );
  const goals = queries.length === QUERY_NAMES.length ? goalsOf(queries) : [];
  return [header, table, goals, failures.map((failure) => `Failed: ${failure}`)]
    .filter((lines) => lines.length > 0)
    .map((lines) => lines.join('\n'))
    .join('\n\n');
}

const goalsOf = (queries: readonly Measured[]): string[] =>
  formatTable(
    ['Measure', 'Figure', 'Goal', 'Result'],
    GOALS.map(([measure, figureOf, goal]) => {
      const figure = figureOf(queries);
      return [measure, `${digits(figure)}×`, `${goal.join(' ')}×`, meets(figure, goal) ? 'met' : 'missed'];
    }),
  );

export function formatScale(queries: readonly Scaled[]): string {
  const cellsOf = ({ name, tenth, all }: Scaled): string[] => [
    name,
    `${digits((10 * tenth.wallMs) / all.wallMs)}×`,
    ...[tenth.wallMs, all.wallMs, tenth.peakBytes / 2 ** 20, all.peakBytes / 2 ** 20].map(digits),
  ];
  const headings = ['Query', 'Rate at ten times', 'ms', 'ms at ten times', 'Peak MiB', 'Peak MiB at ten times'];
  return formatTable(headings, queries.map(cellsOf)).join('\n');
}
