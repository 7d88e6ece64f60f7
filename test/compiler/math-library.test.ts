import { array, f64, kernel, openDevice, u32 } from 'gpu-actors';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import * as MATH_LIBRARY from '../../src/compiler/math/library.js';
import { samplesFor, seededRandom, SPECIAL_VALUES } from './math/samples.js';
import { ALL_DEVICES } from '../support/devices.js';
import { edgeRows, literal, NUMBER_TYPES } from './differential/edges.js';
import { testEach } from './slow-cases.js';

const SAMPLES = 400;
const FUNCTIONS = Object.keys(MATH_LIBRARY).filter((fn) => fn in Math);
const { pow } = MATH_LIBRARY;
const bitsOf = (values) => new BigUint64Array(Float64Array.from(values, (x) => (Number.isNaN(x) ? NaN : x)).buffer);

describe.each(ALL_DEVICES)('on %s', (name) => {
  let device;
  beforeAll(async () => void (device = await openDevice(name)));
  afterAll(() => device.close());

  /** Each formula is an expression in `a` to `e`, and the function that gives its value. */
  async function expectSameBits(formulas: [string, (...args: number[]) => number][], rows: number[][]) {
    const body = new Function(`return (i, { width, xs, out }) => {
      const [a, b, c, d, e] = [${[0, 1, 2, 3, 4].map((k) => `xs[i * width + ${k} % width]`)}];
      ${formulas.map(([source], k) => `out[i * ${formulas.length} + ${k}] = ${source};`).join('\n')}
    }`)();
    const args = { width: rows[0].length, xs: Float64Array.from(rows.flat()) };
    const out = new Float64Array(rows.length * formulas.length);
    await device.run(kernel({ width: u32, xs: array(f64), out: array(f64) }, body), rows.length, { ...args, out });

    const cases = rows.flatMap((row) => formulas.map(([source, fn]) => ({ source, row, expected: fn(...row) })));
    const [got, expected] = [new BigUint64Array(out.buffer), bitsOf(cases.map((each) => each.expected))];
    const wrong = cases.map((each, k) => ({ ...each, got: out[k] })).filter((_, k) => got[k] !== expected[k]);
    expect(wrong.slice(0, 3)).toEqual([]);
  }

  // OpenCL builds slowly, and the others are made of the same operations as these and the cases below.
  const isSlow = (fn) => name === 'opencl' && !['tan', 'atan2', 'expm1', 'asinh', 'cbrt'].includes(fn);

  testEach(FUNCTIONS, isSlow)('Math.%s gives the bits that the library gives in Node', (fn) =>
    expectSameBits(
      [[`Math.${fn}(${['a', 'b'].slice(0, MATH_LIBRARY[fn].length)})`, MATH_LIBRARY[fn]]],
      samplesFor(fn, SAMPLES),
    ),
  );

  it('% is exact', () => expectSameBits([['a % b', (a, b) => a % b]], samplesFor('remainder', SAMPLES)));

  it('** is the library’s pow', () =>
    expectSameBits(
      [
        ['a ** b', pow],
        ['((x) => (x **= b))(a)', pow],
        ['(a | 0) ** (b & 63)', (a, b) => pow(a | 0, b & 63)],
      ],
      samplesFor('pow', SAMPLES),
    ));

  it('a constant operand changes no bit', () =>
    expectSameBits(
      [0, -1, 0.5, 2, 3, 10, NaN].flatMap((k) => [
        [`a ** ${literal(k)}`, (a) => pow(a, k)],
        [`${literal(k)} ** a`, (a) => pow(k, a)],
        [`Math.exp(${k}) + ${literal(k)} ** 0.3`, () => MATH_LIBRARY.exp(k) + pow(k, 0.3)],
      ]),
      NUMBER_TYPES.flatMap((type) => edgeRows([type]).map(([x]) => [Number(x)])),
    ));

  it.each(['hypot', 'min', 'max'])('Math.%s takes 0 to 5 arguments', (fn) => {
    const random = seededRandom(5);
    const draw = () =>
      random() < 0.3 ? SPECIAL_VALUES[Math.floor(random() ** 3 * SPECIAL_VALUES.length)] : random() * 20 - 10;
    return expectSameBits(
      [0, 1, 2, 3, 4, 5].map((count) => [
        `Math.${fn}(${[...'abcde'].slice(0, count)})`,
        (...args) => Math[fn](...args.slice(0, count)),
      ]),
      Array.from({ length: SAMPLES }, () => Array.from({ length: 5 }, draw)),
    );
  });
});
