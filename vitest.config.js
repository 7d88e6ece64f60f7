import { availableParallelism } from 'node:os';
import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';
import { NOT_ON_CLUSTER } from './test/grains/on-cluster.ts';

/**
 * These files run one after another in the same processes, where the compiler is already warm and remembers what it has
 * built. They must leave nothing behind. Every other file gets a process of its own.
 */
const SHARING = ['test/{actors,base,compiler,engine,examples,kernels,schema,silo}/**/*.test.ts'];

/** The first mocks a module. The others provoke many compile errors, which cost more the more code is loaded. */
const EXCEPT = [
  'test/actors/deadlines.test.ts',
  'test/compiler/{errors,text}.test.ts',
  'test/compiler/{source,emit/wasm}/*.test.ts',
];

/** One suite for the direct, remote and sharded ports. */
const CONFORMANCE = 'test/actors/conformance/*.test.ts';

/** These run again on a remote device. */
const REMOTE = [
  CONFORMANCE,
  'test/device/{arrays,copies,error-codes,files,group-kernels,kernels,run-options}.test.ts',
  'test/kernels/{catalog,matrices,vectors}.test.ts',
  'test/actors/{bad-input,calls,columns,events,histories,replace,sends,tables,text,turns}.test.ts',
  'test/extras/{arrow,batch-grain,persistent,pipeline,resident-grain}.test.ts',
];
const SERVICE = 'test/service/*.test.ts';

/** These run again on a cluster. */
const CLUSTERED = [
  CONFORMANCE,
  'test/grains/*.test.ts',
  'test/actors/{bad-input,calls,columns,events,histories,sends,tables,text,turns}.test.ts',
  'test/extras/{batch-grain,resident-grain}.test.ts',
  ...(process.env.GPU_ACTORS_TEST_FULL === '1' ? ['test/examples/graph.test.ts'] : []),
];
const CLUSTER = 'test/cluster/*.test.ts';
const HAS_NATS = Boolean(process.env.GPU_ACTORS_NATS_SERVER);

/** These run on OpenCL drivers other than PoCL. scripts/test.ts gives the variables of each one that is installed. */
const EXECUTED = 'test/device/opencl/executors/*.test.ts';
const EXECUTORS = JSON.parse(process.env.GPU_ACTORS_TEST_EXECUTORS ?? '{}');

const pathOf = (file) => fileURLToPath(new URL(file, import.meta.url));

const project = (options) => ({
  resolve: {
    alias: [
      { find: /^gpu-actors\/(grains|pipeline|arrow)$/, replacement: `${pathOf('src')}/extras/$1/index.ts` },
      { find: /^gpu-actors\/service$/, replacement: pathOf('src/service.ts') },
      { find: /^gpu-actors(\/\w+)?$/, replacement: `${pathOf('src')}$1/index.ts` },
    ],
  },
  test: {
    setupFiles: ['test/support/setup.ts'],
    // The compiler and the interpreter make much short-lived garbage.
    execArgv: ['--max-semi-space-size=64'],
    experimental: { fsModuleCache: true, fsModuleCachePath: '.cache/modules' },
    // Generous, since the limit only catches hangs: speed is the benchmark's business.
    testTimeout: 120_000,
    hookTimeout: 120_000,
    ...options,
  },
});

const executorProject = (name, env) =>
  project({
    name,
    include: EXECUTORS[name] ? [`test/device/opencl/executors/{engine,${name}}.test.ts`] : [],
    env: { ...EXECUTORS[name], ...env, GPU_ACTORS_TEST_EXECUTOR: name },
  });

export default defineConfig({
  test: {
    // One more than the cores, since many tests wait for leases, elections and other processes.
    maxWorkers: availableParallelism() + 1,
    projects: [
      project({ name: 'shared', include: SHARING, exclude: EXCEPT, isolate: false }),
      project({ name: 'alone', include: ['test/**/*.test.ts'], exclude: [...SHARING, SERVICE, CLUSTER, EXECUTED] }),
      project({ name: 'apart', include: EXCEPT }),
      project({
        name: 'remote',
        include: [...REMOTE, SERVICE],
        isolate: false,
        globalSetup: 'test/service/global-setup.ts',
        setupFiles: ['test/service/use-service.ts', 'test/support/setup.ts'],
      }),
      project({
        name: 'cluster',
        include: HAS_NATS ? [...CLUSTERED, CLUSTER] : [],
        exclude: Object.keys(NOT_ON_CLUSTER).map((file) => `test/grains/${file}`),
        isolate: false,
        globalSetup: HAS_NATS ? 'test/cluster/global-setup.ts' : [],
        setupFiles: ['test/cluster/use-cluster.ts', 'test/support/setup.ts'],
      }),
      executorProject('intel'),
      executorProject('oclgrind', {
        // Optimised code runs in a third of the time, and the engine's has no instruction that Oclgrind lacks.
        OCLGRIND_BUILD_OPTIONS: '',
      }),
    ],
  },
});
