import { array, f64, groupKernel, i8, i64, kernel, u32 } from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { DEVICES } from '../support/devices.js';
import { deviceFor, rejection } from './language/harness.js';

const TABLE = [1, 2, 3];
const NAMED = new Map([[1, 2]]);
const MISSING = new RangeError('made on the host');

/** Each is given `x`, which is 3. The message has the code that failed, and then the problem. */
const FAILURES = [
  ['INDEX_OUT_OF_RANGE', 'at xs[3]: the length is 3.', (x, { xs }) => xs[x]],
  ['INDEX_OUT_OF_RANGE', 'at xs[-3]: the length is 3.', (x, { xs }) => (xs[-x] = 1)],
  ['INDEX_OUT_OF_RANGE', 'at xs[1.5]: an index is a whole number, and the length is 3.', (x, { xs }) => xs[x / 2]],
  ['INDEX_OUT_OF_RANGE', 'at xs[NaN]:', (x, { xs }) => xs[Math.sqrt(-x)]++],
  ['INDEX_OUT_OF_RANGE', 'at xs[3000000000]: the length is 3.', (_, { xs }) => xs[3e9]],
  ['INDEX_OUT_OF_RANGE', 'at xs[-2147483649]:', (x, { xs }) => xs[(x << 31) - 1]],
  ['INDEX_OUT_OF_RANGE', 'at xs[4294967293]:', (x, { xs }) => xs[-x >>> 0]],
  ['INDEX_OUT_OF_RANGE', 'at xs[12884901882]:', (x, { xs }) => xs[(-x >>> 0) * (x >>> 0) + xs.length]],
  ['INDEX_OUT_OF_RANGE', 'at xs[27]:', (x, { xs }) => xs[(x >>> 0) * (x >>> 0) * (x >>> 0)]],
  ['INDEX_OUT_OF_RANGE', 'at xs[over 2⁶⁴]:', (x, { xs }) => xs[(-x >>> 0) * (-x >>> 0) * (x >>> 0)]],
  ['INDEX_OUT_OF_RANGE', 'at xs[0.30000001192092896]:', (x, { xs }) => xs[Math.fround(x / 10)]],
  ['INDEX_OUT_OF_RANGE', 'at TABLE[3]: the length is 3.', (x) => TABLE[x]],
  ['INDEX_OUT_OF_RANGE', 'at [x, x][3]: the length is 2.', (x) => [x, x][x]],
  ['INDEX_OUT_OF_RANGE', 'at rows[0][2]: the length is 2.', (x, { rows }) => rows[0][x - 1]],
  ['INDEX_OUT_OF_RANGE', '`xs.at(x)`: the index is 3, but the length is 3.', (x, { xs }) => xs.at(x)],
  ['INDEX_OUT_OF_RANGE', '`xs.at(-x - 1)`', (x, { xs }) => xs.at(-x - 1)],
  ['INDEX_OUT_OF_RANGE', '`xs.set(TABLE, x)`', (x, { xs }) => xs.set(TABLE, x)],
  ['INDEX_OUT_OF_RANGE', '`Atomics.add(big, x, 1n)`: the index is 3', (x, { big }) => Atomics.add(big, x, 1n)],
  [
    'INDEX_OUT_OF_RANGE',
    'an array of length 3 is stored where the length is 2',
    (_, { rows, xs }) => (rows[0] = [...xs]),
  ],
  ['INDEX_OUT_OF_RANGE', 'the length, 300, is not a whole number up to 256', (x) => new Float64Array(x * 100)],
  ['INDEX_OUT_OF_RANGE', 'the new length, 3, is not a whole number from 0 to 1', (x) => ([x].length = x)],
  [
    'VALUE_OUT_OF_RANGE',
    '150 does not fit i8, which holds whole numbers from -128 to 127',
    (x, { rows }) => (rows[0][0] = x * 50),
  ],
  ['VALUE_OUT_OF_RANGE', '`rows[0][0] = x / 2`: 1.5 does not', (x, { rows }) => (rows[0][0] = x / 2)],
  ['VALUE_OUT_OF_RANGE', '-3 does not fit u8', (x) => new Uint8Array([-x])],
  ['VALUE_OUT_OF_RANGE', '13835058055282163712n does not fit i64', (x, { big }) => (big[0] = BigInt(x) << 62n)],
  ['VALUE_OUT_OF_RANGE', 'past 64 bits, being -3n << 63n', (x, { big }) => (big[0] = (BigInt(-x) << 63n) / 4n)],
  ['VALUE_OUT_OF_RANGE', 'a bigint is divided by zero, in 1n / 0n', (x) => 1n / BigInt(x - 3)],
  ['VALUE_OUT_OF_RANGE', 'a bigint has a negative exponent, -3n', (x) => 2n ** BigInt(-x)],
  ['VALUE_OUT_OF_RANGE', 'BigInt() needs a whole number within 64 bits, but gets 1.5', (x) => BigInt(x / 2)],
  ['UNDEFINED_VALUE', 'a value is null', (x) => (x > 5 ? { v: 1 } : null).v],
  ['UNDEFINED_VALUE', 'a value is undefined.', (x) => TABLE.find((y) => y > x) + 1],
  ['UNDEFINED_VALUE', 'a value is undefined, since the Map has no such key.', (x) => NAMED.get(x) + 1],
  ['UNDEFINED_VALUE', 'the object has no field .v', (x) => ((x > 5 ? { v: 1 } : {}).v = 2)],
  [
    'HANDLER_THREW',
    'Probe threw: odd (',
    (x) => {
      throw new Error(x % 2 ? 'odd' : 'even');
    },
  ],
  [
    'HANDLER_THREW',
    'Probe threw: at most 3 (',
    () => {
      throw `at most ${TABLE.length}`;
    },
  ],
  [
    'HANDLER_THREW',
    'Probe threw RangeError: made on the host (',
    () => {
      throw MISSING;
    },
  ],
];

const probe = kernel(
  { which: u32, x: f64, xs: array(f64), big: array(i64), rows: array(array(i8, 2)) },
  (_, args) => void FAILURES[args.which][2](args.x, args),
  { name: 'Probe' },
);

const guard = kernel({ xs: array(f64) }, (i, { xs }) => {
  if (xs[i] < 0) throw new Error('negative');
  xs[i] = 7;
});

const strided = groupKernel(
  { step: u32, xs: array(f64) },
  (group, { step, xs }) => {
    // The same lanes fail again at the same check, with other values.
    for (let round = 1; round <= 3; round++)
      group.each((lane) => void xs[lane * step + (lane > 2 ? (round - 1) * step : 0)]);
    void xs[group.index * 30];
  },
  { groupSize: 8 },
);

describe.each(DEVICES)('on %s', (name) => {
  const device = deviceFor(name);

  test.each(FAILURES.map(([code, message], which) => [code, message, which]))(
    '%s: %s',
    async (code, message, which) => {
      const args = { which, x: 3, xs: new Float64Array(3), big: new BigInt64Array(3), rows: new Int8Array(4) };
      const error = await rejection((await device()).run(probe, 1, args));
      expect(error).toMatchObject({ name: 'GpuActorsError', code });
      expect(error.message).toContain(message);
      expect(error.message).toMatch(/^Probe (failed at|threw).* \(index 0, .*errors-at-run-time\.test\.ts:\d+:\d+\)$/);
    },
  );

  test('the error is that of the lowest index, whatever fails after it', async () => {
    const xs = new Float64Array(900).fill(-1, 301);
    const error = await rejection((await device()).run(guard, 1500, { xs }));
    expect(error).toMatchObject({
      code: 'HANDLER_THREW',
      reason: 'negative',
      message: expect.stringContaining('The kernel threw: negative (index 301, '),
    });
    const beyond = await rejection((await device()).run(guard, 1500, { xs: xs.fill(0) }));
    expect(beyond).toMatchObject({
      code: 'INDEX_OUT_OF_RANGE',
      message: expect.stringContaining('at xs[900]: the length is 900. Test the index against it first. (index 900, '),
    });
  });

  test('a group kernel names the value of its first failure, in a phase and between phases', async () => {
    const run = async (step) =>
      (await rejection((await device()).run(strided, 3, { step, xs: new Float64Array(20) }))).message;
    expect(await run(7)).toMatch(/at xs\[21\]: the length is 20\..* \(group 0, lane 3, /);
    expect(await run(0)).toMatch(/at xs\[30\]: the length is 20\..* \(group 1, \//);
  });

  test('a failed run leaves host arrays as they were, and device arrays with what the other lanes wrote', async () => {
    const xs = Float64Array.of(1, -1, 1);
    using resident = await (await device()).upload(xs);
    await rejection((await device()).run(guard, 3, { xs }));
    await rejection((await device()).run(guard, 3, { xs: resident }));
    expect([...xs]).toEqual([1, -1, 1]);
    expect([...(await resident.read())]).toEqual([7, -1, 7]);
  });
});
