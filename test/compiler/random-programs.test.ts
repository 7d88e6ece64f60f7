import { openDevice } from 'gpu-actors';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { ALL_DEVICES } from '../support/devices.js';
import { sized } from '../support/sizes.js';
import { differences } from './differential/on-device.js';
import { randomProgram } from './differential/programs.js';

const PER_KERNEL = 10;
/** The simulated driver is far slower than the CPU backend. GPU_ACTORS_TEST_PROGRAMS sets the count for both. */
const PROGRAMS = sized({ cpu: 200, cuda: 30, opencl: 10 }, { cpu: 400, cuda: 60, opencl: 20 });

describe.each(ALL_DEVICES)('on %s, random programs do what they do in Node', (name) => {
  let device;
  beforeAll(async () => void (device = await openDevice(name)));
  afterAll(() => device.close());

  const count = Number(process.env.GPU_ACTORS_TEST_PROGRAMS ?? PROGRAMS[name]);
  const firstSeeds = Array.from({ length: Math.ceil(count / PER_KERNEL) }, (_, i) => i * PER_KERNEL);
  it.each(firstSeeds)('from seed %i', async (first) => {
    const programs = Array.from({ length: PER_KERNEL }, (_, i) => randomProgram(first + i));
    expect(await differences(device, programs)).toEqual([]);
  });
});
