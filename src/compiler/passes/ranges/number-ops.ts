// The range of each operation's result on numbers, given the ranges of its operands.

import { ROUNDS_ONCE } from '../../ir/machine.js';
import type { Op, OpStatement } from '../../ir/typed.js';
import {
  ANY_F32,
  ANY_NUMBER,
  contains,
  INT32,
  integers,
  isSafeIntegers,
  isWithin,
  numberRange,
  UINT32,
} from './range.js';
import type { NumberRange } from './range.js';

type Transfer = (a: NumberRange, b: NumberRange, c: NumberRange) => NumberRange;

const canBeInfinite = (range: NumberRange): boolean => range.min === -Infinity || range.max === Infinity;
const canBeSigned = (range: NumberRange): boolean => range.min < 0 || range.negativeZero;

/** The range of an operation that is monotonic in each operand: its extremes are at the corners, even if rounded. */
function corners(
  a: NumberRange,
  b: NumberRange,
  op: (x: number, y: number) => number,
  flags: Partial<NumberRange>,
): NumberRange {
  const nan = a.nan || b.nan || flags.nan;
  if (a.min > a.max || b.min > b.max) return numberRange(Infinity, -Infinity, { nan });
  const values = [op(a.min, b.min), op(a.min, b.max), op(a.max, b.min), op(a.max, b.max)];
  const min = Math.min(...values);
  if (Number.isNaN(min)) return numberRange(-Infinity, Infinity, flags, nan);
  return numberRange(min, Math.max(...values), flags, nan);
}

const neg = (a: NumberRange): NumberRange => numberRange(-a.max, -a.min, { ...a, negativeZero: true });

const add: Transfer = (a, b) =>
  corners(a, b, (x, y) => x + y, {
    integer: a.integer && b.integer,
    nan: (a.max === Infinity && b.min === -Infinity) || (a.min === -Infinity && b.max === Infinity),
    negativeZero: a.negativeZero && b.negativeZero,
  });

const rounding =
  (round: (x: number) => number): Transfer =>
  (a) =>
    numberRange(round(a.min), round(a.max), {
      ...a,
      integer: true,
      negativeZero: a.negativeZero || (round !== Math.floor && !a.integer && a.min < 0),
    });

const extreme =
  (pick: (x: number, y: number) => number): Transfer =>
  (a, b) =>
    corners(a, b, pick, {
      integer: a.integer && b.integer,
      negativeZero: a.negativeZero || b.negativeZero,
      single: a.single && b.single,
      fromF32: a.fromF32 || b.fromF32,
    });

/** The range of a bitwise operator's operand, once it is converted to `all`, which is int32 or uint32. */
function bitsOf(a: NumberRange, all: NumberRange): NumberRange {
  if (a.min === a.max && !a.nan) {
    const value = all === INT32 ? a.min | 0 : a.min >>> 0;
    return integers(value, value);
  }
  if (a.min > a.max || !isWithin(a, all)) return all;
  const [min, max] = [Math.trunc(a.min), Math.trunc(a.max)];
  return a.nan ? integers(Math.min(min, 0), Math.max(max, 0)) : integers(min, max);
}

function shiftCount(count: NumberRange): NumberRange {
  const bits = bitsOf(count, INT32);
  if (bits.min === bits.max) return integers(bits.min & 31, bits.min & 31);
  return bits.min >= 0 && bits.max <= 31 ? bits : integers(0, 31);
}

const bitwise =
  (exact: (x: number, y: number) => number, bound: (a: NumberRange, b: NumberRange) => NumberRange): Transfer =>
  (left, right) => {
    const [a, b] = [bitsOf(left, INT32), bitsOf(right, INT32)];
    return a.min === a.max && b.min === b.max ? integers(exact(a.min, b.min), exact(a.min, b.min)) : bound(a, b);
  };

function anyBitsOf(a: NumberRange, b: NumberRange): NumberRange {
  if (b.min === 0 && b.max === 0) return a;
  return a.min < 0 || b.min < 0 ? INT32 : integers(0, 2 ** (32 - Math.clz32(a.max | b.max)) - 1);
}

const orWrapped = (range: NumberRange): NumberRange =>
  isWithin(range, INT32) ? integers(range.min, range.max) : INT32;
const shiftDown = (x: number, count: number): number => Math.floor(x / 2 ** count);

const TRANSFERS: Partial<Record<Op, Transfer>> = {
  add,
  neg,
  sub: (a, b, c) => add(a, neg(b), c),
  mul: (a, b) =>
    corners(a, b, (x, y) => (x === 0 || y === 0 ? 0 : x * y), {
      integer: a.integer && b.integer,
      nan: (contains(a, 0) && canBeInfinite(b)) || (contains(b, 0) && canBeInfinite(a)),
      negativeZero: canBeSigned(a) || canBeSigned(b),
    }),
  div: (a, b) =>
    contains(b, 0)
      ? ANY_NUMBER
      : corners(a, b, (x, y) => x / y, {
          nan: canBeInfinite(a) && canBeInfinite(b),
          negativeZero: canBeSigned(a) || canBeSigned(b),
        }),
  rem(a, b) {
    const limit = Math.max(0, Math.min(Math.max(-b.min, b.max), Number.MAX_SAFE_INTEGER) - 1);
    const [min, max] = [Math.max(Math.min(a.min, 0), -limit), Math.min(Math.max(a.max, 0), limit)];
    return numberRange(min, max, { integer: true, negativeZero: canBeSigned(a) });
  },
  abs: (a) => numberRange(Math.max(a.min, -a.max, 0), Math.max(-a.min, a.max), { ...a, negativeZero: false }),
  sqrt: (a) =>
    numberRange(Math.sqrt(Math.max(a.min, 0)), a.max < 0 ? -Infinity : Math.sqrt(a.max), {
      nan: a.nan || a.min < 0,
      negativeZero: a.negativeZero,
    }),
  floor: rounding(Math.floor),
  ceil: rounding(Math.ceil),
  trunc: rounding(Math.trunc),
  fround: (a) =>
    numberRange(Math.fround(a.min), Math.fround(a.max), {
      ...a,
      negativeZero: canBeSigned(a),
      single: true,
      fromF32: true,
    }),
  min: extreme(Math.min),
  max: extreme(Math.max),
  and: bitwise(
    (x, y) => x & y,
    (a, b) =>
      a.min < 0 && b.min < 0
        ? INT32
        : integers(0, Math.min(a.min < 0 ? Infinity : a.max, b.min < 0 ? Infinity : b.max)),
  ),
  or: bitwise((x, y) => x | y, anyBitsOf),
  xor: bitwise((x, y) => x ^ y, anyBitsOf),
  imul: bitwise(Math.imul, (a, b) => orWrapped(corners(a, b, (x, y) => x * y, {}))),
  shl: (a, b) => orWrapped(corners(bitsOf(a, INT32), shiftCount(b), (x, count) => x * 2 ** count, {})),
  shr: (a, b) => corners(bitsOf(a, INT32), shiftCount(b), shiftDown, { integer: true }),
  ushr: (a, b) => corners(bitsOf(a, UINT32), shiftCount(b), shiftDown, { integer: true }),
  assume(a, low, high) {
    const [min, max] = [Math.ceil(Math.max(a.min, low.min)), Math.floor(Math.min(a.max, high.max))];
    return min <= max ? integers(min, max) : integers(low.min, low.min);
  },
  clz: () => integers(0, 32),
  popcount: () => integers(0, 32),
  highWord: () => INT32,
  lowWord: () => UINT32,
  rawWord: () => UINT32,
  exactWord: () => UINT32,
  clock: () => UINT32,
  fromWords: () => ANY_NUMBER,
  lane: () => integers(0, INT32.max),
  group: () => integers(0, INT32.max - 1),
  groups: () => integers(1, INT32.max),
};

const is32Bit = (range: NumberRange): boolean =>
  isSafeIntegers(range) && range.min >= INT32.min && range.max <= UINT32.max;

/** Whether unchecked code does this operation modulo 2³². */
export const wrapsAt32Bits = ({ op, wraps }: OpStatement, args: readonly NumberRange[]): boolean =>
  wraps === true && (op === 'add' || op === 'sub' || op === 'mul') && args.every(is32Bit);

/** Whether `fastMath` does this operation in f32. */
export const runsInF32 = ({ op, fast, args: operands }: OpStatement, args: readonly NumberRange[]): boolean =>
  fast === true &&
  ROUNDS_ONCE.has(op) &&
  args.some((arg) => arg.fromF32) &&
  args.every((arg, i) => arg.single || operands[i].is === 'constant');

export function numberResult(statement: OpStatement, args: readonly NumberRange[]): NumberRange {
  if (runsInF32(statement, args)) return ANY_F32;
  const result = TRANSFERS[statement.op]!(args[0], args[1], args[2]);
  return wrapsAt32Bits(statement, args) ? orWrapped(result) : result;
}
