// Operators and functions that no instruction covers, written in the kernel language.

import { integerRemainder } from '../../intrinsics.js';
import { remainder as floatRemainder } from '../../math/remainder.js';

export const isSafeInteger = (x: number): boolean =>
  Number.isInteger(x) && x >= -9007199254740991 && x <= 9007199254740991;

export const isFiniteNumber = (x: number): boolean => x > -Infinity && x < Infinity;

export function remainder(a: number, b: number): number {
  // Where the operands are known to be integers, the test and the general case both fold away.
  if (isSafeInteger(a) && isSafeInteger(b)) return b === 0 ? NaN : integerRemainder(a, b);
  return floatRemainder(a, b);
}

export function round(x: number): number {
  const up = Math.ceil(x);
  return up - 0.5 > x ? Math.floor(x) : up;
}

export const sign = (x: number): number => (x > 0 ? 1 : x < 0 ? -1 : x);

export function bigintPower(base: bigint, exponent: bigint): bigint {
  let result = 1n;
  for (;;) {
    if (exponent & 1n) result *= base;
    exponent >>= 1n;
    // One squaring too many could pass 64 bits when the result does not.
    if (exponent === 0n) return result;
    base *= base;
  }
}

/** -1, 0 or 1 as the bigint is below, at or above the number, and NaN if that is. */
export function compareMixed(big: bigint, number: number): number {
  const rounded = Number(big);
  if (rounded !== number) return rounded < number ? -1 : rounded > number ? 1 : NaN;
  if (number === 2 ** 64) return -1;
  const exact = BigInt(number);
  return big < exact ? -1 : big > exact ? 1 : 0;
}

export const lowHalfOf = (value: bigint): number => Number(BigInt.asUintN(32, value));
export const highHalfOf = (value: bigint): number => Number(BigInt.asUintN(64, value) >> 32n);
export const joinHalves = (low: number, high: number): bigint =>
  BigInt.asUintN(64, (BigInt(high) << 32n) | BigInt(low));
