import type { Storage } from '../../../schema/storage.js';
import { isFloat, type Access, type AtomicOp, type Space } from '../../ir/machine.js';
import type { Body, Instruction, InstructionOf, Operand, Operation, Register } from '../../ir/machine.js';
import { literal, OPERATIONS, TYPES } from './operations.js';
import { isUpdate, needsWidening, type OpenClTarget } from './target.js';

/** What all the bodies of one program have in common. */
export interface ProgramInfo {
  readonly target: OpenClTarget;
  readonly groupSize: number;
  readonly workItems: number;
  /** How many lanes a work-item runs, at most. */
  readonly passes: number;
  /** The C name of a space's first byte, and the qualifiers of what is there. */
  spaceOf(space: Space): { readonly base: string; readonly qualifiers: string };
}

export const MEMORY_TYPES: Record<Storage, string> = {
  bool: 'uchar',
  i8: 'char',
  u8: 'uchar',
  i16: 'short',
  u16: 'ushort',
  i32: 'uint',
  u32: 'uint',
  i64: 'ulong',
  u64: 'ulong',
  f32: 'float',
  f64: 'double',
};

/** The atomic operations that OpenCL has its own names for. */
const ATOMICS: Partial<Record<AtomicOp, string>> = { exchange: 'xchg', compareExchange: 'cmpxchg' };

const ALL_MEMORY = 'CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE';
const FENCE = `mem_fence(${ALL_MEMORY})`;

/** Writes the body of the kernel or of one function. It is flat, with `goto`, since C compilers limit nesting. */
export class BodyWriter {
  readonly #program: ProgramInfo;
  readonly #registers = new Map<number, Register>();
  readonly #lines: string[] = [];
  /** By register, the line that last assigned it. */
  readonly #assignedAt = new Map<number, number>();
  /** By register, the `fast` multiplication that gave its value since the last label. */
  readonly #products = new Map<number, Operation>();
  /** The registers that have a copy for each pass. */
  readonly #laneState: ReadonlySet<number>;
  #branches = 0;
  #isInPass = false;

  constructor(program: ProgramInfo, laneState: ReadonlySet<number> = new Set()) {
    this.#program = program;
    this.#laneState = laneState;
  }

  sequence(instructions: Body): void {
    for (const instruction of instructions) this.#instruction(instruction);
  }

  operand(operand: Operand): string {
    if ('value' in operand) return literal(operand);
    this.#registers.set(operand.id, operand);
    return `r${operand.id}${this.#laneState.has(operand.id) ? '[pass]' : ''}`;
  }

  /** Returns the body's declarations and statements. */
  finish(parameters: readonly Register[] = []): string[] {
    for (const { id } of parameters) this.#registers.delete(id);
    const declarations = [...this.#registers.values()].map(
      ({ id, type }) => `  ${TYPES[type].held} r${id}${this.#laneState.has(id) ? `[${this.#program.passes}]` : ''};`,
    );
    return [...declarations, ...this.#lines];
  }

  #instruction(instruction: Instruction): void {
    switch (instruction.kind) {
      case 'op':
        this.#assign(instruction.out, this.#fused(instruction) ?? this.#operation(instruction));
        if (instruction.fast && instruction.op === 'mul') this.#products.set(instruction.out.id, instruction);
        return;
      case 'parameter': {
        const { held, bits } = TYPES[instruction.out.type];
        return this.#assign(instruction.out, `as_${held}((${bits})word${instruction.index})`);
      }
      case 'call': {
        const args = ['constants', ...instruction.args.map((arg) => this.operand(arg))];
        return this.#assign(instruction.out, `function${instruction.callee}(${args.join(', ')})`);
      }
      case 'load':
      case 'store':
      case 'atomic':
        return this.#access(instruction);
      case 'if':
        return this.#branch(instruction);
      case 'block':
        this.sequence(instruction.body);
        return this.#label(`label${instruction.label}`);
      case 'loop':
        this.#label(`label${instruction.label}`);
        return this.sequence(instruction.body);
      case 'jump':
        return this.#line(`goto label${instruction.label}`);
      case 'phase':
        return this.#phase(instruction.body);
      case 'barrier':
        if (this.#program.workItems > 1) this.#line(`barrier(${ALL_MEMORY})`);
        return;
      default:
        return instruction satisfies never;
    }
  }

  #operation(operation: Operation): string {
    const { target } = this.#program;
    const { op, out, fast } = operation;
    const args = operation.args.map((arg) => this.operand(arg));
    const [from, to] = [operation.args[0]?.type ?? out.type, out.type];
    const flushes = !target.f32Subnormals && !fast;
    if (flushes && op === 'resize' && isFloat(to)) return `${to === 'f64' ? 'widen' : 'narrow'}(${args[0]})`;
    if (!target.f64 || !needsWidening(operation, target))
      return OPERATIONS[op]({ from, to, args, flushed: flushes && from === 'f32' });
    const [widen, narrow] = flushes ? ['widen', 'narrow'] : ['convert_double', 'convert_float'];
    const wide = args.map((arg) => `${widen}(${arg})`);
    return `${narrow}(${OPERATIONS[op]({ from: 'f64', to: 'f64', args: wide, flushed: false })})`;
  }

  /** Writes a `fast` sum of a product as `mad`, since contraction is off for the whole program. */
  #fused({ op, args, fast }: Operation): string | undefined {
    if (!fast || (op !== 'add' && op !== 'sub')) return undefined;
    const at = ({ id }: Register): number => this.#assignedAt.get(id) ?? -1;
    for (const [side, arg] of args.entries()) {
      const product = 'id' in arg ? this.#products.get(arg.id) : undefined;
      if (!product?.args.every((factor) => 'value' in factor || at(factor) < at(product.out))) continue;
      const [a, b, other] = [...product.args, args[1 - side]].map((each) => this.operand(each));
      const minus = (negated: number): string => (op === 'sub' && side === negated ? '-' : '');
      return `mad(${minus(1)}${a}, ${b}, ${minus(0)}${other})`;
    }
    return undefined;
  }

  #branch({ condition, then, else: otherwise }: InstructionOf<'if'>): void {
    if (then[0]?.kind === 'jump') {
      this.#line(`if (${this.operand(condition)}) goto label${then[0].label}`);
      return this.sequence(otherwise);
    }
    const id = this.#branches++;
    this.#line(`if (!${this.operand(condition)}) goto else${id}`);
    this.sequence(then);
    if (otherwise.length > 0) this.#line(`goto end${id}`);
    this.#label(`else${id}`);
    this.sequence(otherwise);
    if (otherwise.length > 0) this.#label(`end${id}`);
  }

  #phase(body: Body): void {
    const { groupSize, workItems } = this.#program;
    if (workItems === groupSize) return this.sequence(body);
    this.#products.clear();
    this.#lines.push(`  for (pass = 0, lane = get_local_id(0); lane < ${groupSize}u; pass++, lane += ${workItems}u) {`);
    this.#isInPass = true;
    this.sequence(body);
    this.#isInPass = false;
    this.#products.clear();
    this.#lines.push('  }');
  }

  #access(access: Access): void {
    if (access.visibility === 'ordered') this.#line(FENCE);
    if (access.kind === 'store') this.#line(this.#expressionFor(access));
    else this.#assign(access.out, this.#expressionFor(access));
    if (access.visibility === 'ordered') this.#line(FENCE);
  }

  #expressionFor(access: Access): string {
    const isAtomic = access.kind === 'atomic' || isUpdate(access, this.#program.target);
    const { space, offset, displacement, storage } = access.address;
    const { base, qualifiers } = this.#program.spaceOf(space);
    const type = MEMORY_TYPES[storage];
    const pointee = `${isAtomic || access.visibility !== 'plain' ? 'volatile ' : ''}${qualifiers} any_${type}`;
    const pointer = (): string =>
      `(${pointee} *)(${base} + ${this.operand(offset)}${displacement > 0 ? ` + ${displacement}` : ''})`;
    const atomic = (op: AtomicOp, args: readonly string[]): string => {
      const operands = [pointer(), ...args.map((arg) => `(${type})${arg}`)];
      return `${type === 'ulong' ? 'atom' : 'atomic'}_${ATOMICS[op] ?? op}(${operands.join(', ')})`;
    };
    if (access.kind === 'load') return isAtomic ? atomic('or', ['0']) : `*${pointer()}`;
    const args = (access.kind === 'store' ? [access.value] : access.args).map((arg) => this.operand(arg));
    if (access.kind === 'atomic') return atomic(access.op, args);
    return isAtomic ? atomic('exchange', args) : `*${pointer()} = ${args[0]}`;
  }

  #assign(out: Register, expression: string): void {
    this.#products.delete(out.id);
    this.#assignedAt.set(out.id, this.#lines.length);
    const repeats = this.#laneState.has(out.id) && !this.#isInPass;
    const loop = repeats ? `for (pass = 0; pass < ${this.#program.passes}u; pass++) ` : '';
    this.#line(`${loop}${this.operand(out)} = ${expression}`);
  }

  #line(statement: string): void {
    this.#lines.push(`  ${statement};`);
  }

  #label(name: string): void {
    this.#products.clear();
    this.#lines.push(`${name}:;`);
  }
}
