import { STORAGE, type Storage } from '../../../schema/storage.js';
import type { Address, Instruction, NumericType, Operand, Register } from '../../ir/machine.js';
import { operandsOf } from '../../ir/typed.js';
import type { Access, OpStatement, Scalar, Statement, Temp, Variable } from '../../ir/typed.js';
import { isWithin, rangeOfStorage, UINT32 } from '../ranges/range.js';
import type { BigintRange, NumberRange, Range, Ranges } from '../ranges/range.js';
import { Assembler, flag, immediate } from './assembler.js';
import { bigintToNumber, compareBigints, impliedSign, lowerBigintOp, needsOwnSign, numberToBigint } from './bigints.js';
import type { BigintArg, HeldBigint } from './bigints.js';
import { lowerComparison } from './comparisons.js';
import { updateFloat, type FloatUpdate } from './float-atomics.js';
import { splitOffset, type Term } from './indices.js';
import { lowerNumberOp } from './number-ops.js';
import { convert, integerType, isInteger, type HeldNumber, type NumberArg } from './numbers.js';

/** The registers that hold a value. A boolean is a `HeldNumber` in a `bool` register. */
type Held = HeldNumber | HeldBigint;
type Arg = Term | BigintArg;

export function registerType(storage: Storage): NumericType {
  return storage === 'f32' || storage === 'f64' ? storage : STORAGE[storage].bytes === 8 ? 'i64' : 'i32';
}

/** Turns one analysed body into machine instructions, leaving out what can never run. */
export class Lowering {
  readonly #code = new Assembler();
  readonly #ranges: Ranges;
  readonly #exact: ReadonlySet<number>;
  readonly #nextLabel: () => number;
  /** The registers of temps and variables, by id. */
  readonly #held = new Map<number, Held>();
  /** Holds a function's result. */
  readonly result = this.#code.register('f64');

  constructor(ranges: Ranges, exact: ReadonlySet<number>, nextLabel: () => number) {
    this.#ranges = ranges;
    this.#exact = exact;
    this.#nextLabel = nextLabel;
  }

  /** Declares a parameter of a function. */
  receive(parameter: Temp): Register {
    const operand = this.#code.register('f64');
    this.#held.set(parameter.id, { operand, signed: true });
    return operand;
  }

  lower(body: readonly Statement[]): Instruction[] {
    return this.#code.nest(() => this.#lowerAll(body));
  }

  #lowerAll(body: readonly Statement[]): void {
    for (const statement of body) {
      if (!this.#ranges.operands.has(statement)) return;
      this.#lowerStatement(statement, this.#argsOf(statement));
    }
  }

  #argsOf(statement: Statement): Arg[] {
    const ranges = this.#ranges.operands.get(statement)!;
    return operandsOf(statement).map((value, i) => this.#arg(value, ranges[i]));
  }

  #originOf(value: Scalar): ReturnType<Term['origin']> {
    const definition = value.is === 'temp' ? this.#ranges.definitions.get(value.id) : undefined;
    if (!definition || !this.#ranges.operands.has(definition)) return undefined;
    const range = this.#ranges.values.get(definition.out.id) as NumberRange;
    return { op: definition.op, range, args: this.#argsOf(definition) as Term[] };
  }

  #arg(value: Scalar, range: Range): Arg {
    // A temp has no register when it is made on a path that never runs. Its use never runs either.
    const held = value.is === 'temp' && !isKnown(range) ? this.#held.get(value.id) : undefined;
    const known = value.is === 'constant' ? value.value : range.min;
    if (value.kind === 'bigint') {
      const { bits, negative, fits } = (held as HeldBigint | undefined) ?? {
        bits: immediate('i64', known as bigint),
        negative: flag(Number(known) < 0),
      };
      const bounds = range as BigintRange;
      return { bits, negative: impliedSign(this.#code, bits, bounds) ?? negative, fits, range: bounds };
    }
    const number = held as HeldNumber | undefined;
    const operand =
      number?.operand ?? (value.kind === 'boolean' ? flag(Boolean(known)) : immediate('f64', known as number));
    return {
      operand,
      signed: number?.signed ?? true,
      range: range as NumberRange,
      origin: () => this.#originOf(value),
    };
  }

  #lowerStatement(statement: Statement, args: Arg[]): void {
    const code = this.#code;
    const first = args[0] as Term;
    switch (statement.kind) {
      case 'op':
        if (!isKnown(this.#ranges.values.get(statement.out.id)!) || statement.out.kind === 'bigint') {
          this.#held.set(statement.out.id, this.#lowerOp(statement, args));
        }
        return;
      case 'parameter': {
        const { index, storage } = statement;
        return this.#read(statement.out, storage, (out) => ({ kind: 'parameter', out, index }));
      }
      case 'call': {
        const { callee } = statement;
        const operands = args.map((arg) => convert(code, arg as NumberArg, 'f64'));
        return this.#read(statement.out, 'f64', (out) => ({ kind: 'call', out, callee, args: operands }));
      }
      case 'result':
        return code.move(this.result, convert(code, first, 'f64'));
      case 'get':
        return this.#get(statement.out, this.#variable(statement.variable));
      case 'set':
        return this.#set(this.#variable(statement.variable), args[0]);
      case 'load': {
        const { storage, visibility } = statement.access;
        const address = this.#address(statement.access, first);
        return this.#read(statement.out, storage, (out) => ({ kind: 'load', out, address, visibility }));
      }
      case 'store': {
        const { storage, visibility, hidesBits } = statement.access;
        const address = this.#address(statement.access, first);
        return code.emit({ kind: 'store', address, visibility, value: this.#stored(args[1], storage, hidesBits) });
      }
      case 'atomic': {
        const { storage, visibility } = statement.access;
        const address = this.#address(statement.access, first);
        const { op } = statement;
        if (op === 'min' || op === 'max' || storage === 'f32' || storage === 'f64') {
          const update = { op: op as FloatUpdate['op'], address, visibility, nextLabel: this.#nextLabel };
          this.#held.set(statement.out.id, { operand: updateFloat(code, update, args[1] as NumberArg), signed: true });
          return;
        }
        const update = { op, address, visibility, args: args.slice(1).map((arg) => this.#stored(arg, storage)) };
        return this.#read(statement.out, storage, (out) => ({ kind: 'atomic', out, ...update }));
      }
      case 'if':
        if (isKnown(first.range)) return this.#lowerAll(first.range.min ? statement.then : statement.else);
        return code.branch(first.operand, this.lower(statement.then), this.lower(statement.else));
      case 'block':
      case 'loop':
        return code.emit({ kind: statement.kind, label: statement.label, body: this.lower(statement.body) });
      case 'phase':
        return code.emit({ kind: 'phase', body: this.lower(statement.body) });
      case 'jump':
      case 'barrier':
        return code.emit(statement);
    }
  }

  #lowerOp(statement: OpStatement, args: Arg[]): Held {
    const code = this.#code;
    const { op, out } = statement;
    const range = this.#ranges.values.get(out.id) as NumberRange;
    if (out.kind === 'boolean') return { operand: this.#test(statement, args), signed: false };
    if (op === 'toBigint') return numberToBigint(code, args[0] as NumberArg);
    if (op === 'toNumber') return bigintToNumber(code, args[0] as BigintArg, range);
    if (out.kind === 'bigint') return lowerBigintOp(code, op, args as BigintArg[]);
    return lowerNumberOp({ code, statement, args: args as Term[], range, exact: this.#exact.has(out.id) });
  }

  #test({ op, args: [first] }: OpStatement, args: Arg[]): Operand {
    const code = this.#code;
    const [a, b] = args as Term[];
    switch (op) {
      case 'canStillFail':
        return flag(true);
      case 'fits':
        return (this.#held.get((first as Temp).id) as HeldBigint).fits ?? flag(true);
      case 'isInteger':
        return isInteger(code, a);
      case 'not':
        return code.not(a.operand);
      case 'and':
      case 'or':
        return code.logic(op, a.operand, b.operand);
    }
    if (first.kind === 'boolean') return code.not(code.logic('xor', a.operand, b.operand));
    const comparison = op as 'eq' | 'lt' | 'le';
    return first.kind === 'bigint'
      ? compareBigints(code, comparison, args as BigintArg[])
      : lowerComparison(code, comparison, [a, b]);
  }

  /** Binds a temp to what an instruction brings in from memory or a call. */
  #read(temp: Temp, storage: Storage, instruction: (out: Register) => Instruction): void {
    const code = this.#code;
    const out = code.register(registerType(storage));
    code.emit(instruction(out));
    const signed = rangeOfStorage(storage).min < 0;
    if (temp.kind === 'bigint') this.#held.set(temp.id, { bits: out, negative: flag(false) });
    else
      this.#held.set(temp.id, { operand: storage === 'bool' ? code.op('ne', out, immediate('i32', 0)) : out, signed });
  }

  #stored(arg: Arg, storage: Storage, hidesBits = false): Operand {
    const code = this.#code;
    if ('bits' in arg) return arg.bits;
    if (storage === 'bool') return code.select(arg.operand, immediate('i32', 1), immediate('i32', 0));
    const type = registerType(storage);
    const value = convert(code, arg, type);
    // Devices make NaNs with different bits, so a canonical NaN is stored wherever the bits could be read.
    return arg.range.nan && !hidesBits && type !== 'i32'
      ? code.select(code.op('eq', value, value), value, immediate(type, NaN))
      : value;
  }

  #address({ space, displacement, storage }: Access, offset: Term): Address {
    const isNarrow = isWithin(offset.range, UINT32);
    const { constant = 0, rest } = space === 'shared' && isNarrow ? splitOffset(this.#code, offset) : {};
    if (rest && constant <= offset.range.max)
      return { space, displacement: displacement + constant, storage, offset: rest() };
    return { space, displacement, storage, offset: convert(this.#code, offset, isNarrow ? 'i32' : 'i64') };
  }

  #variable({ id, kind }: Variable): Held {
    const code = this.#code;
    if (!this.#held.has(id)) {
      const range = this.#ranges.values.get(id)!;
      if (kind === 'bigint') {
        this.#held.set(id, {
          bits: code.register('i64'),
          negative: needsOwnSign(range as BigintRange) ? code.register('bool') : flag(false),
        });
      } else {
        const { single, fromF32 } = range as NumberRange;
        const type =
          kind === 'boolean'
            ? 'bool'
            : (integerType(range as NumberRange, this.#exact.has(id)) ?? (single && fromF32 ? 'f32' : 'f64'));
        this.#held.set(id, { operand: code.register(type), signed: range.min < 0 });
      }
    }
    return this.#held.get(id)!;
  }

  #get(temp: Temp, variable: Held): void {
    const copy = (operand: Operand): Operand => ('id' in operand ? this.#code.op('move', operand) : operand);
    this.#held.set(
      temp.id,
      'bits' in variable
        ? { bits: copy(variable.bits), negative: copy(variable.negative) }
        : { ...variable, operand: copy(variable.operand) },
    );
  }

  #set(variable: Held, value: Arg): void {
    const code = this.#code;
    if ('bits' in variable) {
      code.move(variable.bits as Register, (value as BigintArg).bits);
      if ('id' in variable.negative) code.move(variable.negative, (value as BigintArg).negative);
    } else {
      const out = variable.operand as Register;
      code.move(out, out.type === 'bool' ? (value as NumberArg).operand : convert(code, value as NumberArg, out.type));
    }
  }
}

/** Whether a range has only one value. */
function isKnown(range: Range): boolean {
  return range.min === range.max && !('nan' in range && (range.nan || range.negativeZero));
}
