import type { Op } from '../../ir/typed.js';
import { ANY_BIGINT, isWithin, type BigintRange } from './range.js';

type Transfer = (a: BigintRange, b: BigintRange, c: BigintRange) => BigintRange;

const least = (...values: bigint[]): bigint => values.reduce((a, b) => (a < b ? a : b));
const greatest = (...values: bigint[]): bigint => values.reduce((a, b) => (a > b ? a : b));
const magnitude = (range: BigintRange): bigint => greatest(-range.min, range.max);

const PAST_64_BITS: BigintRange = { min: -(2n ** 65n), max: 2n ** 65n };

const monotonic =
  (op: (x: bigint, y: bigint) => bigint): Transfer =>
  (a, b) => {
    const values = [op(a.min, b.min), op(a.min, b.max), op(a.max, b.min), op(a.max, b.max)];
    return { min: least(...values), max: greatest(...values) };
  };

/** Limits a shift count. Past 65, a longer shift makes no difference to whether the result fits. */
const boundedCount = (count: bigint): bigint => greatest(0n, least(count, 65n));

function anyBitsOf(a: BigintRange, b: BigintRange): BigintRange {
  const limit = 1n << BigInt(greatest(a.max, b.max, ~a.min, ~b.min).toString(2).length);
  return { min: a.min < 0n || b.min < 0n ? -limit : 0n, max: limit - 1n };
}

const wrappedTo = (a: BigintRange, all: BigintRange): BigintRange => (isWithin(a, all) ? a : all);

const TRANSFERS: Partial<Record<Op, Transfer>> = {
  add: monotonic((x, y) => x + y),
  sub: monotonic((x, y) => x - y),
  mul: monotonic((x, y) => x * y),
  shl: monotonic((x, count) => x << boundedCount(count)),
  shr: monotonic((x, count) => x >> boundedCount(count)),
  div: (a, b, c) =>
    b.min > 0n
      ? monotonic((x, y) => x / y)(a, b, c)
      : { min: a.min >= 0n && b.min >= 0n ? 0n : -magnitude(a), max: magnitude(a) },
  rem(a, b) {
    const limit = greatest(magnitude(b) - 1n, 0n);
    return { min: greatest(least(a.min, 0n), -limit), max: least(greatest(a.max, 0n), limit) };
  },
  and(a, b) {
    const masks = [a, b].filter((range) => range.min >= 0n);
    return masks.length > 0 ? { min: 0n, max: least(...masks.map((mask) => mask.max)) } : anyBitsOf(a, b);
  },
  or: anyBitsOf,
  xor: anyBitsOf,
  oversized: () => PAST_64_BITS,
  assume: (a, low, high) =>
    a.max < low.min || a.min > high.max ? low : { min: greatest(a.min, low.min), max: least(a.max, high.max) },
  asIntN: (a, bits) =>
    wrappedTo(a, { min: -(1n << (BigInt(bits.min) - 1n)), max: (1n << (BigInt(bits.min) - 1n)) - 1n }),
  asUintN: (a, bits) => wrappedTo(a, { min: 0n, max: (1n << BigInt(bits.min)) - 1n }),
  toBigint(a) {
    const bound = (value: number): bigint => BigInt(Math.trunc(Math.max(-(2 ** 63), Math.min(value, 2 ** 64))));
    return a.min > a.max
      ? ANY_BIGINT
      : { min: least(bound(Number(a.min)), ANY_BIGINT.max), max: least(bound(Number(a.max)), ANY_BIGINT.max) };
  },
};

/** The range of an operation's exact result on bigints, which may be past 64 bits. */
export const bigintResult = (op: Op, args: readonly BigintRange[]): BigintRange =>
  TRANSFERS[op]!(args[0], args[1], args[2]);
