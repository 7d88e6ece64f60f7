// Measures the built package. It exits with 1 if a row fails, as on a wrong reply. A missed goal is only reported.
import { readOptions, refuse } from '../scripts/options.js';
import { buildPrograms, DIST, PROGRAMS } from './isolate.js';
import { reportOn } from './report.js';
import { FULL_SIZES, nameOf, QUICK_SIZES } from './row.js';
import { ROWS } from './rows/index.js';
import { formatReport } from './table.js';

const USAGE = `Usage: npm run --silent bench -- [options]

  --only TEXT  Measure the rows whose device and measure contain TEXT, as in "cpu bulk". It can be repeated.
  --quick      Use tiny sizes, to see that the rows run. The figures and verdicts then mean nothing.
  --json       Print JSON, with every round's figure.
  --help       Print this.`;

const flag = { type: 'boolean' } as const;
const options = readOptions(USAGE, { only: { type: 'string', multiple: true }, quick: flag, json: flag });
const { only = [''], quick, json } = options;

const picked = only.flatMap((text) => {
  const matches = ROWS.filter((row) => nameOf(row).toLowerCase().includes(text.toLowerCase()));
  if (matches.length > 0) return matches;
  return refuse([`No row matches ${JSON.stringify(text)}. The rows are:`, ...new Set(ROWS.map(nameOf))].join('\n  '));
});

await buildPrograms(DIST, PROGRAMS);
const report = await reportOn(
  ROWS.filter((row) => picked.includes(row)),
  { sizes: quick ? QUICK_SIZES : FULL_SIZES, programs: PROGRAMS },
  (row) => console.error(`Measuring ${nameOf(row)}`),
);
console.log(json ? JSON.stringify(report, undefined, 2) : formatReport(report));
if (report.results.some(({ verdict }) => verdict === 'failed')) process.exitCode = 1;
