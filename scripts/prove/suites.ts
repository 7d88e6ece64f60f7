// The steps that run tests. They install nothing, so a test whose tool is missing is skipped, and counted as such.
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { runLimited } from '../limited.js';
import { findOnPath, ROOT } from '../tools.js';
import type { Finding, NamedFinding, Plan, Step } from './step.js';

/** The others run the same tests through a service or a cluster. */
const LOCAL_PROJECTS = ['shared', 'alone', 'apart'].map((name) => `--project=${name}`);
const ON_A_DEVICE = ['engine/', 'silo/', 'device/', 'compiler/', 'kernels/', 'native/', 'opencl/', 'durable/histories'];
const OF_THE_ENGINE = ['engine/', 'silo/calls', 'silo/turns', 'silo/sends', 'silo/histories', 'silo/mail-histories'];

const NAMES_OPENCL = '[Oo]pen[Cc][Ll]';
/** Many tests of CUDA do not name it, so it takes all that name no other device. */
const NAMES_NO_OTHER = `^(?!.*(${NAMES_OPENCL}|\\bon cpu\\b|^ ?cpu\\b))`;

/** A status that vitest never ends with. */
const SANITIZER_STATUS = 86;
const SANITIZER_OPTIONS = [
  ['--tool', 'memcheck'],
  // Vitest runs the tests in child processes.
  ['--target-processes', 'all'],
  ['--error-exitcode', String(SANITIZER_STATUS)],
  // Some tests run out of memory on purpose.
  ['--report-api-errors', 'no'],
  // The step has a limit of its own.
  ['--launch-timeout', '0'],
].flat();
/** The sanitizer has ten ports for its processes. */
const SANITIZED_WORKERS = 4;

interface Suites {
  /** Of its files in the folder. */
  readonly stem: string;
  /** The starts of paths under `test/`. */
  readonly paths: readonly string[];
  /** A regular expression for the tests' full names. */
  readonly names: string;
  readonly wrapper?: readonly string[];
}

interface VitestReport {
  readonly numPassedTests: number;
  readonly numFailedTests: number;
  readonly numPendingTests: number;
  readonly testResults: readonly {
    readonly name: string;
    readonly message: string;
    readonly assertionResults: readonly { fullName: string; status: string; failureMessages: string[] }[];
  }[];
}

export async function runSuites(
  { stem, paths, names, wrapper }: Suites,
  plan: Plan,
  limitMs: number,
): Promise<Finding> {
  const reportFile = join(plan.folder, `${stem}.json`);
  rmSync(reportFile, { force: true });
  const command = [
    ...(wrapper ?? []),
    ...[process.execPath, join(ROOT, 'node_modules/vitest/vitest.mjs'), 'run', ...paths.map((path) => `test/${path}`)],
    ...[...LOCAL_PROJECTS, `--testNamePattern=${names}`, ...(wrapper ? [`--maxWorkers=${SANITIZED_WORKERS}`] : [])],
    // Only the first says how far a run had got when it was stopped.
    ...['--reporter=verbose', '--reporter=json', `--outputFile.json=${reportFile}`],
  ];
  const ending = await runLimited(command, { limitMs, cwd: ROOT, variables: { ...plan.variables, NO_COLOR: '1' } });
  writeFileSync(join(plan.folder, `${stem}.log`), ending.stdout + ending.stderr);

  const problem = ending.status === SANITIZER_STATUS ? 'compute-sanitizer found errors.' : ending.problem;
  const seeLog = `See ${stem}.log.`;
  if (!existsSync(reportFile)) return { verdict: 'failed', detail: `${problem ?? 'No test ran.'} ${seeLog}` };
  const report: VitestReport = JSON.parse(readFileSync(reportFile, 'utf8'));
  const { numPassedTests: passed, numFailedTests: failed, numPendingTests: skipped } = report;
  const counts = `Tests: ${passed} passed, ${failed} failed, ${skipped} skipped or for another device.`;
  if (!problem && passed > 0) return { verdict: 'passed', detail: counts };
  return { verdict: 'failed', detail: `${problem ?? 'No test ran.'} ${counts} ${seeLog}`, rows: failuresOf(report) };
}

function failuresOf({ testResults }: VitestReport): NamedFinding[] {
  const failure = (name: string, message = ''): NamedFinding => ({
    name,
    verdict: 'failed',
    detail: message.split('\n')[0],
  });
  return testResults.flatMap(({ name, message, assertionResults }) => {
    const file = relative(ROOT, name);
    const tests = assertionResults
      .filter(({ status }) => status === 'failed')
      .map(({ fullName, failureMessages }) => failure(`${file}: ${fullName}`, failureMessages[0]));
    return message ? [failure(file, message), ...tests] : tests;
  });
}

export const testOnCuda: Step['run'] = (plan, leftMs) =>
  runSuites({ stem: 'cuda', paths: ON_A_DEVICE, names: NAMES_NO_OTHER }, plan, leftMs());

export const testOnOpenCl: Step['run'] = async (plan, leftMs) => {
  if (!plan.openCl) {
    const detail = "OpenCL lists no GPU. It needs a loader, such as ocl-icd-libopencl1, and NVIDIA's libnvidia-opencl.";
    return { verdict: 'not measured', detail };
  }
  const finding = await runSuites({ stem: 'opencl', paths: ON_A_DEVICE, names: NAMES_OPENCL }, plan, leftMs());
  return { ...finding, detail: `On ${plan.openCl}. ${finding.detail}` };
};

export const testUnderSanitizer: Step['run'] = async (plan, leftMs) => {
  const sanitizer = findOnPath('compute-sanitizer');
  if (!sanitizer)
    return { verdict: 'not measured', detail: "compute-sanitizer, from NVIDIA's CUDA toolkit, is not on PATH." };
  const wrapper = [sanitizer, ...SANITIZER_OPTIONS];
  return runSuites({ stem: 'sanitizer', paths: OF_THE_ENGINE, names: NAMES_NO_OTHER, wrapper }, plan, leftMs());
};
