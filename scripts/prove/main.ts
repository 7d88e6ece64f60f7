// Tests, soaks and measures the library on a real GPU. It exits with 1 if anything fails, and with 2 if it cannot start.
import { mkdirSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { PROGRAMS } from '../../bench/isolate.js';
import { FULL_SIZES, QUICK_SIZES } from '../../bench/row.js';
import { FULL_SWEEP, QUICK_SWEEP } from '../../bench/sweep/curve.js';
import { explain, runLimited } from '../limited.js';
import { readOptions, refuse } from '../options.js';
import { ROOT } from '../tools.js';
import { formatStep, writeReport } from './report.js';
import { runSteps, type StepResult } from './run.js';
import { worstOf, type Hardware, type Plan } from './step.js';
import { FIND_LIMIT_MS, STEPS } from './steps.js';

const NAMES = STEPS.map(({ name }) => name);
const USAGE = `Usage: npm run prove -- [options]

  --only STEP  Run the build and this step: ${NAMES.slice(1).join(', ')}. It can be repeated.
  --calls N    How many single calls the soak makes. The default is 100000000.
  --stretch N  Multiply every time limit by N, from 1 to 100. With the default of 1, they add up to under ten minutes.
  --quick      Use tiny sizes in the sweep and the benchmark. The figures and their verdicts then mean nothing.
  --out DIR    Where the report, the logs and the chart go. The default is .cache/prove.
  --help       Print this.`;

/** The sizes are the benchmark's own, and only the rounds are fewer. */
const ROUNDS = { warmUpRounds: 1, rounds: 3 };

const {
  only = NAMES,
  calls,
  stretch,
  quick,
  out,
} = readOptions(USAGE, {
  only: { type: 'string', multiple: true },
  calls: { type: 'string', default: '100000000' },
  stretch: { type: 'string', default: '1' },
  quick: { type: 'boolean' },
  out: { type: 'string', default: join(ROOT, '.cache', 'prove') },
});
for (const name of only) if (!NAMES.includes(name)) refuse(`There is no step ${JSON.stringify(name)}.\n\n${USAGE}`);
if (!/^[1-9]\d{0,11}$/.test(calls)) refuse(`--calls takes a whole number above zero.\n\n${USAGE}`);
if (!(Number(stretch) >= 1 && Number(stretch) <= 100)) refuse(`--stretch takes a number from 1 to 100.\n\n${USAGE}`);

async function requireGpu(): Promise<Hardware> {
  const noGpu = (cause: string) =>
    refuse(`This needs an NVIDIA GPU, and found none. "npm test" and "npm run bench" need none.\n${cause}`);
  const command = [process.execPath, '--import', 'tsx', 'scripts/prove/find-hardware.ts'];
  const ending = await runLimited(command, { limitMs: Number(stretch) * FIND_LIMIT_MS, cwd: ROOT });
  if (ending.problem) return noGpu(`The search for one failed. ${explain(ending)}`);
  const hardware: Hardware = JSON.parse(ending.stdout);
  return 'missing' in hardware.machine.gpu ? noGpu(hardware.machine.gpu.missing) : hardware;
}

const plan: Plan = {
  ...(await requireGpu()),
  folder: resolve(out),
  programs: PROGRAMS,
  sizes: quick ? QUICK_SIZES : { ...FULL_SIZES, ...ROUNDS },
  sweepSizes: quick ? QUICK_SWEEP : { ...FULL_SWEEP, rounds: ROUNDS.rounds },
  soakCalls: Number(calls),
  stretch: Number(stretch),
};
mkdirSync(plan.folder, { recursive: true });

// The report is whole after each step, in case the machine goes down in the next.
const chosen = STEPS.filter(({ name }) => name === 'build' || only.includes(name));
const results = STEPS.map((step): StepResult => {
  const detail = chosen.includes(step) ? 'The run ended before this step did.' : 'It was left out by --only.';
  return { name: step.name, verdict: 'not measured', detail, seconds: 0, limitSeconds: 0 };
});
writeReport(plan, results);
for await (const result of runSteps(chosen, plan)) {
  results[NAMES.indexOf(result.name)] = result;
  writeReport(plan, results);
  console.log(formatStep(result));
}
console.log(`\nThe report is ${join(plan.folder, 'report.txt')}, and report.json beside it.`);
// A step that was given up may still hold the event loop.
process.exit(worstOf(results) === 'failed' ? 1 : 0);
