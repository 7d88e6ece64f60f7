// Moves numbers between types of register, and compares them.

import type { MachineOp, NumericType, Operand, Register } from '../../ir/machine.js';
import type { Comparison } from '../../ir/typed.js';
import { fits32Bits, INT32, isSafeIntegers, isWithin, rangeOfValue, UINT32 } from '../ranges/range.js';
import type { NumberRange } from '../ranges/range.js';
import { immediate, isImmediate, type Assembler } from './assembler.js';

/** A number in a register. An i32 is read as unsigned unless `signed`, and an i64 is always signed. */
export interface HeldNumber {
  readonly operand: Operand;
  readonly signed: boolean;
}

/** An operand: a number in a register, with its range at this operation. */
export interface NumberArg extends HeldNumber {
  readonly range: NumberRange;
}

export const constantArg = (value: number): NumberArg => ({
  operand: immediate('f64', value),
  signed: true,
  range: rangeOfValue(value) as NumberRange,
});

export const isFloat = ({ type }: Operand): boolean => type === 'f32' || type === 'f64';

/** The integer register that can hold a range, if any. `exact` says that a -0 would have to be kept. */
export function integerType(range: NumberRange, exact: boolean): 'i32' | 'i64' | undefined {
  if (!isSafeIntegers(range) || (range.negativeZero && exact)) return undefined;
  return fits32Bits(range) ? 'i32' : 'i64';
}

/** Moves a number to another type of register, in which its range fits. An integer may be cut to its low 32 bits. */
export function convert(code: Assembler, { operand, signed, range }: NumberArg, type: NumericType): Operand {
  if (isImmediate(operand)) return immediate(type, operand.value as number);
  if (operand.type === type) return operand;
  const step = (op: MachineOp, from = operand, to = type): Register => code.convert(to, op, from);
  if (!isFloat(operand))
    return step(type === 'i32' ? 'resize' : signed || operand.type === 'i64' ? 'convertS' : 'convertU');
  if (type === 'f32' || type === 'f64') return step('resize');
  return type === 'i64' || isWithin(range, INT32) ? step('convertS') : step('resize', step('convertS', operand, 'i64'));
}

/** JavaScript's ToInt32, which takes any number modulo 2³². */
export function toBits(code: Assembler, arg: NumberArg): Operand {
  const { operand, range } = arg;
  if (isImmediate(operand) || !isFloat(operand) || (!range.nan && range.min > -(2 ** 63) && range.max < 2 ** 63)) {
    return convert(code, arg, 'i32');
  }
  // Scaling by a power of two is exact, and so is this subtraction. An infinity becomes NaN.
  const x = convert(code, arg, 'f64');
  const wraps = code.op('trunc', code.op('mul', x, immediate('f64', 2 ** -32)));
  const rest = code.op('sub', x, code.op('mul', wraps, immediate('f64', 2 ** 32)));
  const bits = code.typed('i32', 'resize', [code.typed('i64', 'convertS', [rest])]);
  return code.select(code.op('eq', rest, rest), bits, immediate('i32', 0));
}

/** The float type for an operation that does not round: f32 if all operands fit it and one is already there. */
export function floatType(args: readonly NumberArg[]): 'f32' | 'f64' {
  return args.every(({ range }) => range.single) && args.some(({ operand }) => operand.type === 'f32') ? 'f32' : 'f64';
}

export function compareNumbers(code: Assembler, op: Comparison, args: readonly NumberArg[]): Operand {
  const all = (bounds: NumberRange): boolean => args.every(({ range }) => isWithin(range, bounds));
  const inIntegers = args.every(
    ({ operand, range }) => isSafeIntegers(range) && (isImmediate(operand) || !isFloat(operand)),
  );
  const type = !inIntegers ? floatType(args) : all(INT32) || all(UINT32) ? 'i32' : 'i64';
  const sign = type === 'i32' && all(UINT32) ? 'U' : 'S';
  return code.op(inIntegers && op !== 'eq' ? `${op}${sign}` : op, ...args.map((arg) => convert(code, arg, type)));
}

export function isInteger(code: Assembler, arg: NumberArg): Operand {
  const type = floatType([arg]);
  const x = convert(code, arg, type);
  return code.op('eq', code.op('sub', x, code.op('trunc', x)), immediate(type, 0));
}

/** Devices make NaNs with different bits, so a canonical one is stored wherever the bits could be read. */
export const withCanonicalNaN = (code: Assembler, float: Operand): Operand =>
  code.select(code.op('eq', float, float), float, immediate(float.type as NumericType, NaN));
