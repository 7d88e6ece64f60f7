import { describe, expect, test } from 'vitest';
import { hypotOf } from '../../../src/compiler/math/hypot.js';
import * as MATH_LIBRARY from '../../../src/compiler/math/library.js';
import {
  SPECIAL_VALUES,
  nodeFunction,
  samplesFor,
  seededRandom,
  stepped,
  toleranceUlps,
  ulpDistance,
} from './samples.js';

function misses(name, samples) {
  const [ours, node] = [MATH_LIBRARY[name], nodeFunction(name)];
  return samples.filter((args) => ulpDistance(ours(...args), node(...args)) > toleranceUlps(name)).slice(0, 5);
}

test.each(Object.keys(MATH_LIBRARY))('%s is as close to Node as promised', (name) => {
  expect(misses(name, samplesFor(name, 40_000))).toEqual([]);
});

test.each(['sin', 'cos', 'tan'])('%s holds at multiples of π/2 and in every binade', (name) => {
  const multiples = Array.from({ length: 5000 }, (_, i) => [((i + 1) * Math.PI) / 2]);
  const binades = Array.from({ length: 1023 }, (_, i) => [[2 ** i], [stepped(2 ** i, -1)], [Math.PI * 2 ** i]]).flat();
  expect(misses(name, [...multiples, ...binades])).toEqual([]);
});

test.each(['sinh', 'cosh'])('%s holds where Node 20 is 3 ulp from the correctly rounded result', (name) => {
  expect(
    misses(
      name,
      [710.4606305836503, 710.4566731488462, 710.4738649136195, 710.4654705633548].map((x) => [x]),
    ),
  ).toEqual([]);
});

describe('hypotOf', () => {
  const distance = (values) => ulpDistance(hypotOf(values), Math.hypot(...values));

  test('follows Node on special values', () => {
    const triples = SPECIAL_VALUES.flatMap((x) => SPECIAL_VALUES.flatMap((y) => SPECIAL_VALUES.map((z) => [x, y, z])));
    expect(triples.filter((values) => distance(values) > 2)).toEqual([]);
  });

  test.each([0, 1, 2, 3, 4, 7, 50, 500])('follows Node on %i values', (length) => {
    const random = seededRandom(length);
    const lists = Array.from({ length: 500 }, () => {
      const scale = 2 ** (2090 * random() - 1070);
      return Array.from({ length }, () => (random() - 0.5) * scale);
    });
    expect(lists.filter((values) => distance(values) > 2)).toEqual([]);
  });
});

test('ulpDistance counts doubles, and forgives no special value', () => {
  expect(ulpDistance(1 - 2 ** -53, 1 + 2 ** -52)).toBe(2);
  expect(ulpDistance(-5e-324, -2e-323)).toBe(3);
  expect(ulpDistance(NaN, NaN)).toBe(0);
  expect(ulpDistance(0, -0)).toBe(Infinity);
  expect(ulpDistance(0, Number.MIN_VALUE)).toBe(Infinity);
  expect(ulpDistance(Number.MAX_VALUE, Infinity)).toBe(Infinity);
  expect(ulpDistance(1, -1)).toBe(Infinity);
  expect(ulpDistance(1, NaN)).toBe(Infinity);
});
