import { STORAGE, type Storage } from '../../../schema/storage.js';
import type { Address, Assignment, Instruction, NumericType, Operand, Register } from '../../ir/machine.js';
import { operandsOf } from '../../ir/typed.js';
import type { Access, Comparison, OpStatement, Scalar, Statement, Temp, Variable } from '../../ir/typed.js';
import { getOrAdd } from '../../maps.js';
import { isWithin, rangeOfStorage, UINT32 } from '../ranges/range.js';
import type { BigintRange, NumberRange, Range, Ranges } from '../ranges/range.js';
import { Assembler, flag, immediate } from './assembler.js';
import { bigintToNumber, compareBigints, impliedSign, lowerBigintOp, needsOwnSign, numberToBigint } from './bigints.js';
import type { BigintArg, HeldBigint } from './bigints.js';
import { lowerComparison } from './comparisons.js';
import { updateFloat, type FloatUpdate } from './float-atomics.js';
import { splitOffset, type Term } from './indices.js';
import { lowerNumberOp } from './number-ops.js';
import { convert, integerType, isInteger, withCanonicalNaN, type HeldNumber, type NumberArg } from './numbers.js';
import { lowerRawWord } from './raw-words.js';

/** The registers that hold a value. A boolean is a `HeldNumber` in a `bool` register. */
type Held = HeldNumber | HeldBigint;
type Arg = Term | BigintArg;
type WithoutResult<I> = I extends unknown ? Omit<I, 'out'> : never;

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
      if (!this.#ranges.operandsOf(statement)) return;
      this.#lowerStatement(statement, this.#argsOf(statement));
    }
  }

  #argsOf(statement: Statement): Arg[] {
    const ranges = this.#ranges.operandsOf(statement)!;
    return operandsOf(statement).map((value, i) => this.#arg(value, ranges[i]));
  }

  #originOf(value: Scalar): ReturnType<Term['origin']> {
    const definition = value.is === 'temp' ? this.#ranges.definitions.get(value.id) : undefined;
    if (!definition || !this.#ranges.operandsOf(definition)) return undefined;
    const range = this.#ranges.values[definition.out.id] as NumberRange;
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
    const origin = (): ReturnType<Term['origin']> => this.#originOf(value);
    return { operand, signed: number?.signed ?? true, range: range as NumberRange, origin };
  }

  #lowerStatement(statement: Statement, args: Arg[]): void {
    const code = this.#code;
    const first = args[0] as Term;
    switch (statement.kind) {
      case 'op':
        if (!isKnown(this.#ranges.values[statement.out.id]!) || statement.out.kind === 'bigint') {
          this.#held.set(statement.out.id, this.#lowerOp(statement, args));
        }
        return;
      case 'parameter':
        return this.#read(statement.out, statement.storage, { kind: 'parameter', index: statement.index });
      case 'call': {
        const operands = args.map((arg) => convert(code, arg as NumberArg, 'f64'));
        return this.#read(statement.out, 'f64', { kind: 'call', callee: statement.callee, args: operands });
      }
      case 'result':
        return code.move(this.result, convert(code, first, 'f64'));
      case 'get':
        return this.#get(statement.out, this.#variable(statement.variable));
      case 'set':
        return this.#set(this.#variable(statement.variable), args[0]);
      case 'load':
      case 'store':
      case 'atomic': {
        const { storage, visibility, hidesBits } = statement.access;
        const at = { address: this.#address(statement.access, first), visibility };
        const stored = (): Operand[] => args.slice(1).map((arg) => this.#stored(arg, storage, hidesBits));
        if (statement.kind === 'store') return code.emit({ kind: 'store', ...at, value: stored()[0] });
        if (statement.kind === 'load') return this.#read(statement.out, storage, { kind: 'load', ...at });
        const { op, out, callsHost } = statement;
        if (op !== 'min' && op !== 'max' && storage !== 'f32' && storage !== 'f64') {
          return this.#read(out, storage, {
            kind: 'atomic',
            op,
            ...at,
            args: stored(),
            ...(callsHost && { callsHost }),
          });
        }
        const update = { op: op as FloatUpdate['op'], ...at, nextLabel: this.#nextLabel };
        this.#held.set(out.id, { operand: updateFloat(code, update, args[1] as NumberArg), signed: true });
        return;
      }
      case 'if':
        if (isKnown(first.range)) return this.#lowerAll(first.range.min ? statement.then : statement.else);
        return code.branch(first.operand, this.lower(statement.then), this.lower(statement.else));
      case 'block':
      case 'loop': {
        const { kind, label, body, onlyFailuresLeave } = statement;
        return code.emit({ kind, label, body: this.lower(body), ...(onlyFailuresLeave && { onlyFailuresLeave }) });
      }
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
    const range = this.#ranges.values[out.id] as NumberRange;
    if (out.kind === 'boolean') return { operand: this.#test(statement, args), signed: false };
    if (op === 'rawWord' || op === 'exactWord')
      return { operand: lowerRawWord(code, args[0], Number(args[1].range.min), op === 'exactWord'), signed: false };
    if (op === 'toBigint') return numberToBigint(code, args[0] as NumberArg);
    if (op === 'toNumber') return bigintToNumber(code, args[0] as BigintArg, range);
    if (out.kind === 'bigint') return lowerBigintOp(code, op, args as BigintArg[]);
    const operand = lowerNumberOp({ code, statement, args: args as Term[], range, exact: this.#exact.has(out.id) });
    return { operand, signed: range.min < 0 };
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
    const comparison = op as Comparison;
    return first.kind === 'bigint'
      ? compareBigints(code, comparison, args as BigintArg[])
      : lowerComparison(code, comparison, [a, b]);
  }

  /** Binds a temp to what an instruction brings in from memory or a call. */
  #read(temp: Temp, storage: Storage, instruction: WithoutResult<Assignment>): void {
    const code = this.#code;
    const out = code.register(registerType(storage));
    code.emit({ ...instruction, out });
    const operand = storage === 'bool' ? code.op('ne', out, immediate('i32', 0)) : out;
    const signed = rangeOfStorage(storage).min < 0;
    this.#held.set(temp.id, temp.kind === 'bigint' ? { bits: out, negative: flag(false) } : { operand, signed });
  }

  #stored(arg: Arg, storage: Storage, hidesBits?: boolean): Operand {
    const code = this.#code;
    if ('bits' in arg) return arg.bits;
    if (storage === 'bool') return code.select(arg.operand, immediate('i32', 1), immediate('i32', 0));
    const type = registerType(storage);
    const value = convert(code, arg, type);
    return arg.range.nan && !hidesBits && type !== 'i32' ? withCanonicalNaN(code, value) : value;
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
    return getOrAdd(this.#held, id, () => {
      if (kind === 'bigint') {
        const hasSign = needsOwnSign(this.#ranges.values[id] as BigintRange);
        return { bits: code.register('i64'), negative: hasSign ? code.register('bool') : flag(false) };
      }
      const range = this.#ranges.values[id] as NumberRange;
      const float = range.single && range.fromF32 ? 'f32' : 'f64';
      const type = kind === 'boolean' ? 'bool' : (integerType(range, this.#exact.has(id)) ?? float);
      return { operand: code.register(type), signed: range.min < 0 };
    });
  }

  #get(temp: Temp, variable: Held): void {
    const copy = (operand: Operand): Operand => ('id' in operand ? this.#code.op('move', operand) : operand);
    if ('bits' in variable) this.#held.set(temp.id, { bits: copy(variable.bits), negative: copy(variable.negative) });
    else this.#held.set(temp.id, { ...variable, operand: copy(variable.operand) });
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
