// Divides in integers where a quotient is rounded to a whole number at once. No quotient of safe integers is so near a
// whole number that a double rounds it to that, so this gives what JavaScript does.

import type { Rounding } from '../../ir/typed.js';
import { contains, fits32Bits, INT32, isSafeIntegers, isWithin, UINT32, type NumberRange } from '../ranges/range.js';
import { immediate, type Assembler } from './assembler.js';
import type { Term } from './indices.js';
import { convert, type HeldNumber } from './numbers.js';

/** Whether a divisor is a power of two. A shift or a mask is quicker, and shows a GPU's assembler the alignment. */
export const isPowerOfTwo = ({ min, max }: NumberRange): boolean =>
  min === max && min > 0 && min === 2 ** Math.round(Math.log2(min));

/** The rounded value of a term, if that is a quotient of integers. One that is an infinity or NaN comes out as 0. */
export function roundedQuotient(code: Assembler, rounding: Rounding, term: Term): HeldNumber | undefined {
  const origin = term.origin();
  if (origin?.op !== 'div' || !origin.args.every(({ range }) => isSafeIntegers(range))) return undefined;
  const [dividend, divisor] = origin.args.map(({ range }) => range);
  const isNatural = dividend.min >= 0 && divisor.min >= 0;
  if (divisor.min === divisor.max && divisor.min > 0 && (isNatural || rounding !== 'trunc')) {
    return byConstant(code, origin.args, rounding === 'ceil');
  }
  return rounding === 'trunc' || (rounding === 'floor' && isNatural) ? truncated(code, origin.args) : undefined;
}

/** Divides by a positive constant, rounding down unless `roundsUp`. For `a` < 0, `floor(a / b)` is `~(~a / b)`. */
function byConstant(code: Assembler, [dividend, divisor]: readonly Term[], roundsUp: boolean): HeldNumber {
  const [by, signed] = [divisor.range.min, dividend.range.min < 0];
  const [type, bits] = fits32Bits(dividend.range) && by <= INT32.max ? (['i32', 32] as const) : (['i64', 64] as const);
  const [a, b] = [dividend, divisor].map((arg) => convert(code, arg, type));
  const sign = signed ? code.op('shrS', a, immediate('i32', bits - 1)) : immediate(type, 0);
  const floor = isPowerOfTwo(divisor.range)
    ? code.op(signed ? 'shrS' : 'shrU', a, immediate('i32', Math.round(Math.log2(by))))
    : code.op('xor', code.op('divU', code.op('xor', a, sign), b), sign);
  if (!roundsUp) return { operand: floor, signed };
  const isWhole = code.op('eq', code.op('mul', floor, b), a);
  return { operand: code.select(isWhole, floor, code.op('add', floor, immediate(type, 1))), signed };
}

/** Divides by a run-time value, in 32 bits only: a GPU divides doubles sooner than it divides 64-bit integers. */
function truncated(code: Assembler, args: readonly Term[]): HeldNumber | undefined {
  const all = (bounds: NumberRange): boolean => args.every(({ range }) => isWithin(range, bounds));
  const [dividend, divisor] = args.map(({ range }) => range);
  const signed = !all(UINT32);
  if (signed && (!all(INT32) || (contains(dividend, INT32.min) && contains(divisor, -1)))) return undefined;
  const op = signed ? 'divS' : 'divU';
  const [a, b] = args.map((arg) => convert(code, arg, 'i32'));
  if (!contains(divisor, 0)) return { operand: code.op(op, a, b), signed };
  const byZero = code.op('eq', b, immediate('i32', 0));
  const quotient = code.op(op, a, code.select(byZero, immediate('i32', 1), b));
  return { operand: code.select(byZero, immediate('i32', 0), quotient), signed };
}
