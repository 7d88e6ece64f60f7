import { GpuActorsError } from '../../../base/errors.js';
import { STORAGE } from '../../../schema/storage.js';
import type {
  Address,
  Body,
  Instruction,
  InstructionOf,
  Operand,
  Operation,
  Space,
  Visibility,
} from '../../ir/machine.js';
import {
  BLOCK,
  BRANCH,
  BRANCH_IF,
  CALL,
  constant,
  ELSE,
  END,
  get,
  i32,
  i64,
  IF,
  LOOP,
  SELECT,
  set,
  tee,
  unsigned,
} from './binary.js';
import type { Bytes } from './binary.js';
import type { Lifetimes } from './lifetimes.js';
import type { Locals } from './locals.js';
import { ACCESS, ATOMIC_PREFIX, ATOMICS, CONVERSIONS, FLOATS, OPS, WRAP, type ByType } from './opcodes.js';
import { runInBatches, type ScalarCode } from './vector/batch.js';
import type { Plan } from './vector/plan.js';

/** The code that pushes values from outside the function: addresses of spaces, and facts about the launch. */
export interface Environment {
  base(space: Space): Bytes;
  /** Absent in a `MachineFunction`. */
  readonly launch?: {
    parameter(index: number): Bytes;
    group: Bytes;
    groups: Bytes;
    groupSize: number;
    /** The plans of the phases that run in SIMD batches. */
    plans: ReadonlyMap<Instruction, Plan>;
    undoLog: Bytes;
  };
}

function unsupported(what: string): never {
  throw new GpuActorsError('COMPILE_ERROR', `WebAssembly has no ${what}, so this kernel cannot run on the CPU.`);
}

/** Adds one to a counter, and repeats the innermost loop while it is below a limit. */
export const repeatWhileBelow = (counter: number, limit: Bytes): Bytes => [
  [get(counter), i32(1), OPS.add.i32, tee(counter)],
  [limit, OPS.ltU.i32, BRANCH_IF, 0],
];

/** Translates the instructions of one function. */
export class CodeWriter {
  readonly #locals: Locals;
  readonly #lifetimes: Lifetimes;
  readonly #environment: Environment;
  /** The enclosing constructs, innermost last. Only blocks and loops have labels. */
  readonly #labels: (number | undefined)[] = [];
  #lane: number | undefined;

  constructor(locals: Locals, lifetimes: Lifetimes, environment: Environment) {
    this.#locals = locals;
    this.#lifetimes = lifetimes;
    this.#environment = environment;
  }

  write(body: Body): Bytes {
    return body.map((instruction) => this.#instruction(instruction));
  }

  get #launch(): NonNullable<Environment['launch']> {
    return this.#environment.launch ?? unsupported('launch to refer to inside a function');
  }

  #push = (operand: Operand): Bytes => ('id' in operand ? get(this.#locals.of(operand)) : constant(operand));

  #pushingBy(push: (operand: Operand) => Bytes, write: () => Bytes): Bytes {
    const usual = this.#push;
    this.#push = push;
    const code = write();
    this.#push = usual;
    return code;
  }

  readonly #oneLane: ScalarCode = {
    effectOf: (instruction, push) =>
      this.#pushingBy(push, () => (instruction.kind === 'store' ? this.#store(instruction) : this.#value(instruction))),
    pointerTo: ({ space, offset, displacement }, push) => [
      [this.#environment.base(space), push(offset), offset.type === 'i64' ? WRAP : [], OPS.add.i32],
      displacement === 0 ? [] : [i32(displacement), OPS.add.i32],
    ],
  };

  #instruction(instruction: Instruction): Bytes {
    switch (instruction.kind) {
      case 'store':
        return this.#store(instruction);
      case 'if':
        return this.#if(instruction);
      case 'block':
      case 'loop':
        return [instruction.kind === 'loop' ? LOOP : BLOCK, this.#nested(instruction.body, instruction.label), END];
      case 'jump':
        return [BRANCH, this.#depthOf(instruction.label)];
      case 'phase':
        return this.#phase(instruction);
      case 'barrier':
        return [];
      default:
        // Every operand is read before the result is set, so the two may share a local.
        return [this.#value(instruction), set(this.#locals.of(instruction.out))];
    }
  }

  #value(instruction: Extract<Instruction, { out: unknown }>): Bytes {
    switch (instruction.kind) {
      case 'op':
        return this.#op(instruction);
      case 'parameter':
        return this.#launch.parameter(instruction.index);
      case 'call':
        return [instruction.args.map(this.#push), CALL, unsigned(instruction.callee)];
      case 'load':
        return this.#load(instruction);
      case 'atomic':
        return this.#atomic(instruction);
    }
  }

  #nested(body: Body, label?: number): Bytes {
    this.#labels.push(label);
    const code = this.write(body);
    this.#labels.pop();
    return code;
  }

  #depthOf(label: number): Bytes {
    const position = this.#labels.lastIndexOf(label);
    return position < 0 ? unsupported('jump into a block') : unsigned(this.#labels.length - 1 - position);
  }

  #if({ condition, then, else: otherwise }: InstructionOf<'if'>): Bytes {
    if (then[0]?.kind === 'jump' && otherwise.length === 0) {
      return [this.#push(condition), BRANCH_IF, this.#depthOf(then[0].label)];
    }
    const test = this.#push(condition);
    return [test, IF, this.#nested(then), otherwise.length ? [ELSE, this.#nested(otherwise)] : [], END];
  }

  #phase(phase: InstructionOf<'phase'>): Bytes {
    const { groupSize, plans, undoLog } = this.#launch;
    if (groupSize === 1) return this.write(phase.body);
    const lane = (this.#lane ??= this.#locals.add('i32'));
    const saved = [...this.#lifetimes.overwritten.get(phase)!].map((register) => ({
      local: this.#locals.of(register),
      copy: this.#locals.add(register.type),
    }));
    const runSingly = (limit: Bytes): Bytes => [
      [LOOP, saved.map(({ local, copy }) => [get(copy), set(local)])],
      [this.#nested(phase.body), repeatWhileBelow(lane, limit), END],
    ];
    const plan = saved.length === 0 && plans.get(phase);
    if (plan) return runInBatches({ plan, groupSize, lane, undoLog, runSingly }, this.#locals, this.#oneLane);
    return [saved.map(({ local, copy }) => [get(local), set(copy)]), i32(0), set(lane), runSingly(i32(groupSize))];
  }

  #op({ op, out, args }: Operation): Bytes {
    const pushed = args.map(this.#push);
    const [a, b, c] = pushed;
    const type = args[0]?.type;
    const float = this.#branchFreeFloat(out, args);
    switch (op) {
      case 'lane':
        return this.#lane === undefined ? i32(0) : get(this.#lane);
      case 'group':
      case 'groups':
        return this.#launch[op];
      case 'clock':
        return unsupported('clock');
      case 'mulHighU':
        return this.#mulHigh(a, b);
      case 'convertS':
      case 'convertU':
        return [a, CONVERSIONS[op][type]?.[out.type] ?? unsupported(`${op} from ${type} to ${out.type}`)];
      case 'select': {
        if (!float) return [b, c, a, SELECT];
        const { bits } = FLOATS[float];
        return [b, OPS.bitcast[float], c, OPS.bitcast[float], a, SELECT, OPS.bitcast[bits]];
      }
      case 'min':
      case 'max':
        if (float) return [a, FLOATS[float].splat, b, FLOATS[float].splat, FLOATS[float][op], FLOATS[float].firstLane];
    }
    return [pushed, (OPS[op] as ByType<Bytes>)[type] ?? unsupported(`${op} of ${type}`)];
  }

  /**
   * The float type of a `select`, `min` or `max` that should avoid branches. V8 compiles these to branches, which are
   * several times slower on unpredictable data than the integer and vector forms. Those have more latency, so an
   * accumulator keeps the branches, as does the test for NaN before a store.
   */
  #branchFreeFloat({ type }: Operand, args: readonly Operand[]): 'f32' | 'f64' | undefined {
    if (type !== 'f32' && type !== 'f64') return undefined;
    const keepsBranches = (arg: Operand): boolean =>
      'id' in arg ? this.#lifetimes.byId.get(arg.id)!.carried : Number.isNaN(arg.value);
    return args.some(keepsBranches) ? undefined : type;
  }

  /** Long multiplication on 32-bit halves, in an order that cannot overflow. */
  #mulHigh(a: Bytes, b: Bytes): Bytes {
    const low = (value: Bytes) => [value, i64(0xffff_ffffn), OPS.and.i64];
    const high = (value: Bytes) => [value, i32(32), OPS.shrU.i64];
    const times = (x: Bytes, y: Bytes) => [x, y, OPS.mul.i64];
    const plus = (x: Bytes, y: Bytes) => [x, y, OPS.add.i64];
    const middle = this.#locals.scratch('i64');
    return [
      [plus(times(high(a), low(b)), high(times(low(a), low(b)))), set(middle)],
      plus(plus(times(high(a), high(b)), high(get(middle))), high(plus(times(low(a), high(b)), low(get(middle))))),
    ];
  }

  /** The code that pushes an address, and the alignment and displacement that follow an opcode. */
  #locate({ space, offset, displacement, storage }: Address): [pointer: Bytes, immediates: Bytes] {
    const base = this.#environment.base(space);
    const alignment = Math.log2(STORAGE[storage].bytes);
    if ('id' in offset) {
      const pointer = [base, this.#push(offset), offset.type === 'i64' ? WRAP : [], OPS.add.i32];
      return [pointer, [alignment, unsigned(displacement)]];
    }
    return [base, [alignment, unsigned(Number(BigInt.asUintN(32, BigInt(offset.value))) + displacement)]];
  }

  #load({ address, visibility }: InstructionOf<'load'>): Bytes {
    const [pointer, immediates] = this.#locate(address);
    if (!isContended(address, visibility)) return [pointer, ACCESS[address.storage].load, immediates];
    const { load, extend = [] } = atomicAccess(address);
    return [pointer, ATOMIC_PREFIX, load, immediates, extend];
  }

  #store({ address, value, visibility }: InstructionOf<'store'>): Bytes {
    const [pointer, immediates] = this.#locate(address);
    const opcode = isContended(address, visibility)
      ? [ATOMIC_PREFIX, atomicAccess(address).store]
      : ACCESS[address.storage].store;
    return [pointer, this.#push(value), opcode, immediates];
  }

  #atomic({ op, address, args }: InstructionOf<'atomic'>): Bytes {
    const [pointer, immediates] = this.#locate(address);
    const type = STORAGE[address.storage].bytes === 8 ? 'i64' : 'i32';
    const pushed = args.map(this.#push);
    if (isContended(address, 'ordered')) return [pointer, pushed, ATOMIC_PREFIX, ATOMICS[op][type], immediates];

    const old = this.#locals.scratch(type);
    const [a, b] = pushed;
    let updated = a;
    if (op === 'compareExchange') updated = [b, get(old), get(old), a, OPS.eq[type], SELECT];
    else if (op !== 'exchange') updated = [get(old), a, OPS[op][type]];
    const { load, store } = ACCESS[type];
    return [pointer, load, immediates, set(old), pointer, updated, store, immediates, get(old)];
  }
}

/** Whether an access needs an atomic instruction. One thread runs a whole group, so none in `shared` does. */
const isContended = ({ space }: Address, visibility: Visibility): boolean =>
  visibility !== 'plain' && space !== 'shared';

const atomicAccess = ({ storage }: Address) => ACCESS[storage].atomic ?? unsupported(`atomic access to ${storage}`);
