// Bigint operations in 64-bit registers, with the tests for overflow.

import type { Operand } from '../../ir/machine.js';
import type { Comparison, Op } from '../../ir/typed.js';
import { isWithin, type BigintRange, type NumberRange } from '../ranges/range.js';
import { flag, immediate, isImmediate, type Assembler } from './assembler.js';
import { convert, integerType, isFloat, type HeldNumber, type NumberArg } from './numbers.js';

/** A bigint in registers. It may be any i64 or any u64, so it is 64 bits and a sign, which its range often implies. */
export interface HeldBigint {
  readonly bits: Operand;
  readonly negative: Operand;
  /** Whether the operation that made it stayed within 64 bits. */
  readonly fits?: Operand;
}
export interface BigintArg extends HeldBigint {
  readonly range: BigintRange;
}

const SIGNED: BigintRange = { min: -(2n ** 63n), max: 2n ** 63n - 1n };
const word = (value: bigint | number): Operand => immediate('i64', value);
const count = (value: number): Operand => immediate('i32', value);

export const needsOwnSign = (range: BigintRange): boolean => range.min < 0n && range.max > SIGNED.max;

const topBit = (code: Assembler, bits: Operand): Operand => code.op('ltS', bits, word(0));

/** The sign of a value in a range, if its bits are enough to tell. */
export function impliedSign(code: Assembler, bits: Operand, range: BigintRange): Operand | undefined {
  if (range.min >= 0n || range.max < 0n) return flag(range.max < 0n);
  return needsOwnSign(range) ? undefined : topBit(code, bits);
}

const withSign = (code: Assembler, bits: Operand, negative: Operand): Operand =>
  isImmediate(negative) && !negative.value ? bits : code.select(negative, code.op('sub', word(0), bits), bits);

const magnitude = (code: Assembler, { bits, negative }: HeldBigint): Operand => withSign(code, bits, negative);

/** A result from its magnitude, which is negated if the flag says so. */
function fromMagnitude(code: Assembler, size: Operand, negate: Operand): Required<HeldBigint> {
  const negative = code.logic('and', negate, code.op('ne', size, word(0)));
  const fits = code.logic('or', code.not(negative), code.op('leU', size, word(2n ** 63n)));
  return { bits: withSign(code, size, negate), negative, fits };
}

function addOrSubtract(code: Assembler, op: 'add' | 'sub', a: HeldBigint, b: HeldBigint): HeldBigint {
  const bits = code.op(op, a.bits, b.bits);
  const carry = op === 'add' ? code.op('ltU', bits, a.bits) : code.op('ltU', a.bits, b.bits);
  // The next word up, in two's complement, has to be nothing but the sign.
  const highOf = (negative: Operand): Operand => code.select(negative, count(-1), count(0));
  const high = code.op(op, code.op(op, highOf(a.negative), highOf(b.negative)), code.select(carry, count(1), count(0)));
  const negative = code.op('ne', high, count(0));
  const fits = code.logic(
    'or',
    code.not(negative),
    code.logic('and', code.op('eq', high, count(-1)), topBit(code, bits)),
  );
  return { bits, negative, fits };
}

function shift(code: Assembler, op: 'shl' | 'shr', a: HeldBigint, by: BigintArg): Operand {
  const short = by.range.max < 64n ? flag(true) : code.op('ltU', by.bits, word(64));
  const places = isImmediate(by.bits)
    ? count(Number(BigInt(by.bits.value) & 63n))
    : code.op('and', code.typed('i32', 'resize', [by.bits]), count(63));
  if (op === 'shl') return code.select(short, code.op('shl', a.bits, places), word(0));
  const shifted = code.select(a.negative, code.op('shrS', a.bits, places), code.op('shrU', a.bits, places));
  return code.select(short, shifted, code.select(a.negative, word(-1), word(0)));
}

export function lowerBigintOp(code: Assembler, op: Op, [a, b]: readonly BigintArg[]): HeldBigint {
  const signIsSound = (bits: Operand, negative: Operand): Operand =>
    code.logic('or', code.not(negative), topBit(code, bits));
  switch (op) {
    case 'add':
    case 'sub':
      return addOrSubtract(code, op, a, b);
    case 'mul': {
      const [x, y] = [magnitude(code, a), magnitude(code, b)];
      const { negative, fits } = fromMagnitude(code, code.op('mul', x, y), code.logic('xor', a.negative, b.negative));
      const narrow = code.op('eq', code.op('mulHighU', x, y), word(0));
      return { bits: code.op('mul', a.bits, b.bits), negative, fits: code.logic('and', narrow, fits) };
    }
    case 'div':
    case 'rem': {
      // Unchecked code may divide by zero, which must not trap.
      const size = magnitude(code, b);
      const divisor = b.range.min > 0n ? size : code.select(code.op('eq', size, word(0)), word(1), size);
      const negate = op === 'div' ? code.logic('xor', a.negative, b.negative) : a.negative;
      return fromMagnitude(code, code.op(`${op}U`, magnitude(code, a), divisor), negate);
    }
    case 'and':
    case 'or':
    case 'xor': {
      const [bits, negative] = [code.op(op, a.bits, b.bits), code.logic(op, a.negative, b.negative)];
      return { bits, negative, fits: signIsSound(bits, negative) };
    }
    case 'shr':
      return { bits: shift(code, op, a, b), negative: a.negative };
    case 'shl': {
      const result = { bits: shift(code, op, a, b), negative: a.negative };
      const reversible = code.op('eq', shift(code, 'shr', result, b), a.bits);
      return { ...result, fits: code.logic('and', reversible, signIsSound(result.bits, a.negative)) };
    }
    case 'asIntN':
    case 'asUintN': {
      const spare = count(64 - Number(b.range.min));
      const whole = Number(b.range.min) === 64;
      const bits = whole ? a.bits : code.op(op === 'asIntN' ? 'shrS' : 'shrU', code.op('shl', a.bits, spare), spare);
      return { bits, negative: op === 'asIntN' ? topBit(code, bits) : flag(false) };
    }
    default:
      return { bits: a.bits, negative: a.negative, fits: flag(op !== 'oversized') };
  }
}

export function compareBigints(code: Assembler, op: Comparison, [a, b]: readonly BigintArg[]): Operand {
  if (isWithin(a.range, SIGNED) && isWithin(b.range, SIGNED))
    return code.op(op === 'eq' ? op : `${op}S`, a.bits, b.bits);
  const signsDiffer = code.logic('xor', a.negative, b.negative);
  const byBits = code.op(op === 'eq' ? op : `${op}U`, a.bits, b.bits);
  return code.select(signsDiffer, op === 'eq' ? flag(false) : a.negative, byBits);
}

export function numberToBigint(code: Assembler, arg: NumberArg): HeldBigint {
  const { operand, range } = arg;
  if (!isFloat(operand) || range.max < 2 ** 63) {
    const bits = convert(code, arg, 'i64');
    return { bits, negative: topBit(code, bits) };
  }
  const x = convert(code, arg, 'f64');
  const negative = code.op('lt', x, immediate('f64', 0));
  const bits = code.select(negative, code.typed('i64', 'convertS', [x]), code.typed('i64', 'convertU', [x]));
  return { bits, negative };
}

export function bigintToNumber(code: Assembler, { bits, negative, range }: BigintArg, result: NumberRange): HeldNumber {
  const type = integerType(result, true);
  if (type)
    return { operand: convert(code, { operand: bits, signed: true, range: result }, type), signed: result.min < 0 };
  const fromSigned = code.typed('f64', 'convertS', [bits]);
  const operand = isWithin(range, SIGNED)
    ? fromSigned
    : code.select(negative, fromSigned, code.typed('f64', 'convertU', [bits]));
  return { operand, signed: true };
}
