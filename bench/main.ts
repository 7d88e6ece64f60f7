// Measures the built package. It exits with 1 if a row fails, as on a wrong reply. A missed goal is only reported.
import { register } from 'node:module';
import { readOptions, refuse } from '../scripts/options.js';
import { FULL_SIZES, QUICK_SIZES } from './row.js';

const USAGE = `Usage: npm run --silent bench -- [options]

  --only TEXT  Measure the rows whose device and measure contain TEXT, as in "cpu bulk". It can be repeated.
               "counts" gives the counts of the GPU path instead, which need no GPU.
               "nexmark" gives Nexmark's queries on the CPU instead, and "nexmark q5" one of them.
  --events N   Give Nexmark N events, and not ten million.
  --scale      Compare each of Nexmark's queries with itself at ten times the events.
  --rounds N   Take the median of N rounds, and not of nine, or for Nexmark three.
  --quick      Use tiny sizes, to see that the rows run. The figures and verdicts then mean nothing.
  --json       Print JSON, with every round's figure.
  --help       Print this.`;

const flag = { type: 'boolean' } as const;
const options = readOptions(USAGE, {
  only: { type: 'string', multiple: true },
  events: { type: 'string' },
  rounds: { type: 'string' },
  scale: flag,
  quick: flag,
  json: flag,
});
const { only = [''], quick, json } = options;
const sizes = quick ? QUICK_SIZES : FULL_SIZES;
const isNexmark = only.some((text) => /^nexmark/i.test(text));
for (const option of ['events', 'scale'] as const)
  if (options[option] !== undefined && !isNexmark) refuse(`--${option} goes with --only nexmark.`);

function countOf(option: 'events' | 'rounds', usual: number): number {
  const count = Number(options[option] ?? usual);
  if (Number.isInteger(count) && count >= 1) return count;
  return refuse(`--${option} is ${options[option]}. Give a whole number from 1 up.`);
}
const rounds = countOf('rounds', isNexmark ? sizes.nexmark.rounds : sizes.rounds);
const events = countOf('events', sizes.nexmark.events);

const print = <T>(report: T, format: (report: T) => string): void =>
  console.log(json ? JSON.stringify(report, undefined, 2) : format(report));

// The library is imported only from here on, since the counts replace its driver first.
if (only.includes('counts')) {
  if (only.length > 1) refuse('The counts put a simulated driver in place of the real one. Ask for them alone.');
  register('./counts/use-driver.js', import.meta.url);
  const { countAll, formatCounts } = await import('./counts/report.js');
  print(await countAll(), formatCounts);
} else if (isNexmark) {
  const { measureQueries } = await import('./matching.js');
  const { measureNexmark, measureScales } = await import('./nexmark/report.js');
  const { formatNexmark, formatScale } = await import('./nexmark/table.js');
  if (options.scale) {
    print(await measureQueries(only, { events, rounds }, measureScales), formatScale);
  } else {
    const report = await measureQueries(only, { events, rounds }, measureNexmark);
    print(report, formatNexmark);
    if (report.failures.length > 0) process.exitCode = 1;
  }
} else {
  const [{ measureMatching }, { formatReport }] = [await import('./matching.js'), await import('./table.js')];
  const report = await measureMatching(only, { ...sizes, rounds });
  print(report, formatReport);
  if (report.results.some(({ verdict }) => verdict === 'failed')) process.exitCode = 1;
}
