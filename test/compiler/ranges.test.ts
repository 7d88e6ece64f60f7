import { describe, expect, it } from 'vitest';
import { inspect } from 'node:util';
import { fromWords, highWord, lowWord } from '../../src/compiler/math/bits.js';
import { bigintResult } from '../../src/compiler/passes/ranges/bigint-ops.js';
import { conditionResult, narrowOperands } from '../../src/compiler/passes/ranges/conditions.js';
import { numberResult } from '../../src/compiler/passes/ranges/number-ops.js';
import {
  EITHER,
  FALSE,
  intersection,
  rangeOfStorage,
  rangeOfValue,
  TRUE,
  union,
  widen,
} from '../../src/compiler/passes/ranges/range.js';
import { seededRandom } from './math/samples.js';
import { EDGES, TYPES } from './differential/edges.js';

const TRIALS = Number(process.env.GPU_ACTORS_TEST_TRIALS ?? 2500);

const ON_NUMBERS = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div: (a, b) => a / b,
  rem: (a, b) => (Number.isSafeInteger(a) && Number.isSafeInteger(b) && b !== 0 ? a % b : undefined),
  and: (a, b) => a & b,
  or: (a, b) => a | b,
  xor: (a, b) => a ^ b,
  shl: (a, b) => a << b,
  shr: (a, b) => a >> b,
  ushr: (a, b) => a >>> b,
  neg: (a) => -a,
  clz: Math.clz32,
  ...Object.fromEntries('abs sqrt floor ceil trunc fround min max imul'.split(' ').map((name) => [name, Math[name]])),
  ...{ highWord, lowWord, fromWords },
};

/** A result is `undefined` where the operation is not defined. */
const ON_BIGINTS = {
  ...Object.fromEntries(['add', 'sub', 'mul', 'and', 'or', 'xor'].map((op) => [op, ON_NUMBERS[op]])),
  div: (a, b) => (b === 0n ? undefined : a / b),
  rem: (a, b) => (b === 0n ? undefined : a % b),
  shl: (a, b) => (b < 0n || b > 65n ? undefined : a << b),
  shr: (a, b) => (b < 0n ? undefined : a >> b),
};

const TESTS = { lt: (a, b) => a < b, le: (a, b) => a <= b, eq: (a, b) => a === b, isInteger: Number.isInteger };

function admits(range, value) {
  if (Number.isNaN(value)) return range.nan;
  if (!(range.min <= value && value <= range.max)) return false;
  if (typeof value !== 'number') return true;
  return (
    (range.negativeZero || !Object.is(value, -0)) &&
    (!range.integer || Number.isInteger(value) || !Number.isFinite(value)) &&
    (!range.single || Math.fround(value) === value)
  );
}

/** Draws values with ranges that hold them, built in all the ways in which the analysis builds its own. */
function sampler(seed) {
  const random = seededRandom(seed);
  const pick = (options) => options[Math.floor(random() * options.length)];
  const apply = (op, args) => {
    const isBigint = typeof args[0].value === 'bigint';
    const ranges = args.map(({ range }) => range);
    const fn = (isBigint ? ON_BIGINTS : ON_NUMBERS)[op];
    const range = isBigint ? bigintResult(op, ranges) : numberResult({ op, args }, ranges);
    return { value: fn(...args.map(({ value }) => value)), range };
  };
  const draw = (kind, depth = 3) => {
    const type = pick(TYPES.filter((each) => typeof EDGES[each][0] === kind));
    const value = pick(EDGES[type]);
    if (depth === 0) return { value, range: random() < 0.3 ? rangeOfStorage(type) : rangeOfValue(value) };
    const [a, b] = [draw(kind, depth - 1), draw(kind, Math.floor(random() * depth))];
    const joined = { value: pick([a, b]).value, range: union(a.range, b.range) };
    const test = pick(['lt', 'le', 'eq']);
    const made = pick([
      () => a,
      () => joined,
      () => joined,
      () => ({ ...a, range: intersection(joined.range, union(a.range, draw(kind, 0).range)) }),
      () => ({ ...joined, range: widen(a.range, joined.range) }),
      () => ({ ...a, range: narrowOperands(test, TESTS[test](a.value, b.value), [a.range, b.range])[0] }),
      () => apply(pick(Object.keys(kind === 'bigint' ? ON_BIGINTS : ON_NUMBERS)), [a, b]),
    ])();
    const tooWide = kind === 'bigint' && (made.range.min < -(2n ** 63n) || made.range.max >= 2n ** 64n);
    return made.value === undefined || tooWide ? a : made;
  };
  return { draw, apply, pick };
}

/** `trial` gives operands, and results whose ranges have to admit their values. */
function check(seed, trial) {
  const tools = sampler(seed);
  for (let i = 0; i < TRIALS; i++) {
    const { args, results } = trial(tools);
    const wrong = results.find(({ value, range }) => value !== undefined && !admits(range, value));
    if (wrong) expect.fail(`${inspect(wrong)} comes from ${inspect(args)}`);
  }
}

const numbered = (kind, ops) => ops.map((op, seed) => [op, kind, seed]);

describe('the computed range admits every result', () => {
  it.each([...numbered('number', Object.keys(ON_NUMBERS)), ...numbered('bigint', Object.keys(ON_BIGINTS))])(
    'of %s on %ss',
    (op, kind, seed) =>
      check(seed, ({ draw, apply }) => {
        const args = [draw(kind), draw(kind)];
        return { args, results: [...args, apply(op, args)] };
      }),
  );

  it.each(['asIntN', 'asUintN'])('of %s', (op) =>
    check(1, ({ draw, pick }) => {
      const [a, bits] = [draw('bigint'), pick([1, 8, 32, 63, 64])];
      const range = bigintResult(op, [a.range, rangeOfValue(bits)]);
      return { args: [a, bits], results: [{ value: BigInt[op](bits, a.value), range }] };
    }),
  );

  it('of toBigint', () =>
    check(2, ({ draw }) => {
      const { value, range } = draw('number');
      const fits = Number.isInteger(value) && value >= -(2 ** 63) && value < 2 ** 64;
      return { args: range, results: fits ? [{ value: BigInt(value), range: bigintResult('toBigint', [range]) }] : [] };
    }));
});

describe('a branch', () => {
  it.each([...numbered('number', Object.keys(TESTS)), ...numbered('bigint', ['lt', 'le', 'eq'])])(
    'on %s of %ss is possible, and narrows its operands soundly',
    (op, kind, seed) =>
      check(seed, ({ draw }) => {
        const args = op === 'isInteger' ? [draw(kind)] : [draw(kind), draw(kind)];
        const ranges = args.map(({ range }) => range);
        const holds = TESTS[op](...args.map(({ value }) => value));
        const narrowed = narrowOperands(op, holds, ranges).map((range, i) => ({ ...args[i], range }));
        return { args, results: [{ value: Number(holds), range: conditionResult(op, ranges, false) }, ...narrowed] };
      }),
  );

  it('still sees a boolean that a loop changes as a boolean', () => {
    for (const before of [FALSE, TRUE]) expect(widen(before, EITHER)).toMatchObject({ min: 0, max: 1 });
  });
});
