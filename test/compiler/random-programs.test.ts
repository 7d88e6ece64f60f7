import { openDevice } from 'gpu-actors';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { ALL_DEVICES } from '../support/devices.js';
import { sized } from '../support/sizes.js';
import { randomArrayProgram } from './differential/array-programs.js';
import { differences } from './differential/on-device.js';
import { randomProgram } from './differential/programs.js';

const PER_KERNEL = 10;
/** The simulated driver is far slower than the CPU backend. GPU_ACTORS_TEST_PROGRAMS sets the count for both. */
const PROGRAMS = sized({ cpu: 200, cuda: 30, opencl: 10 }, { cpu: 400, cuda: 60, opencl: 20 });
const ARRAY_PROGRAMS = sized({ cpu: 20, cuda: 0, opencl: 0 }, { cpu: 300, cuda: 30, opencl: 10 });

describe.each(ALL_DEVICES)('on %s, random programs do what they do in Node', (name) => {
  let device;
  beforeAll(async () => void (device = await openDevice(name)));
  afterAll(() => device.close());

  const countOf = (counts) => Number(process.env.GPU_ACTORS_TEST_PROGRAMS ?? counts[name]);
  const firstSeeds = Array.from({ length: Math.ceil(countOf(PROGRAMS) / PER_KERNEL) }, (_, i) => i * PER_KERNEL);
  it.each(firstSeeds)('from seed %i', async (first) => {
    const programs = Array.from({ length: PER_KERNEL }, (_, i) => randomProgram(first + i));
    expect(await differences(device, programs)).toEqual([]);
  });

  // Each takes much of a lane's local memory, and so has a kernel to itself.
  it.each([...Array(countOf(ARRAY_PROGRAMS)).keys()])('on arrays, with seed %i', async (seed) => {
    expect(await differences(device, [randomArrayProgram(seed)])).toEqual([]);
  });
});
