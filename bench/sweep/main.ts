// Measures the built package's rate against batch size, and draws it. It exits with 1 if a curve fails.
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { readOptions } from '../../scripts/options.js';
import { buildPrograms, DIST, PROGRAMS } from '../isolate.js';
import { describeMachine } from '../machine.js';
import { drawChart } from './chart.js';
import { FULL_SWEEP, QUICK_SWEEP, RUNNERS, type Curve } from './curve.js';
import { crossoversOf, measureCurveInChild, RUNNER_NAMES } from './sweep.js';

const USAGE = `Usage: npm run --silent sweep -- [options]

  --svg FILE   Where the chart goes. The default is .cache/batch-size.svg.
  --json FILE  Where its figures go, with every round's. The default is .cache/batch-size.json.
  --quick      Use tiny sizes, to see that it runs. The figures then mean nothing.
  --help       Print this.`;

const CURVE_LIMIT_MS = 300_000;

const { svg, json, quick } = readOptions(USAGE, {
  svg: { type: 'string', default: '.cache/batch-size.svg' },
  json: { type: 'string', default: '.cache/batch-size.json' },
  quick: { type: 'boolean' },
});
for (const file of [svg, json]) mkdirSync(dirname(file), { recursive: true });

await buildPrograms(DIST, PROGRAMS);
const sizes = quick ? QUICK_SWEEP : FULL_SWEEP;
const curves: Curve[] = [];
for (const runner of RUNNERS) {
  const curve = await measureCurveInChild(runner, { sizes, programs: PROGRAMS }, { limitMs: CURVE_LIMIT_MS });
  console.log(`${RUNNER_NAMES[runner]}: ${curve.verdict}. ${curve.reason ?? ''}`.trim());
  curves.push(curve);
}

const sweep = { machine: await describeMachine(), sizes, curves };
writeFileSync(json, `${JSON.stringify(sweep, undefined, 2)}\n`);
writeFileSync(svg, drawChart(sweep));
console.log([...crossoversOf(sweep), `Wrote ${svg} and ${json}.`].join('\n'));
if (curves.some(({ verdict }) => verdict === 'failed')) process.exitCode = 1;
