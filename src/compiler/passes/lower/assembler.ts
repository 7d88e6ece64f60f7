import type { Immediate, Instruction, MachineOp, MachineType, Operand, Register } from '../../ir/machine.js';
import { UndoableMap } from '../undoable-map.js';

const COMPARISONS = new Set<MachineOp>(['eq', 'ne', 'lt', 'le', 'ltS', 'ltU', 'leS', 'leU']);

export const isImmediate = (operand: Operand): operand is Immediate => 'value' in operand;

export const flag = (value: boolean): Immediate => ({ type: 'bool', value });

/** A constant operand. An integer is taken modulo its width, and an f32 is rounded. */
export function immediate(type: Exclude<MachineType, 'bool'>, value: number | bigint): Immediate {
  switch (type) {
    case 'i32':
      return { type, value: typeof value === 'bigint' ? Number(BigInt.asIntN(32, value)) : value | 0 };
    case 'i64':
      if (typeof value === 'number') value = BigInt(Math.trunc(Number.isFinite(value) ? value : 0));
      return { type, value: BigInt.asIntN(64, value) };
    default:
      // Every NaN is written as the same one.
      return { type, value: Number.isNaN(value) ? NaN : type === 'f32' ? Math.fround(Number(value)) : Number(value) };
  }
}

/** The operand that leaves the other as it is, for operations on integers. */
const IDENTITIES: Partial<Record<MachineOp, number>> = { add: 0, sub: 0, mul: 1, or: 0, xor: 0, shrU: 0 };
const COMMUTATIVE = new Set<MachineOp>(['add', 'mul', 'or', 'xor']);

/** Writes machine instructions, leaving out the boolean logic and the integer arithmetic that a constant settles. */
export class Assembler {
  instructions: Instruction[] = [];
  #registers = 0;
  /** The conversions already made on this path, by operation, source and type. */
  readonly #conversions = new UndoableMap<string, Register>();

  register(type: MachineType): Register {
    return { id: this.#registers++, type };
  }

  emit(instruction: Instruction): void {
    this.instructions.push(instruction);
  }

  nest(build: () => void): Instruction[] {
    const outer = this.instructions;
    const inner = (this.instructions = []);
    const mark = this.#conversions.mark();
    build();
    this.#conversions.undo(mark);
    this.instructions = outer;
    return inner;
  }

  /** An operation whose result has the type of its first operand, or is a bool if it compares. */
  op(op: MachineOp, ...args: Operand[]): Operand {
    const [a, b] = args;
    const isIdentity = (arg: Operand): boolean =>
      isImmediate(arg) && arg.type.startsWith('i') && Number(arg.value) === IDENTITIES[op];
    if (b && isIdentity(b)) return a;
    if (COMMUTATIVE.has(op) && isIdentity(a)) return b;
    return this.typed(COMPARISONS.has(op) ? 'bool' : args[0].type, op, args);
  }

  typed(type: MachineType, op: MachineOp, args: Operand[], fast = false): Register {
    const out = this.register(type);
    this.emit(fast ? { kind: 'op', op, out, args, fast } : { kind: 'op', op, out, args });
    return out;
  }

  /**
   * Converts a register that is assigned only once, reusing an earlier result. A GPU is slow to convert floats, and its
   * assembler does not reuse a conversion from before a branch.
   */
  convert(type: MachineType, op: MachineOp, from: Register): Register {
    if (type.startsWith('i') && from.type.startsWith('i')) return this.typed(type, op, [from]);
    const key = `${op} ${from.id} ${type}`;
    if (!this.#conversions.get(key)) this.#conversions.set(key, this.typed(type, op, [from]));
    return this.#conversions.get(key)!;
  }

  branch(condition: Operand, then: Instruction[], otherwise: Instruction[] = []): void {
    this.emit({ kind: 'if', condition, then, else: otherwise });
  }

  move(out: Register, value: Operand): void {
    this.emit({ kind: 'op', op: 'move', out, args: [value] });
  }

  select(condition: Operand, then: Operand, otherwise: Operand): Operand {
    if (isImmediate(condition)) return condition.value ? then : otherwise;
    return this.typed(then.type, 'select', [condition, then, otherwise]);
  }

  not(value: Operand): Operand {
    return isImmediate(value) ? flag(!value.value) : this.op('not', value);
  }

  logic(op: 'and' | 'or' | 'xor', a: Operand, b: Operand): Operand {
    if (isImmediate(a) && !isImmediate(b)) return this.logic(op, b, a);
    if (!isImmediate(b)) return this.op(op, a, b);
    if (op === 'xor') return b.value ? this.not(a) : a;
    return b.value === (op === 'and') ? a : b;
  }
}
