// The rows that run tests. They install nothing, so a test whose tool is missing is skipped, and counted as such.
import { readdirSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { explain, runLimited, type Limits } from '../../scripts/limited.js';
import { findOnPath, ROOT } from '../../scripts/tools.js';
import type { Finding, Plan, Task } from './plan.js';
import { tallyOf, type Tally } from './tally.js';

const ON_A_DEVICE =
  /^(engine|silo|device|compiler|kernels|extras)\/|^actors\/([^/]+$|conformance\/|durable\/histories)/;
/** The tests in those folders that use no GPU, or need a package that the kit leaves out. */
const LEFT_OUT =
  /toolchains|\/(cpu|executors|reference)\/|^compiler\/((errors|limits|ranges)\.|(emit|math|source)\/)|^extras\/arrow/;
const OF_THE_ENGINE = /^test\/(engine\/|actors\/(conformance\/)?(calls|turns|sends|histories|send-histories)\.)/;

/** The files that hold the tests of a GPU. */
export const gpuTestFiles = (): string[] =>
  readdirSync(join(ROOT, 'test'), { recursive: true, encoding: 'utf8' })
    .map((path) => path.replaceAll('\\', '/'))
    .filter((path) => path.endsWith('.test.ts') && ON_A_DEVICE.test(path) && !LEFT_OUT.test(path))
    .map((path) => `test/${path}`);

const NAMES_OPENCL = '[Oo]pen[Cc][Ll]';
/** Many tests of CUDA do not name it, so it takes all that name no other device. */
const NAMES_NO_OTHER = `^(?!.*(${NAMES_OPENCL}|\\bon cpu\\b|^ ?cpu\\b))`;

/** The most test processes. Each has a CUDA context, and they take turns on the GPU. Most of their time goes to compilers, on the CPU. */
const MAX_WORKERS = 8;
/** The sanitizer has ten ports for its processes. */
const SANITIZED_WORKERS = 4;

const SANITIZER_OPTIONS = [
  ['--tool', 'memcheck'],
  // Vitest runs the tests in child processes, and uses no GPU itself.
  ['--target-processes', 'all'],
  ['--require-cuda-init', 'no'],
  ['--error-exitcode', '1'],
  // Some tests run out of memory on purpose.
  ['--report-api-errors', 'no'],
  // The row has a limit of its own.
  ['--launch-timeout', '0'],
].flat();

interface Suite {
  files(): string[];
  /** A regular expression for the tests' full names. */
  readonly names: string;
  readonly variables: Limits['variables'];
  readonly wrapper?: readonly string[];
}

const ON_CUDA = { files: gpuTestFiles, names: NAMES_NO_OTHER, variables: { GPU_ACTORS_TEST_GPU: '1' } };

export const testsOnCuda = ({ lacks }: Plan): Task => ({
  name: 'the tests on CUDA',
  limitMs: 90_000,
  lacks: lacks.cuda,
  ...running(ON_CUDA),
});

export const testsOnOpenCl = ({ lacks, openClVariables }: Plan): Task => ({
  name: 'the tests on OpenCL',
  limitMs: 60_000,
  lacks: lacks.opencl,
  ...running({ files: gpuTestFiles, names: NAMES_OPENCL, variables: openClVariables }),
});

export function testsUnderSanitizer({ lacks }: Plan): Task {
  const sanitizer = findOnPath('compute-sanitizer');
  const files = () => gpuTestFiles().filter((file) => OF_THE_ENGINE.test(file));
  return {
    name: "the engine's tests under memcheck",
    limitMs: 60_000,
    lacks: lacks.cuda ?? (sanitizer ? undefined : "compute-sanitizer, from NVIDIA's CUDA toolkit, is not on PATH."),
    ...running({ ...ON_CUDA, files, wrapper: [sanitizer!, ...SANITIZER_OPTIONS] }),
  };
}

const running = (suite: Suite): Pick<Task, 'run' | 'soFar'> => ({
  run: (limits) => runSuite(suite, limits),
  soFar: (output) => findingOf(tallyOf(output), 'not measured'),
});

/** A device fault spoils its process, which then turns its later files away. Those run again, in new processes. */
async function runSuite({ files, names, variables, wrapper = [] }: Suite, limits: Limits): Promise<Finding> {
  const workers = Math.min(availableParallelism(), wrapper.length > 0 ? SANITIZED_WORKERS : MAX_WORKERS);
  const vitest = [...wrapper, process.execPath, 'node_modules/vitest/vitest.mjs', 'run', `--maxWorkers=${workers}`];
  const options = ['--config=bench/prove/vitest/config.js', `--testNamePattern=${names}`];
  const deadlineMs = performance.now() + limits.limitMs;
  let output = '';
  for (let left = files(); ;) {
    const limitMs = deadlineMs - performance.now();
    const ending = await runLimited([...vitest, ...options, ...left], {
      ...limits,
      limitMs,
      cwd: ROOT,
      variables: { ...variables, NO_COLOR: '1' },
    });
    const tally = tallyOf((output += ending.stdout));
    if (ending.timedOut) return findingOf(tally, 'not measured', ending.problem);
    left = tallyOf(ending.stdout).turnedAway;
    if (left.length > 0) continue;
    if (tally.failures.length > 0) return findingOf(tally, 'failed');
    if (tally.timedOut.length > 0) return findingOf(tally, 'not measured');
    if (ending.problem) return findingOf(tally, 'failed', explain(ending));
    return tally.passed > 0 ? findingOf(tally, 'passed') : findingOf(tally, 'failed', 'No test ran.');
  }
}

/** `verdict` holds unless a test has failed. */
function findingOf(tally: Tally, verdict: Finding['verdict'], problem?: string): Finding {
  const { passed, failures, skipped, contexts, processes, timedOut, running } = tally;
  const lines = [
    `${passed} passed, ${failures.length} failed, ${skipped} skipped or for another device. ` +
      `CUDA contexts opened: ${contexts}. Processes: ${processes}.`,
    ...(problem ? [problem] : []),
    ...failures,
    ...timedOut.map((name) => `Ran out of time: ${name}`),
    ...running.map((name) => `Still running: ${name}`),
  ];
  return { verdict: failures.length > 0 ? 'failed' : verdict, detail: lines.join('\n') };
}
