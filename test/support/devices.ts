import { test } from 'vitest';
import { HAS_OPENCL } from './opencl.js';

/** The URL of a GPU service, in the run that holds the remote device to the tests of the local ones. */
export const SERVICE = process.env.GPU_ACTORS_TEST_SERVICE;

/** The devices of the suites that hold all back ends to the same answers. */
export const ALL_DEVICES = SERVICE ? [SERVICE] : ['cpu', 'cuda', ...(HAS_OPENCL ? ['opencl'] : [])];

/** The devices of every other behavioural test. OpenCL takes long to build a program, so it has to be asked for. */
export const DEVICES = SERVICE || process.env.GPU_ACTORS_TEST_OPENCL ? ALL_DEVICES : ['cpu', 'cuda'];

/** Of cases that each build large programs, OpenCL runs only the one at `index` unless it is asked for. */
export const affordable = <T>(device: string, index: number, cases: T[]): T[] =>
  DEVICES.includes(device) ? cases : [cases[index]];

/** Whether `cuda` is NVIDIA's driver. Otherwise it is a simulated one, which interprets the PTX. */
export const ON_REAL_GPU = process.env.GPU_ACTORS_TEST_GPU === '1';

/** For a test that looks inside its device, or needs what only a local one has. */
export const localTest = SERVICE ? () => {} : test;
