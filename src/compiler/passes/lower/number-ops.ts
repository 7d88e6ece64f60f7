import { ROUNDS_ONCE, type MachineOp, type Operand } from '../../ir/machine.js';
import type { Op, OpStatement } from '../../ir/typed.js';
import { runsInF32, wrapsAt32Bits } from '../ranges/number-ops.js';
import { INT32, isSafeIntegers, isUnbounded, isWithin, UINT32, type NumberRange } from '../ranges/range.js';
import { immediate, isImmediate, type Assembler } from './assembler.js';
import { narrowIndex, type Term } from './indices.js';
import { compareNumbers, constantArg, convert, floatType, integerType, toBits } from './numbers.js';
import type { HeldNumber, NumberArg } from './numbers.js';
import { isPowerOfTwo, roundedQuotient } from './quotients.js';

interface NumberOperation {
  readonly code: Assembler;
  readonly statement: OpStatement;
  readonly args: readonly Term[];
  readonly range: NumberRange;
  /** Whether a -0 in the result has to be kept. */
  readonly exact: boolean;
}

/** The operations on 32 bits that are one instruction of the same name. */
const BITWISE = new Set<Op>(['and', 'or', 'xor', 'clz', 'popcount']);
const SHIFTS: Partial<Record<Op, MachineOp>> = { shl: 'shl', shr: 'shrS', ushr: 'shrU' };
/** The operations for which rounding the result is the same as rounding the operands. */
const COMMUTES_WITH_ROUNDING = new Set<Op>(['neg', 'abs', 'min', 'max']);
/** How deep `roundedInF32` looks. Terms may share their parts, so the work has to be bounded. */
const MAX_ROUNDED_DEPTH = 4;

const rangeOf = ({ range }: NumberArg): NumberRange => range;

const withRange = ({ operand, signed }: HeldNumber, range: NumberRange): NumberArg => ({ operand, signed, range });

/** Picks the narrowest instructions that give JavaScript's answer. */
export function lowerNumberOp(operation: NumberOperation): Operand {
  const { code, statement, args, range } = operation;
  const { op } = statement;
  const [first] = args;
  if (BITWISE.has(op) || op === 'imul' || SHIFTS[op]) {
    const bits = args.map((arg) => toBits(code, withRange(roundedQuotient(code, 'trunc', arg) ?? arg, arg.range)));
    return SHIFTS[op] ? shift(code, SHIFTS[op], bits) : code.op(op === 'imul' ? 'mul' : (op as MachineOp), ...bits);
  }
  switch (op) {
    case 'lane':
    case 'group':
    case 'groups':
      return code.typed('i32', op, []);
    case 'clock':
      return code.typed('i32', 'resize', [code.typed('i64', 'clock', [])]);
    case 'assume':
      return (
        (isWithin(range, UINT32) && narrowIndex(code, first)) ||
        convert(code, withRange(first, range), integerType(range, false)!)
      );
    case 'highWord':
    case 'lowWord': {
      const bits = code.typed('i64', 'bitcast', [convert(code, first, 'f64')]);
      return code.typed('i32', 'resize', [op === 'lowWord' ? bits : code.op('shrU', bits, immediate('i32', 32))]);
    }
    case 'fromWords': {
      const [high, low] = args.map((arg) => code.typed('i64', 'convertU', [toBits(code, arg)]));
      return code.typed('f64', 'bitcast', [code.op('or', code.op('shl', high, immediate('i32', 32)), low)]);
    }
    case 'rem':
      return remainder(operation);
    case 'fround':
      return roundedInF32(code, first, 0)?.() ?? convert(code, first, 'f32');
    default:
      return inIntegers(operation) ?? inFloats(operation);
  }
}

function shift(code: Assembler, op: MachineOp, [bits, by]: readonly Operand[]): Operand {
  if (!isImmediate(by)) return code.op(op, bits, code.op('and', by, immediate('i32', 31)));
  const places = Number(by.value) & 31;
  return places === 0 && !isImmediate(bits) ? bits : code.op(op, bits, immediate('i32', places));
}

function remainder({ code, args, range, exact }: NumberOperation): Operand {
  const all = (bounds: NumberRange): boolean => args.every((arg) => isWithin(arg.range, bounds));
  const type = all(UINT32) || (all(INT32) && args[0].range.min > INT32.min) ? 'i32' : 'i64';
  const [a, b] = args.map((arg) => convert(code, arg, type));
  const isMask = all(UINT32) && isPowerOfTwo(args[1].range);
  const rest = isMask
    ? code.op('and', a, immediate('i32', args[1].range.min - 1))
    : code.op(all(UINT32) ? 'remU' : 'remS', a, b);
  if (!range.negativeZero || !exact) return rest;
  const signedZero = code.op('mul', convert(code, args[0], 'f64'), immediate('f64', 0));
  const asFloat = code.typed('f64', all(UINT32) ? 'convertU' : 'convertS', [rest]);
  return code.select(code.op('eq', rest, immediate(type, 0)), signedZero, asFloat);
}

/** A way to compute a term's nearest f32 with no f64, if there is one. */
function roundedInF32(code: Assembler, term: Term, depth: number): (() => Operand) | undefined {
  if (term.operand.type !== 'f64' || isImmediate(term.operand)) return () => convert(code, term, 'f32');
  const origin = depth < MAX_ROUNDED_DEPTH ? term.origin() : undefined;
  if (!origin) return undefined;
  const { op, args } = origin;
  if (ROUNDS_ONCE.has(op) && args.every(({ range }) => range.single)) {
    return () => code.op(op as MachineOp, ...args.map((arg) => convert(code, arg, 'f32')));
  }
  const parts = COMMUTES_WITH_ROUNDING.has(op) && args.map((arg) => roundedInF32(code, arg, depth + 1));
  if (!parts || !parts.every((part) => part !== undefined)) return undefined;
  return () => code.op(op as MachineOp, ...parts.map((part) => part()));
}

function inIntegers(operation: NumberOperation): Operand | undefined {
  const { code, statement, args, range, exact } = operation;
  const { op } = statement;
  const type = wrapsAt32Bits(statement, args.map(rangeOf)) ? 'i32' : integerType(range, exact);
  if (!type) return undefined;
  const quotient = (op === 'floor' || op === 'ceil' || op === 'trunc') && roundedQuotient(code, op, args[0]);
  if (quotient) return convert(code, withRange(quotient, range), type);
  if (!args.every((arg) => isSafeIntegers(arg.range))) return undefined;

  // The result fits, so the bits that a narrow register drops from an operand cannot matter.
  const [a, b] = args.map((arg) => convert(code, arg, type));
  const negated = (): Operand => code.op('sub', immediate(type, 0), a);
  switch (op) {
    case 'add':
    case 'sub':
    case 'mul':
      return code.op(op, a, b);
    case 'neg':
      return negated();
    case 'abs':
      return code.select(compareNumbers(code, 'lt', [args[0], constantArg(0)]), negated(), a);
    case 'min':
    case 'max':
      return code.select(compareNumbers(code, 'lt', op === 'min' ? args : args.toReversed()), a, b);
    case 'floor':
    case 'ceil':
    case 'trunc':
      return a;
    default:
      return undefined;
  }
}

function inFloats({ code, statement, args, range }: NumberOperation): Operand {
  const { op, fast } = statement;
  const rounds = ROUNDS_ONCE.has(op);
  const type = !rounds ? floatType(args) : runsInF32(statement, args.map(rangeOf)) ? 'f32' : 'f64';
  const operands = args.map((arg) => convert(code, arg, type));
  // Fusing changes a result slightly, which could take it out of a range that was used to drop a check.
  return code.typed(type, op as MachineOp, operands, fast === true && rounds && isUnbounded(range));
}
