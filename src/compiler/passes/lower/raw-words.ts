// The words in which a number or a bigint is recorded for the host. See `recorded.ts`.
//
// A check often compares something cheaper than the value itself, which is then never computed. Recording the value must
// not bring that work back to the path on which the check holds.

import { hexOf, type Operand } from '../../ir/machine.js';
import { ADDEND_SHIFT, NUMBER_FORMS } from '../../recorded.js';
import { immediate, isImmediate, type Assembler } from './assembler.js';
import type { BigintArg } from './bigints.js';
import { offsetSumOf } from './comparisons.js';
import { saturated, type Term } from './indices.js';
import { isFloat } from './numbers.js';

const word = (bits: number | bigint): Operand => immediate('i32', bits);

export function lowerRawWord(code: Assembler, value: Term | BigintArg, part: number, isExact: boolean): Operand {
  if ('bits' in value)
    return part === 0 ? code.select(value.negative, word(1), word(0)) : halfOf(code, value.bits, part);
  const sum = offsetSumOf(value);
  const isSmallSum = sum && Math.abs(sum.addend) < 2 ** (31 - ADDEND_SHIFT);
  const wide = isExact ? undefined : saturated(code, value);
  const { operand, signed } = isSmallSum ? sum.value : wide ? { operand: wide, signed: false } : value;
  if (part > 0) return halfOf(code, operand, part);
  const form = (signed ? operand.type : operand.type.replace('i', 'u')) as (typeof NUMBER_FORMS)[number];
  return word(NUMBER_FORMS.indexOf(form) | (isSmallSum ? sum.addend << ADDEND_SHIFT : 0));
}

/** The low half of a register's bits as part 1, and the high half as part 2. */
function halfOf(code: Assembler, operand: Operand, part: number): Operand {
  const isWide = operand.type.endsWith('64');
  if (part === 2 && !isWide) return word(0);
  if (isImmediate(operand)) {
    const bits = BigInt(isFloat(operand) ? `0x${hexOf(operand)}` : operand.value);
    return word(part === 1 ? bits : bits >> 32n);
  }
  const bits = isFloat(operand) ? code.typed(isWide ? 'i64' : 'i32', 'bitcast', [operand]) : operand;
  return isWide ? code.typed('i32', 'resize', [part === 1 ? bits : code.op('shrU', bits, word(32))]) : bits;
}
