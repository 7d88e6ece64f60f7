import { array, f64, i8, i64, kernel, u32 } from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { DEVICES } from '../support/devices.js';
import { deviceFor, rejection } from './language/harness.js';

const TABLE = [1, 2, 3];
const MISSING = new RangeError('made on the host');

/** Each is given `x`, which is 3. The message has the code that failed, and then the problem. */
const FAILURES = [
  ['INDEX_OUT_OF_RANGE', /`xs\[x\]`: the index is not a whole number below the array's length\./, (x, { xs }) => xs[x]],
  ['INDEX_OUT_OF_RANGE', /`xs\[-x\] = 1`/, (x, { xs }) => (xs[-x] = 1)],
  ['INDEX_OUT_OF_RANGE', /`xs\[x \/ 2\]`/, (x, { xs }) => xs[x / 2]],
  ['INDEX_OUT_OF_RANGE', /`xs\[3e9\]`/, (_, { xs }) => xs[3e9]],
  ['INDEX_OUT_OF_RANGE', /`TABLE\[x\]`: .*length, 3\./, (x) => TABLE[x]],
  ['INDEX_OUT_OF_RANGE', /`\[x, x\]\[x\]`: .*length, 2\./, (x) => [x, x][x]],
  ['INDEX_OUT_OF_RANGE', /`rows\[0\]\[x - 1\]`/, (x, { rows }) => rows[0][x - 1]],
  ['INDEX_OUT_OF_RANGE', /`xs\.at\(-x - 1\)`/, (x, { xs }) => xs.at(-x - 1)],
  ['INDEX_OUT_OF_RANGE', /`xs\.set\(TABLE, x\)`/, (x, { xs }) => xs.set(TABLE, x)],
  ['INDEX_OUT_OF_RANGE', /`Atomics\.add\(big, x, 1n\)`/, (x, { big }) => Atomics.add(big, x, 1n)],
  [
    'VALUE_OUT_OF_RANGE',
    /does not fit i8, which holds whole numbers from -128 to 127/,
    (x, { rows }) => (rows[0][0] = x * 50),
  ],
  ['VALUE_OUT_OF_RANGE', /`rows\[0\]\[0\] = x \/ 2`/, (x, { rows }) => (rows[0][0] = x / 2)],
  ['VALUE_OUT_OF_RANGE', /does not fit u8/, (x) => new Uint8Array([-x])],
  ['VALUE_OUT_OF_RANGE', /does not fit i64/, (x, { big }) => (big[0] = BigInt(x) << 62n)],
  ['VALUE_OUT_OF_RANGE', /a bigint is past 64 bits/, (x, { big }) => (big[0] = (BigInt(x) << 63n) / 4n)],
  ['VALUE_OUT_OF_RANGE', /a bigint is divided by zero/, (x) => 1n / BigInt(x - 3)],
  ['VALUE_OUT_OF_RANGE', /a bigint has a negative exponent/, (x) => 2n ** BigInt(-x)],
  ['VALUE_OUT_OF_RANGE', /BigInt\(\) needs a whole number/, (x) => BigInt(x / 2)],
  ['UNDEFINED_VALUE', /a value is undefined or null/, (x) => (x > 5 ? { v: 1 } : null).v],
  ['UNDEFINED_VALUE', /a value is undefined or null/, (x) => TABLE.find((y) => y > x) + 1],
  ['UNDEFINED_VALUE', /the object has no field \.v/, (x) => ((x > 5 ? { v: 1 } : {}).v = 2)],
  [
    'HANDLER_THREW',
    /^Probe threw: odd \(/,
    (x) => {
      throw new Error(x % 2 ? 'odd' : 'even');
    },
  ],
  [
    'HANDLER_THREW',
    /^Probe threw: at most 3 \(/,
    () => {
      throw `at most ${TABLE.length}`;
    },
  ],
  [
    'HANDLER_THREW',
    /^Probe threw: made on the host \(/,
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

describe.each(DEVICES)('on %s', (name) => {
  const device = deviceFor(name);

  test.each(FAILURES.map(([code, message], which) => [code, message, which]))(
    '%s: %s',
    async (code, message, which) => {
      const args = { which, x: 3, xs: new Float64Array(3), big: new BigInt64Array(3), rows: new Int8Array(4) };
      const error = await rejection((await device()).run(probe, 1, args));
      expect(error).toMatchObject({ name: 'GpuActorsError', code, message: expect.stringMatching(message) });
      expect(error.message).toMatch(/^Probe (failed at|threw).* \(index 0\)$/);
    },
  );

  test('the error is that of the lowest index, whatever fails after it', async () => {
    const xs = new Float64Array(900).fill(-1, 301);
    const error = await rejection((await device()).run(guard, 1500, { xs }));
    expect(error).toMatchObject({
      code: 'HANDLER_THREW',
      reason: 'negative',
      message: 'The kernel threw: negative (index 301)',
    });
    const beyond = await rejection((await device()).run(guard, 1500, { xs: xs.fill(0) }));
    expect(beyond).toMatchObject({ code: 'INDEX_OUT_OF_RANGE', message: expect.stringContaining('(index 900)') });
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
