// Which test files run in which project. docs/testing.md describes the projects.
import { readdirSync, readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';
import { NOT_ON_CLUSTER } from './test/grains/on-cluster.ts';
import { LeftOutReporter } from './test/support/left-out-reporter.ts';
import { nativeModules } from './test/support/native-modules.ts';
import { Sequencer } from './test/support/sequencer.ts';
import { IS_FULL, ONLY_IN_FULL } from './test/support/sizes.ts';

const { env } = process;
const pathOf = (file) => fileURLToPath(new URL(file, import.meta.url));

export const TEST_FILES = readdirSync(pathOf('test'), { recursive: true })
  .filter((path) => path.endsWith('.test.ts'))
  .map((path) => `test/${path.replaceAll('\\', '/')}`);

/** A mock needs a process that has not loaded its module yet, and a fake clock can strand the timers of a shared context. */
export const MOCKING = TEST_FILES.filter((file) =>
  /(vi\.mock|vi\.useFakeTimers|spyOnBuiltin)\(/.test(readFileSync(pathOf(file), 'utf8')),
);

/**
 * Each of these gets a process of its own. All other files run one after another in the same processes, where the
 * compiler is already warm and remembers what it has built, so they must leave nothing behind.
 */
const ALONE = [
  ...MOCKING,
  // It patches the real clock, so no other file's timers may be running.
  'test/cluster/simulation/trial.test.ts',
  // A compile error starts the debugger, which costs more the more code is loaded.
  'test/compiler/{errors,text}.test.ts',
  'test/compiler/source/*.test.ts',
  'test/silo/mistakes.test.ts',
  // The `js` device leaves the debugger on, which slows all the WebAssembly of a process.
  'test/engine/js/*.test.ts',
  // These stall, break, watch or configure a driver's library, which the whole process shares.
  'test/device/{cuda/bindings,opencl/{backend,builds,host-memory,queues,subnormals}}.test.ts',
  // It grows its helper's device by gigabytes, which that never gives back.
  'test/compiler/emit/wasm/instructions.test.ts',
  // These set globals, or do their work in other processes.
  'test/{bench/prove,cli,dashboard,docs,service/fuzz,telemetry}/*.test.ts',
  'test/{bench/counts/compiled,bench/runner,package/package,scripts/limited,sharding/time}.test.ts',
];

/** One suite for the direct, remote and sharded ports. */
const CONFORMANCE = 'test/actors/conformance/*.test.ts';

const SERVICE = 'test/service/*.test.ts';
/** These run again on a remote device. */
const AGAIN_REMOTELY = [
  CONFORMANCE,
  'test/device/{arrays,console,copies,error-codes,files,group-kernels,kernels,run-options}.test.ts',
  'test/kernels/{catalog,matrices,vectors}.test.ts',
  'test/compiler/throws.test.ts',
  'test/actors/replace.test.ts',
  'test/extras/{arrow,batch-grain,persistent,pipeline,resident-grain}.test.ts',
];

const CLUSTER = 'test/cluster/*.test.ts';
/** These run again on a cluster, but for those that `clusterProject` leaves out. */
const AGAIN_ON_CLUSTER = [
  CONFORMANCE,
  'test/grains/*.test.ts',
  'test/extras/{batch-grain,resident-grain}.test.ts',
  'test/examples/graph.test.ts',
];

/** These run on OpenCL drivers other than PoCL. scripts/test.ts gives the variables of each one that is installed. */
const EXECUTED = 'test/device/opencl/executors/*.test.ts';
const EXECUTORS = JSON.parse(env.GPU_ACTORS_TEST_EXECUTORS ?? '{}');

/** `npm run test:quick` runs the core's files on the CPU, but for those that need a tool or take long. */
const CORE = ['base', 'schema', 'compiler', 'engine', 'storage', 'log', 'actors', 'grains'];
const NOT_QUICK = [
  'test/compiler/{emit,source}/**',
  'test/compiler/{collections,language-toolchains,limits,operators,random-programs,text}.test.ts',
  'test/engine/{cold-blocks,gpu-rows,long-turns,pending-frees,ring}.test.ts',
  'test/engine/js/**',
  'test/storage/lmdb.test.ts',
  'test/actors/**/*{chaos,cold-actors,disk,histories,listed-timers,queries}.test.ts',
  'test/grains/heap.test.ts',
];

/** The files that a project would run but does not, which the end of the run reports. */
const leftOut = [];
function leaveOut(project, files, reason, isSkip = false) {
  leftOut.push({ project, files, reason, isSkip });
  return files;
}

/** The files, or none if the project lacks its tool. */
const ifFound = (tool, isFound, project, files) =>
  isFound ? files : (leaveOut(project, files, `There is no ${tool}. "npm test" fetches it.`, true), []);

const SHARING_KERNELS = ['test/support/setup.ts', 'test/support/use-shared-kernels.ts'];

/** For the tests' processes and those that they start. */
const NODE_OPTIONS = [
  env.NODE_OPTIONS ?? '',
  // The compiler and the interpreter make much short-lived garbage.
  '--max-semi-space-size=64',
  `--require ${JSON.stringify(pathOf('test/support/v8-flags.cjs'))}`,
].join(' ');

/** On a real GPU the modules are not native, since their build has the simulated driver in it. */
export const project = (options, plugins = env.GPU_ACTORS_TEST_GPU === '1' ? [] : [nativeModules()]) => ({
  plugins,
  resolve: {
    alias: [
      { find: /^gpu-actors\/(grains|pipeline|arrow)$/, replacement: `${pathOf('src')}/extras/$1/index.ts` },
      { find: /^gpu-actors\/service$/, replacement: pathOf('src/service.ts') },
      { find: /^gpu-actors(\/\w+)?$/, replacement: `${pathOf('src')}$1/index.ts` },
    ],
  },
  test: {
    setupFiles: ['test/support/setup.ts'],
    isolate: false,
    // The cores are busy already, so helping the collector only adds work, and what a process has compiled is needed again.
    execArgv: ['--single-threaded-gc', '--initial-old-space-size=512', '--no-flush-bytecode'],
    experimental: { fsModuleCache: true, fsModuleCachePath: '.cache/modules' },
    // Generous, since the limit only catches hangs: speed is the benchmark's business.
    testTimeout: 120_000,
    hookTimeout: 120_000,
    ...options,
    env: { NODE_OPTIONS, ...options.env },
  },
});

function clusterProject() {
  const hasNats = Boolean(env.GPU_ACTORS_NATS_SERVER);
  const exclude = Object.entries(NOT_ON_CLUSTER).flatMap(([file, reason]) =>
    leaveOut('cluster', [`test/grains/${file}`], reason),
  );
  if (!IS_FULL) exclude.push(...leaveOut('cluster', ['test/examples/graph.test.ts'], ONLY_IN_FULL));
  return project({
    name: 'cluster',
    include: ifFound('nats-server', hasNats, 'cluster', [...AGAIN_ON_CLUSTER, CLUSTER]),
    exclude,
    globalSetup: hasNats ? 'test/cluster/global-setup.ts' : [],
    setupFiles: ['test/cluster/use-cluster.ts', 'test/support/setup.ts'],
  });
}

function jsProject() {
  const costly = [CONFORMANCE.replace('*', '{events,failures,histories,sends}')];
  const exclude = IS_FULL ? [] : leaveOut('js', costly, ONLY_IN_FULL);
  return project({
    name: 'js',
    include: [CONFORMANCE],
    exclude,
    setupFiles: SHARING_KERNELS,
    env: { GPU_ACTORS_TEST_DEVICE: 'js' },
  });
}

const executorProject = (name, variables) =>
  project({
    name,
    include: ifFound(`OpenCL driver "${name}"`, EXECUTORS[name], name, [EXECUTED.replace('*', `{engine,${name}}`)]),
    isolate: true,
    setupFiles: SHARING_KERNELS,
    env: { ...EXECUTORS[name], ...variables, GPU_ACTORS_TEST_EXECUTOR: name },
  });

const localProjects = (exclude) => [
  project({
    name: 'shared',
    include: ['test/**/*.test.ts'],
    exclude: [...ALONE, ...exclude],
    setupFiles: [...SHARING_KERNELS, 'test/support/keep-opencl.ts'],
  }),
  project({ name: 'alone', include: ALONE, exclude, isolate: true }),
];

const allProjects = () => [
  ...localProjects([SERVICE, CLUSTER, EXECUTED]),
  project({
    name: 'remote',
    include: [...AGAIN_REMOTELY, SERVICE],
    globalSetup: 'test/service/global-setup.ts',
    setupFiles: ['test/service/use-service.ts', 'test/support/setup.ts'],
  }),
  clusterProject(),
  jsProject(),
  executorProject('intel'),
  executorProject('oclgrind', {
    // Optimised code runs in a third of the time, and the engine's has no instruction that Oclgrind lacks.
    OCLGRIND_BUILD_OPTIONS: '',
  }),
];

function quickProjects() {
  const otherFolders = `test/!(${CORE.join('|')})/**`;
  return localProjects(
    leaveOut('shared', [otherFolders, ...NOT_QUICK], 'It is not quick. "npm test" runs it, and every device.'),
  );
}

export default defineConfig({
  test: {
    // One more than the cores, since many tests wait for leases, elections and other processes.
    maxWorkers: availableParallelism() + 1,
    sequence: { sequencer: Sequencer },
    // On a real GPU, the tests of the simulated driver are skipped.
    reporters: ['default', new LeftOutReporter(leftOut, env.CI === 'true' && env.GPU_ACTORS_TEST_GPU !== '1')],
    projects: env.GPU_ACTORS_TEST_QUICK === '1' ? quickProjects() : allProjects(),
  },
});
