import type { MachineOp, NumericType, Operand } from '../../ir/machine.js';
import type { Op, OpStatement } from '../../ir/typed.js';
import { runsInF32, wrapsAt32Bits } from '../ranges/number-ops.js';
import { INT32, isSafeIntegers, isWithin, UINT32, type NumberRange } from '../ranges/range.js';
import { immediate, isImmediate, type Assembler } from './assembler.js';
import { compareNumbers, convert, floatType, integerType, toBits, type HeldNumber, type NumberArg } from './numbers.js';

export interface NumberOperation {
  readonly code: Assembler;
  readonly statement: OpStatement;
  readonly args: readonly NumberArg[];
  readonly range: NumberRange;
  /** Whether a -0 in the result has to be kept. */
  readonly exact: boolean;
  /** The operation that gave the first operand, with its own operands. */
  producer(): { op: Op; args: readonly NumberArg[] } | undefined;
}

const BITWISE: Partial<Record<Op, MachineOp>> = {
  and: 'and',
  or: 'or',
  xor: 'xor',
  imul: 'mul',
  clz: 'clz',
  popcount: 'popcount',
};
const SHIFTS: Partial<Record<Op, MachineOp>> = { shl: 'shl', shr: 'shrS', ushr: 'shrU' };
/** Rounding the f64 result of one of these on f32 operands gives what the f32 operation gives. */
const ROUNDS_ONCE = new Set<Op>(['add', 'sub', 'mul', 'div', 'sqrt']);

/** Picks the narrowest instructions that give JavaScript's answer. */
export function lowerNumberOp(operation: NumberOperation): HeldNumber {
  return { operand: select(operation), signed: operation.range.min < 0 };
}

function select(operation: NumberOperation): Operand {
  const { code, statement, args, range } = operation;
  const { op } = statement;
  const [first] = args;
  if (BITWISE[op]) return code.op(BITWISE[op], ...args.map((arg) => toBits(code, arg)));
  if (SHIFTS[op]) return shift(code, SHIFTS[op], args);
  switch (op) {
    case 'lane':
    case 'group':
    case 'groups':
      return code.typed('i32', op, []);
    case 'clock':
      return code.typed('i32', 'resize', [code.typed('i64', 'clock', [])]);
    case 'assume':
      return convert(code, { ...first, range }, integerType(range, false)!);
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
      return roundToF32(operation);
    default:
      return inIntegers(operation) ?? inFloats(operation);
  }
}

function shift(code: Assembler, op: MachineOp, [value, count]: readonly NumberArg[]): Operand {
  const [bits, by] = [toBits(code, value), toBits(code, count)];
  if (!isImmediate(by)) return code.op(op, bits, code.op('and', by, immediate('i32', 31)));
  const places = Number(by.value) & 31;
  return places === 0 && !isImmediate(bits) ? bits : code.op(op, bits, immediate('i32', places));
}

function remainder({ code, args, range, exact }: NumberOperation): Operand {
  const all = (bounds: NumberRange): boolean => args.every((arg) => isWithin(arg.range, bounds));
  const type = all(UINT32) || (all(INT32) && args[0].range.min > INT32.min) ? 'i32' : 'i64';
  const rest = code.op(all(UINT32) ? 'remU' : 'remS', ...args.map((arg) => convert(code, arg, type)));
  if (!range.negativeZero || !exact) return rest;
  const signedZero = code.op('mul', convert(code, args[0], 'f64'), immediate('f64', 0));
  const asFloat = code.typed('f64', all(UINT32) ? 'convertU' : 'convertS', [rest]);
  return code.select(code.op('eq', rest, immediate(type, 0)), signedZero, asFloat);
}

function roundToF32({ code, args: [value], producer }: NumberOperation): Operand {
  const inner = value.operand.type === 'f64' && !isImmediate(value.operand) ? producer() : undefined;
  if (inner && ROUNDS_ONCE.has(inner.op) && inner.args.every(({ range }) => range.single)) {
    return code.op(inner.op as MachineOp, ...inner.args.map((arg) => convert(code, arg, 'f32')));
  }
  return convert(code, value, 'f32');
}

function inIntegers({ code, statement, args, range, exact, producer }: NumberOperation): Operand | undefined {
  const { op } = statement;
  const wraps = wrapsAt32Bits(
    statement,
    args.map((arg) => arg.range),
  );
  const type = wraps ? 'i32' : integerType(range, exact);
  if (!type) return undefined;
  if (op === 'floor' || op === 'trunc') {
    const inner = producer();
    const whole =
      inner?.op === 'div' && inner.args.every((arg) => isSafeIntegers(arg.range) && isWithin(arg.range, UINT32));
    // Integers this small have no quotient so near a whole number that it rounds up to it.
    if (whole && inner.args[1].range.min > 0)
      return code.op('divU', ...inner.args.map((arg) => convert(code, arg, 'i32')));
  }
  if (!args.every((arg) => isSafeIntegers(arg.range))) return undefined;

  // The result fits, so the bits that a narrow register drops from an operand cannot matter.
  const [a, b] = args.map((arg) => convert(code, arg, type));
  const zero: NumberArg = { operand: immediate('f64', 0), signed: false, range: { ...range, min: 0, max: 0 } };
  const negated = (): Operand => code.op('sub', immediate(type, 0), a);
  switch (op) {
    case 'add':
    case 'sub':
    case 'mul':
      return code.op(op, a, b);
    case 'neg':
      return negated();
    case 'abs':
      return code.select(compareNumbers(code, 'lt', [args[0], zero]), negated(), a);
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

function inFloats({ code, statement, args }: NumberOperation): Operand {
  const { op, fast } = statement;
  const rounds = ROUNDS_ONCE.has(op);
  const type: NumericType = !rounds
    ? floatType(args)
    : runsInF32(
          statement,
          args.map((arg) => arg.range),
        )
      ? 'f32'
      : 'f64';
  const operands = args.map((arg) => convert(code, arg, type));
  return code.typed(type, op as MachineOp, operands, fast === true && rounds);
}
