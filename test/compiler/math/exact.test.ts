import { readFile } from 'node:fs/promises';
import { describe, expect, test } from 'vitest';
import { coefficientsSource } from '../../../scripts/math-coefficients.js';
import * as MATH_LIBRARY from '../../../src/compiler/math/library.js';
import { samplesFor, seededRandom, ulpDistance } from './samples.js';

const { acos, asin, atan, atan2, cbrt, cos, cosh, exp, hypot, log, log10, log2, pow, sin, tan } = MATH_LIBRARY;

const range = (from, to) => Array.from({ length: to - from + 1 }, (_, i) => from + i);
const twoTo = (k) => (k >= 0 ? Number(1n << BigInt(k)) : Number(`${5n ** BigInt(-k)}e${k}`));

describe('pow', () => {
  test('gives every power of two', () => {
    const exponents = range(-1076, 1025);
    expect(exponents.map((k) => pow(2, k))).toEqual(exponents.map(twoTo));
    expect(exponents.map((k) => pow(0.5, -k))).toEqual(exponents.map(twoTo));
  });

  test('gives the powers of ten that literals give', () => {
    const exponents = range(-22, 22);
    expect(exponents.map((k) => pow(10, k))).toEqual(exponents.map((k) => Number(`1e${k}`)));
  });

  test('gives every safe integer power of a small base', () => {
    const cases = range(-1500, 1500)
      .flatMap((base) => range(0, 53).map((k) => [base, k, Number(BigInt(base) ** BigInt(k))]))
      .filter(([, , power]) => Number.isSafeInteger(power));
    expect(cases.filter(([base, k, power]) => pow(base, k) !== power)).toEqual([]);
  });

  test('takes exact roots', () => {
    expect(range(1, 5000).filter((n) => pow(n * n * n * n, 0.25) !== n || pow(n * n, 1.5) !== n * n * n)).toEqual([]);
  });

  test('agrees with the operators', () => {
    const xs = samplesFor('log', 2000).flat();
    expect(xs.map((x) => [pow(x, 1), pow(x, 2), pow(x, -1)])).toEqual(xs.map((x) => [x, x * x, 1 / x]));
    expect(xs.filter((x) => x > 0 && pow(x, 0.5) !== Math.sqrt(x))).toEqual([]);
  });

  test('is right for a base near 1 and an exponent past 2³¹, where Node 20 is not', () => {
    const bits = 1300n;
    function truePow(x, y) {
      let result = 1n << bits;
      const base = BigInt(x * 2 ** 53) << (bits - 53n);
      for (const digit of y.toString(2)) {
        result = (result * result) >> bits;
        if (digit === '1') result = (result * base) >> bits;
      }
      return Number(`${result * 5n ** bits}e-${bits}`);
    }
    const random = seededRandom(1);
    const cases = range(1, 300).map((i) => {
      const x = 1 + (i % 2 ? 1 : -1) * 2 ** -23 * (0.5 + 2 * random());
      return [x, Math.round(700 / Math.abs(x - 1))];
    });
    expect(cases.filter(([x, y]) => ulpDistance(pow(x, y), truePow(x, y)) > 1)).toEqual([]);
  });
});

test('log2 and log10 undo exact powers', () => {
  expect(range(-1074, 1023).map((k) => log2(twoTo(k)))).toEqual(range(-1074, 1023));
  expect(range(-307, 308).map((k) => log10(Number(`1e${k}`)))).toEqual(range(-307, 308));
});

test('cbrt undoes cubes', () => {
  const roots = [...range(-200_000, 200_000), ...range(-358, 339).map((k) => 3 * twoTo(k))];
  expect(roots.filter((root) => cbrt(root * root * root) !== root)).toEqual([]);
});

test('familiar values come out exactly', () => {
  expect([exp(0), cos(0), cosh(0), log(1), acos(1)]).toEqual([1, 1, 1, 0, 0]);
  expect([exp(1), log(Math.E), log(2), log(10)]).toEqual([Math.E, 1, Math.LN2, Math.LN10]);
  expect([sin(Math.PI / 2), cos(Math.PI), sin(Math.PI)]).toEqual([1, -1, 1.2246467991473532e-16]);
  expect([tan(Math.PI / 2), tan(Math.PI)]).toEqual([16331239353195370, -1.2246467991473532e-16]);
  expect([acos(-1), 2 * acos(0), 2 * asin(1), 4 * atan(1), 2 * atan(Infinity)]).toEqual(Array(5).fill(Math.PI));
  expect([hypot(3, 4), hypot(5, 12), hypot(-7, 0)]).toEqual([5, 13, 7]);
});

test('atan2 is exact along the axes and diagonals', () => {
  const sides = [0, -0, 1, -1, Infinity, -Infinity];
  const table = (f) => sides.map((y) => sides.map((x) => f(y, x)));
  expect(table(atan2)).toEqual(table(Math.atan2));
});

test('the committed coefficients are those that the script derives', async () => {
  const committed = await readFile(new URL('../../../src/compiler/math/coefficients.ts', import.meta.url), 'utf8');
  expect(committed).toBe(await coefficientsSource());
});
