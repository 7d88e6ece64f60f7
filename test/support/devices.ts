// The devices that a run's suites use.
import { test } from 'vitest';
import { leaveOut, nameOfCase } from './left-out.js';
import { HAS_OPENCL, ON_OPENCL_GPU } from './opencl.js';
import { IS_FULL, ONLY_IN_FULL } from './sizes.js';

/** The URL of a GPU service, in the run that holds the remote device to the tests of the local ones. */
export const SERVICE = process.env.GPU_ACTORS_TEST_SERVICE;

/** The name that stands for a cluster, in the run that holds one to the tests of a lone silo. */
export const CLUSTER = process.env.GPU_ACTORS_TEST_CLUSTER;

/** Whether `cuda` is NVIDIA's driver. Otherwise it is a simulated one, which interprets the PTX. */
export const ON_REAL_GPU = process.env.GPU_ACTORS_TEST_GPU === '1';

const ELSEWHERE = SERVICE ?? CLUSTER;
const ONLY_DEVICE =
  ELSEWHERE ?? process.env.GPU_ACTORS_TEST_DEVICE ?? (process.env.GPU_ACTORS_TEST_QUICK === '1' ? 'cpu' : undefined);

/** The devices of the suites that hold all back ends to the same answers. */
export const ALL_DEVICES = ONLY_DEVICE ? [ONLY_DEVICE] : ['cpu', 'cuda', ...(HAS_OPENCL ? ['opencl'] : [])];

/** The devices of every other behavioural test. OpenCL takes long to build a program, so it has to be asked for. */
export const DEVICES = ONLY_DEVICE || process.env.GPU_ACTORS_TEST_OPENCL ? ALL_DEVICES : ['cpu', 'cuda'];

/**
 * For a suite that builds many of the engine's kernels. In an ordinary run, `test/device/opencl/executors` covers those
 * on OpenCL. Files share this module, so it is a file's use of the list that reports what the file leaves out.
 */
export const ENGINE_DEVICES =
  IS_FULL || ON_OPENCL_GPU || ON_REAL_GPU || DEVICES.length === ALL_DEVICES.length
    ? ALL_DEVICES
    : new Proxy(DEVICES, {
        get(devices, property) {
          leaveOut('on opencl', ONLY_IN_FULL);
          return devices[property];
        },
      });

/** Of cases that each build large programs, OpenCL runs only the one at `index` unless it is asked for. */
export function affordable<T>(device: string, index: number, cases: T[]): T[] {
  if (DEVICES.includes(device)) return cases;
  for (const each of cases.toSpliced(index, 1))
    leaveOut(nameOfCase(each), 'OpenCL builds it too slowly for every run. GPU_ACTORS_TEST_OPENCL=1 runs it.');
  return [cases[index]];
}

const leftOutBecause = (reason: string) => (name: string) => leaveOut(name, reason);

/** For a test that looks inside its device, or needs what only a local one has. */
export const localTest = ELSEWHERE ? leftOutBecause('It needs a local device, and runs on those.') : test;

/** For a test of what only compiling a handler can give. */
export const compiledTest =
  ONLY_DEVICE === 'js' ? leftOutBecause('It needs compiled handlers, and runs on every other device.') : test;

/** How many shards the next cluster has. */
export const clusterSize = { shards: 3 };

/** For a test of what holds within one shard, such as the order of all sent messages. */
export const oneShardTest = (name: string, body: () => Promise<void>) =>
  test(name, () => ((clusterSize.shards = 1), body().finally(() => (clusterSize.shards = 3))));

/** For a test of when exactly something arrives, which in a cluster is some time after its commit. */
export const unclusteredTest = CLUSTER
  ? leftOutBecause('It checks when something arrives, which in a cluster is later. It runs on lone silos.')
  : test;

/** For a test of whether a feed's item comes before a reply. A GPU service sends them as frames of their own. */
export const nonServiceTest = SERVICE
  ? leftOutBecause('It races a feed against a reply, which a GPU service sends in either order. It runs elsewhere.')
  : test;
