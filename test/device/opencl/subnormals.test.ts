import { array, f32, f64, kernel } from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { LEAST_GPU } from '../../support/opencl-pose.js';
import { HAS_OPENCL, ON_OPENCL_GPU } from '../../support/opencl.js';
import { open, pose } from './fixtures.js';

// PoCL then really takes subnormals for zeros.
process.env.POCL_EXTRA_BUILD_FLAGS = '-cl-denorms-are-zero';

const SIZES = [0, 2 ** -149, 3 * 2 ** -149, 2 ** -127, 2 ** -126 - 2 ** -149, 2 ** -126, 1e-20, 0.5, 1 / 3, 3, 3e38];
const EDGES = [...SIZES.flatMap((x) => [x, -x]), Infinity, -Infinity, NaN];
const [as, bs] = [EDGES.flatMap((a) => EDGES.map(() => a)), EDGES.flatMap(() => EDGES)].map((x) =>
  Float32Array.from(x),
);
const PARAMS = { as: array(f32), bs: array(f32), out: array(f32) };

async function expectAsInNode(body, width) {
  const [expected, args] = [0, 1].map(() => ({ as, bs, out: new Float32Array(as.length * width) }));
  for (let i = 0; i < as.length; i++) body(i, expected);
  await (await open()).run(kernel(PARAMS, body), as.length, args);
  expect([...args.out]).toEqual([...expected.out]);
}

function choosing(i, { as, bs, out }) {
  const [a, b] = [as[i], bs[i]];
  out[8 * i] = Math.min(a, b);
  out[8 * i + 1] = Math.max(a, b);
  out[8 * i + 2] = Math.floor(a);
  out[8 * i + 3] = Math.ceil(a);
  out[8 * i + 4] = Math.trunc(a);
  out[8 * i + 5] = Math.abs(a);
  out[8 * i + 6] = -a;
  out[8 * i + 7] = (a < b ? 1 : 0) + (a <= b ? 2 : 0) + (a === b ? 4 : 0);
}

describe.skipIf(!HAS_OPENCL)('on opencl that flushes f32 subnormals and divides roughly', () => {
  test.skipIf(ON_OPENCL_GPU)('the device does flush them', async () => {
    const out = new Float32Array(1);
    const add = kernel(PARAMS, (i, { as, bs, out }) => void (out[i] = as[i] + bs[i]));
    await (await open()).run(add, 1, { as: Float32Array.of(1e-40), bs: Float32Array.of(1e-40), out });
    expect(out[0]).toBe(0);
  });

  test('arithmetic is exact', () => {
    pose(LEAST_GPU);
    return expectAsInNode((i, { as, bs, out }) => {
      out[6 * i] = as[i] + bs[i];
      out[6 * i + 1] = as[i] - bs[i];
      out[6 * i + 2] = as[i] * bs[i];
      out[6 * i + 3] = as[i] / bs[i];
      out[6 * i + 4] = Math.sqrt(as[i]);
      out[6 * i + 5] = as[i] * 0.3 + bs[i] / 2;
    }, 6);
  });

  test('comparing and rounding to integers are exact, and need no f64', () => {
    pose({ ...LEAST_GPU, without: 'cl_khr_fp64' });
    return expectAsInNode(choosing, 8);
  });

  test('conversions keep subnormals, and round ties to even', async () => {
    pose(LEAST_GPU);
    const xs = Float64Array.from([0.5, 0.51, 1.5, 2.5, 2 ** 23 - 0.5, -0.1, -1.5], (x) => x * 2 ** -149);
    const expected = xs.map(Math.fround);
    const round = kernel({ xs: array(f64) }, (i, { xs }) => void (xs[i] = Math.fround(xs[i])));
    await (await open()).run(round, xs.length, { xs });
    expect(xs).toEqual(expected);
  });
});
