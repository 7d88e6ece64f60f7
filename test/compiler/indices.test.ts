import { array, kernel, openDevice, u32, u64 } from 'gpu-actors';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { walkInstructions } from '../../src/compiler/ir/machine.js';
import { definitionOf } from '../../src/device/kernel.js';
import { DEVICES } from '../support/devices.js';

const PARAMS = { z: u32, height: u32, y: u32, width: u32, x: u32, out: array(u32) };
const indexOf = ({ z, height, y, width, x }) => (z * height + y) * width + x;
const mark = kernel(PARAMS, (_, args) => (args.out[indexOf(args)] = 1));

test('an index that could pass 2⁵³ is computed in integers', () => {
  const types = new Set();
  walkInstructions(definitionOf(mark).routine().machine.body, ({ out }) => types.add(out?.type));
  expect(types).toContain('i64');
  expect(types).not.toContain('f64');
});

describe.each(DEVICES)('such an index on %s', (name) => {
  let device;
  beforeAll(async () => (device = await openDevice(name)));
  afterAll(() => device.close());

  const MAX = 2 ** 32 - 1;
  test.each([
    [1, 2, 1, 2, 1],
    [1, 2, 1, 2, 2],
    [MAX, MAX, MAX, 0, 3],
    [2 ** 16, 2 ** 16, 0, 1, 3],
    [2 ** 31, 2 ** 31, 0, 4, 3],
    [MAX, MAX, MAX, MAX, MAX],
    [0, 0, MAX, 1, 2],
  ])('never wraps into range: %i %i %i %i %i', async (z, height, y, width, x) => {
    const args = { z, height, y, width, x, out: new Uint32Array(8) };
    const found = await device.run(mark, 1, args).then(
      () => args.out.indexOf(1),
      ({ code }) => code,
    );
    expect(found).toBe(indexOf(args) < 8 ? indexOf(args) : 'INDEX_OUT_OF_RANGE');
  });
});

test('a loop that counts past 64 bits says so', () => {
  const counting = kernel({ xs: array(u64) }, (_, { xs }) => {
    for (let i = 2n ** 70n; i > xs[1]; i--) xs[0]++;
  });
  expect(definitionOf(counting).routine).toThrow(/keeps changing while it is past 64 bits/);
});
