import { test } from 'vitest';
import { HAS_OPENCL, ON_OPENCL_GPU } from './opencl.js';
import { IS_FULL } from './sizes.js';

/** The URL of a GPU service, in the run that holds the remote device to the tests of the local ones. */
export const SERVICE = process.env.GPU_ACTORS_TEST_SERVICE;

/** The name that stands for a cluster, in the run that holds one to the tests of a lone silo. */
export const CLUSTER = process.env.GPU_ACTORS_TEST_CLUSTER;

const ELSEWHERE = SERVICE ?? CLUSTER;

/** The devices of the suites that hold all back ends to the same answers. */
export const ALL_DEVICES = ELSEWHERE ? [ELSEWHERE] : ['cpu', 'cuda', ...(HAS_OPENCL ? ['opencl'] : [])];

/** The devices of every other behavioural test. OpenCL takes long to build a program, so it has to be asked for. */
export const DEVICES = ELSEWHERE || process.env.GPU_ACTORS_TEST_OPENCL ? ALL_DEVICES : ['cpu', 'cuda'];

/** For a suite that builds many of the engine's kernels. In an ordinary run, `test/device/opencl/executors` covers those on OpenCL. */
export const ENGINE_DEVICES = IS_FULL || ON_OPENCL_GPU || process.env.GPU_ACTORS_TEST_GPU ? ALL_DEVICES : DEVICES;

/** Of cases that each build large programs, OpenCL runs only the one at `index` unless it is asked for. */
export const affordable = <T>(device: string, index: number, cases: T[]): T[] =>
  DEVICES.includes(device) ? cases : [cases[index]];

/** Whether `cuda` is NVIDIA's driver. Otherwise it is a simulated one, which interprets the PTX. */
export const ON_REAL_GPU = process.env.GPU_ACTORS_TEST_GPU === '1';

/** For a test that looks inside its device, or needs what only a local one has. */
export const localTest = ELSEWHERE ? () => {} : test;

/** How many shards the next cluster has. */
export const clusterSize = { shards: 3 };

/** For a test of what holds within one shard, such as the order of all sent messages. */
export const oneShardTest = (name: string, body: () => Promise<void>) =>
  test(name, () => ((clusterSize.shards = 1), body().finally(() => (clusterSize.shards = 3))));

/** For a test of when exactly something arrives, which in a cluster is some time after its commit. */
export const unclusteredTest = CLUSTER ? () => {} : test;
