// Seeded inputs for the Math library, and what Node makes of them. The device suites use them too.

import { fromWords, highWord, lowWord } from '../../../src/compiler/math/bits.js';
import type * as MATH_LIBRARY from '../../../src/compiler/math/library.js';

export type MathName = keyof typeof MATH_LIBRARY;
/** Uniform in [0, 1), with all 53 bits random. */
export type Random = () => number;
type Draw = (random: Random) => number;
type DrawPair = (random: Random) => number[];

export function seededRandom(seed: number): Random {
  let state = seed;
  const word = () => {
    state = (state + 0x9e3779b9) | 0;
    const once = Math.imul(state ^ (state >>> 16), 0x85ebca6b);
    const twice = Math.imul(once ^ (once >>> 13), 0xc2b2ae35);
    return (twice ^ (twice >>> 16)) >>> 0;
  };
  return () => ((word() >>> 11) * 2 ** 32 + word()) / 2 ** 53;
}

const isExceptional = (x: number) => !Number.isFinite(x) || x === 0;

/** The steps from one double to another. Infinite if they differ in sign, or in being NaN, infinite or zero. */
export function ulpDistance(a: number, b: number): number {
  if (Object.is(a, b)) return 0;
  if (isExceptional(a) || isExceptional(b) || a < 0 !== b < 0) return Infinity;
  return Math.abs((highWord(a) - highWord(b)) * 2 ** 32 + (lowWord(a) - lowWord(b)));
}

/** The double that is `steps` further from zero. */
export function stepped(x: number, steps: number): number {
  const low = lowWord(x) + steps;
  return fromWords(highWord(x) + Math.floor(low / 2 ** 32), low);
}

export function nodeFunction(name: MathName): (...args: number[]) => number {
  return name === 'remainder' ? (x, y) => x % y : Math[name];
}

/** The greatest `ulpDistance` from Node that a function is allowed. */
export function toleranceUlps(name: MathName): number {
  return name === 'remainder' ? 0 : 2;
}

const bothSigns = (values: number[]) => values.flatMap((x) => [x, -x]);
const withNeighbours = (values: number[]) => values.flatMap((x) => [-2, -1, 0, 1, 2].map((steps) => stepped(x, steps)));

/** Every row of ECMAScript's tables of special cases, and the ends of the double range. */
export const SPECIAL_VALUES = [
  NaN,
  ...bothSigns([0, Number.MIN_VALUE, 3 * Number.MIN_VALUE, 1e-310, 2 ** -1022, 1e-200, 2 ** -500, 0.1, 0.5]),
  ...bothSigns([1 - 2 ** -53, 1, 1 + 2 ** -52, 1.5, 2, 3, 4, 10, 2 ** 31, 2 ** 32 + 1, 2 ** 53 - 1, 2 ** 53]),
  ...bothSigns([2 ** 64, 2 ** 500, 1e200, 2 ** 1023, Number.MAX_VALUE, Infinity]),
];

/** The special values, and both sides of each point where a function overflows, underflows or changes method. */
export const EDGE_VALUES = [
  ...SPECIAL_VALUES,
  ...bothSigns(
    withNeighbours([
      ...[-1022, -600, -54, -53, -27, -1, 0, 26, 30, 500, 600].map((exponent) => 2 ** exponent),
      ...[Math.LN2 / 2, Math.SQRT1_2, Math.SQRT2, Math.SQRT2 - 1, Math.SQRT2 + 1, 22.5, 45, 710, 746],
      ...[1022, 1024, 1025, 1074, 1075].map((octaves) => octaves * Math.LN2),
      ...[1, 2, 3, 4, 8, 58].map((eighths) => (eighths * Math.PI) / 4),
      // The double nearest to a multiple of π/2.
      6381956970095103 * 2 ** 797,
    ]),
  ),
];

const integer = (random: Random, from: number, to: number) => from + Math.floor(random() * (to - from + 1));
const eitherSign = (random: Random) => (random() < 0.5 ? -1 : 1);

function between(from: number, to: number): Draw {
  return (random) => from + (to - from) * random();
}

/** Either sign, with each exponent equally likely. -1023 stands for the subnormals. */
function binades(from: number, to: number): Draw {
  return (random) => {
    const exponent = integer(random, from, to);
    const x = fromWords(((exponent + 1023) << 20) | integer(random, 0, 0xfffff), integer(random, 0, 0xffffffff));
    return eitherSign(random) * (exponent === -1023 ? x / 2 ** integer(random, 0, 52) : x);
  };
}

/** At every distance from a centre, from its last place to its own size. */
function near(centre: number): Draw {
  return (random) => centre * (1 + binades(-54, -1)(random));
}

const anyDouble = binades(-1023, 1023);
const moderate = binades(-30, 30);
const nearQuarterTurn: Draw = (random) => near((Math.ceil(2 ** (random() * 40)) * Math.PI) / 2)(random);

const TRIGONOMETRIC = [between(-7, 7), between(-1e3, 1e3), binades(20, 70), near(Math.PI / 4), nearQuarterTurn];
const ARCSINE = [between(-1, 1), near(1), near(-1), near(0.5), near(-0.5)];
const EXPONENTIAL = [between(-1.1, 1.1), between(-50, 50), between(-750, 750), between(709, 711), between(-746, -707)];
const LOGARITHMIC = [between(0.5, 2), between(0, 1000), near(1), near(Math.SQRT2), near(Math.SQRT1_2)];

const UNARY = {
  acos: ARCSINE,
  acosh: [between(1, 1.2), between(1, 3), between(1, 1000), near(1)],
  asin: ARCSINE,
  asinh: [between(-0.6, 0.6), between(-3, 3), between(-1000, 1000)],
  atan: [between(-1, 1), between(-5, 5), near(1), near(Math.SQRT2 - 1)],
  atanh: ARCSINE,
  cbrt: [between(1, 8), between(-1000, 1000), near(1)],
  cos: TRIGONOMETRIC,
  cosh: EXPONENTIAL,
  exp: EXPONENTIAL,
  expm1: EXPONENTIAL,
  log: LOGARITHMIC,
  log10: LOGARITHMIC,
  log1p: [between(-1, 1), between(0, 1000), near(-1), binades(-60, -20)],
  log2: LOGARITHMIC,
  sin: TRIGONOMETRIC,
  sinh: EXPONENTIAL,
  tan: TRIGONOMETRIC,
  tanh: [between(-0.3, 0.3), between(-1.1, 1.1), between(-25, 25)],
};

function both(first: Draw, second = first): DrawPair {
  return (random) => [first(random), second(random)];
}

/** A second argument that is the first times a factor. */
function related(first: Draw, factor: Draw): DrawPair {
  return (random) => {
    const x = first(random);
    return [x, x * factor(random)];
  };
}

/** A base, and an exponent that gives the result a chosen logarithm. */
function powerWithLog(base: Draw, log: Draw): DrawPair {
  return (random) => {
    const x = Math.abs(base(random));
    return [x, log(random) / Math.log(x)];
  };
}

const PLANE = [both(between(-10, 10)), related(anyDouble, binades(-3, 3)), related(anyDouble, binades(-70, 70))];

const BINARY = {
  atan2: [...PLANE, related(moderate, near(1)), related(moderate, binades(-1023, -990))],
  hypot: PLANE,
  pow: [
    both(between(0, 10), between(-10, 10)),
    both(between(-100, 100), (random) => integer(random, -40, 40)),
    ...[anyDouble, between(0.5, 2), near(1), near(Math.SQRT2)].map((base) => powerWithLog(base, between(-750, 715))),
    powerWithLog(moderate, between(709, 710)),
  ],
  remainder: [
    ...PLANE,
    both(binades(-1023, -990)),
    both(anyDouble, binades(-1023, -1023)),
    both(binades(0, 60), (random) => Math.round(binades(0, 40)(random))),
    (random) => [Math.round(binades(0, 60)(random)), Math.round(binades(0, 40)(random))],
    // Just beside a multiple, where a rounded quotient is wrong.
    (random) => {
      const y = random() < 0.5 ? anyDouble(random) : Math.round(binades(0, 30)(random));
      return [stepped(y * Math.round(binades(0, 54)(random)), integer(random, -1, 1)), y];
    },
  ] satisfies DrawPair[],
};

/** Node 20's own `pow` is up to 600 ulp wrong here, so it is no reference. */
function isPowBeyondNode(x: number, y: number): boolean {
  return Math.abs(y) > 2 ** 31 && Math.abs(Math.abs(x) - 1) > 2 ** -24 && Math.abs(Math.abs(x) - 1) < 2 ** -21;
}

/** Argument lists for one function: all its edge cases, then up to `count` random ones spread over its ranges. */
export function samplesFor(name: MathName, count: number, seed = 1): number[][] {
  const random = seededRandom(seed);
  const drawn = (draws: DrawPair[]) => Array.from({ length: count }, (_, i) => draws[i % draws.length](random));
  if (name === 'atan2' || name === 'hypot' || name === 'pow' || name === 'remainder') {
    const edges = SPECIAL_VALUES.flatMap((x) => SPECIAL_VALUES.map((y) => [x, y]));
    const pairs = [...edges, ...drawn([both(anyDouble), both(moderate), ...BINARY[name]])];
    return name === 'pow' ? pairs.filter(([x, y]) => !isPowBeyondNode(x, y)) : pairs;
  }
  const draws = [anyDouble, moderate, ...UNARY[name]].map((draw) => (source: Random) => [draw(source)]);
  return [...EDGE_VALUES.map((x) => [x]), ...drawn(draws)];
}
