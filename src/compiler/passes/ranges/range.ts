// The intervals that range analysis computes with.

import { integerBounds, STORAGE, type Storage } from '../../../schema/storage.js';
import { MAX_BIGINT, MIN_BIGINT, type Kind, type OpStatement, type Primitive, type Statement } from '../../ir/typed.js';

/** The values that a number can have. A boolean is 0 or 1. */
export interface NumberRange {
  /** Bounds on all but NaN. `min` is above `max` when there is nothing else. */
  readonly min: number;
  readonly max: number;
  readonly nan: boolean;
  readonly negativeZero: boolean;
  /** Every finite value is an integer. */
  readonly integer: boolean;
  /** Every value is exactly an f32. */
  readonly single: boolean;
  /** It comes from f32 data, so f32 is the natural register for it. */
  readonly fromF32: boolean;
}
export interface BigintRange {
  readonly min: bigint;
  readonly max: bigint;
}
export type Range = NumberRange | BigintRange;

/** What the analysis of one body has found. */
export interface Ranges {
  /** The range of each temp and variable, by id. */
  readonly values: readonly (Range | undefined)[];
  /** The ranges of a statement's operands, given the branches that lead to it. One that never runs has none. */
  operandsOf(statement: Statement): readonly Range[] | undefined;
  /** The operation that gives each temp, where one does. */
  readonly definitions: ReadonlyMap<number, OpStatement>;
}

export const isBigintRange = (range: Range): range is BigintRange => typeof range.min === 'bigint';

const F32_INTEGERS = 2 ** 24;

export function numberRange(min: number, max: number, flags: Partial<NumberRange> = {}, nan = flags.nan): NumberRange {
  const integer =
    flags.integer === true || (min === max && (Number.isInteger(min) || !Number.isFinite(min))) || min > max;
  // Adding zero makes a bound of -0 into 0.
  const low = (integer ? Math.ceil(min) : min) + 0;
  const high = (integer ? Math.floor(max) : max) + 0;
  const exact = (integer && low >= -F32_INTEGERS && high <= F32_INTEGERS) || (low === high && Math.fround(low) === low);
  return {
    min: low,
    max: high,
    nan: nan === true,
    negativeZero: flags.negativeZero === true && low <= 0 && high >= 0,
    integer,
    single: flags.single === true || exact,
    fromF32: flags.fromF32 === true,
  };
}

export const integers = (min: number, max: number): NumberRange => numberRange(min, max, { integer: true });

export const ANY_NUMBER = numberRange(-Infinity, Infinity, { nan: true, negativeZero: true });
export const ANY_F32: NumberRange = { ...ANY_NUMBER, single: true, fromF32: true };
export const ANY_BIGINT: BigintRange = { min: MIN_BIGINT, max: MAX_BIGINT };
export const INT32 = integers(-(2 ** 31), 2 ** 31 - 1);
export const UINT32 = integers(0, 2 ** 32 - 1);
export const [FALSE, TRUE, EITHER] = [integers(0, 0), integers(1, 1), integers(0, 1)];

export const ANY: Readonly<Record<Kind, Range>> = { number: ANY_NUMBER, bigint: ANY_BIGINT, boolean: EITHER };

export const truth = (canBeTrue: boolean, canBeFalse: boolean): NumberRange =>
  canBeTrue && canBeFalse ? EITHER : canBeTrue ? TRUE : FALSE;

export function rangeOfValue(value: Primitive): Range {
  if (typeof value === 'bigint') return { min: value, max: value };
  if (Number.isNaN(value)) return numberRange(Infinity, -Infinity, { nan: true });
  return numberRange(Number(value), Number(value), { negativeZero: Object.is(value, -0) });
}

export function rangeOfStorage(storage: Storage): Range {
  const bounds = integerBounds(storage);
  if (!bounds) return storage === 'f32' ? ANY_F32 : ANY[STORAGE[storage].kind];
  return typeof bounds.min === 'bigint' ? (bounds as BigintRange) : integers(bounds.min, Number(bounds.max));
}

export const canBeNaN = (range: Range): boolean => !isBigintRange(range) && range.nan;
export const isEmpty = (range: Range): boolean => range.min > range.max && !canBeNaN(range);
export const isUnbounded = (range: NumberRange): boolean =>
  range.min === -Infinity && range.max === Infinity && range.nan && !range.integer;
export const contains = (range: Range, value: number): boolean => range.min <= value && value <= range.max;
export const isWithin = (range: Range, bounds: Range): boolean => range.min >= bounds.min && range.max <= bounds.max;
export const fits32Bits = (range: NumberRange): boolean => isWithin(range, INT32) || isWithin(range, UINT32);

/** Whether a range holds only safe integers. */
export const isSafeIntegers = (range: NumberRange): boolean =>
  range.integer && !range.nan && range.min >= Number.MIN_SAFE_INTEGER && range.max <= Number.MAX_SAFE_INTEGER;

export function union(a: Range, b: Range): Range {
  if (isBigintRange(a) || isBigintRange(b)) {
    return { min: a.min < b.min ? a.min : b.min, max: a.max > b.max ? a.max : b.max } as BigintRange;
  }
  return {
    min: Math.min(a.min, b.min),
    max: Math.max(a.max, b.max),
    nan: a.nan || b.nan,
    negativeZero: a.negativeZero || b.negativeZero,
    integer: a.integer && b.integer,
    single: a.single && b.single,
    fromF32: a.fromF32 || b.fromF32,
  };
}

/** What two ranges for one value say together. */
export function intersection(a: Range, b: Range): Range {
  if (isBigintRange(a) || isBigintRange(b)) return clamp(a, b.min, b.max);
  return numberRange(Math.max(a.min, b.min), Math.min(a.max, b.max), {
    nan: a.nan && b.nan,
    negativeZero: a.negativeZero && b.negativeZero,
    integer: a.integer || b.integer,
    single: a.single || b.single,
    fromF32: a.fromF32,
  });
}

export function sameRange(a: Range, b: Range): boolean {
  if (a === b) return true;
  if (a.min !== b.min || a.max !== b.max) return false;
  if (isBigintRange(a) || isBigintRange(b)) return true;
  const haveSameValues = a.nan === b.nan && a.negativeZero === b.negativeZero && a.integer === b.integer;
  return haveSameValues && a.single === b.single && a.fromF32 === b.fromF32;
}

/** The part of a range, other than NaN, that lies between two bounds. */
export function clamp(range: Range, min: number | bigint, max: number | bigint): Range {
  const low = range.min > min ? range.min : min;
  const high = range.max < max ? range.max : max;
  if (isBigintRange(range)) return { min: low, max: high } as BigintRange;
  return numberRange(Number(low), Number(high), range, false);
}

// Widening: a bound that grows in a loop jumps to the next of these, each of which is the limit of some register.
// Booleans rely on 0 and 1 being among them.
const NUMBER_STEPS = [
  -Infinity,
  Number.MIN_SAFE_INTEGER,
  INT32.min,
  -1,
  0,
  1,
  INT32.max - 1,
  INT32.max,
  UINT32.max,
  Number.MAX_SAFE_INTEGER,
  Infinity,
];
const BIGINT_STEPS = [MIN_BIGINT, 0n, 2n ** 63n - 1n, MAX_BIGINT];

export function widen(before: Range, after: Range): Range {
  const steps: readonly (number | bigint)[] = isBigintRange(after) ? BIGINT_STEPS : NUMBER_STEPS;
  const min = after.min < before.min ? steps.findLast((step) => step <= after.min)! : after.min;
  const max = after.max > before.max ? steps.find((step) => step >= after.max)! : after.max;
  if (isBigintRange(after)) return { min, max } as BigintRange;
  return { ...after, min: Number(min), max: Number(max), single: after.single && after.fromF32 };
}
