// The kit's program, which runs the steps. It is built into the folder that assemble.ts lays out, and runs only there.
// It exits with 1 if a row fails, and with 2 if it cannot start.
import { accessSync, constants, existsSync, mkdirSync, statSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { afterExit } from '../../scripts/after-exit.js';
import { refuse } from '../../scripts/options.js';
import { ROOT } from '../../scripts/tools.js';
import { FULL_SIZES, QUICK_SIZES } from '../row.js';
import { FULL_SWEEP, QUICK_SWEEP } from '../sweep/curve.js';
import { saveResults } from './archive.js';
import { nabFilesIn } from './data.js';
import { extendSearchPaths, findHardware } from './hardware.js';
import { readProveOptions, refuseOptions } from './options.js';
import { worstOf, type Plan } from './plan.js';
import { clipped, lineOf, summary } from './report.js';
import { runRows, type RowResult } from './schedule.js';
import { useStandIn } from './stand-ins.js';
import { tasksOf } from './steps.js';

/** The sizes are the benchmark's own, and only the rounds are fewer. */
const FULL = {
  generated: { sensors: 1_000_000, readings: 50 },
  sizes: { ...FULL_SIZES, warmUpRounds: 1, rounds: 3 },
  sweepSizes: { ...FULL_SWEEP, rounds: 3 },
};
const QUICK = { generated: { sensors: 20, readings: 25 }, sizes: QUICK_SIZES, sweepSizes: QUICK_SWEEP };
/** For the last archive and the summary. */
const RESERVE_MS = 2000;

// A pack's script says where it unpacked to, and when it began to.
const { KIT_UNPACKED, KIT_STARTED } = process.env;
if (KIT_UNPACKED) afterExit('rm -rf -- "$1"', KIT_UNPACKED);
const startedMs = KIT_STARTED ? 1000 * Number(KIT_STARTED) : performance.timeOrigin;

const options = readProveOptions();
const { standIn, stretch } = options;
if (options.pack) refuseOptions('Only "npm run prove" can pack.');

// Each run has a name of its own, so that none overwrites another's results.
const name = `${standIn ? `stand-in-${standIn}` : 'gpu'}-${new Date().toISOString().replace(/[-:]|\.\d+/g, '')}`;
const [folder, programs] = [join(ROOT, name), join(ROOT, 'programs')];
mkdirSync(folder);

function findNabFiles(): string[] {
  const data = options.data ?? join(ROOT, 'data');
  const files = options.data || existsSync(data) ? nabFilesIn(data) : [];
  // Oclgrind interprets each instruction, so it gets only the smallest file.
  return standIn === 'oclgrind' ? files.sort((a, b) => statSync(a).size - statSync(b).size).slice(0, 1) : files;
}

function prepareArchive(out: string): string {
  try {
    mkdirSync(out, { recursive: true });
    accessSync(out, constants.W_OK);
    return resolve(out, `${name}.tar.gz`);
  } catch (error) {
    return refuse(`The results cannot go to ${out}. ${(error as Error).message}\nName another folder with --out.`);
  }
}

extendSearchPaths();
const findGpu = () => findHardware(programs, folder, stretch);
const plan: Plan = {
  nabFiles: findNabFiles(),
  ...(await (standIn ? useStandIn(standIn, ROOT, findGpu) : findGpu())),
  ...(options.isQuick ? QUICK : FULL),
  folder,
  programs,
  soakCalls: options.soakCalls,
};

const offered = tasksOf(plan).filter(({ step }) => options.steps.includes(step));
const chosen = options.rows.flatMap((text) => {
  const matches = offered.filter(({ name }) => name.toLowerCase().includes(text.toLowerCase()));
  if (matches.length > 0) return matches;
  return refuse(
    [`No row matches ${JSON.stringify(text)}. The rows are:`, ...offered.map(({ name }) => name)].join('\n  '),
  );
});

const archive = prepareArchive(options.out ?? '.');
let results: readonly RowResult[] = [];

function end(): never {
  console.log(`\n${summary(plan, results)}\n\nThe full report and the logs are in ${archive}`);
  process.exit(worstOf(results) === 'failed' ? 1 : 0);
}
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) process.on(signal, end);

console.error(`Results go to ${archive}, row by row.`);
await runRows(
  offered.filter((task) => chosen.includes(task)),
  {
    folder,
    limitMs: startedMs + options.limitMs - RESERVE_MS - Date.now(),
    stretch,
    save: (rows) => saveResults(plan, (results = rows), archive),
    onEnd: (row) => console.error(clipped(lineOf(plan, row), 90)),
  },
);
end();
