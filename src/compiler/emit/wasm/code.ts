import { STORAGE } from '../../../schema/storage.js';
import type { Access, Address, Instruction, InstructionOf, Operand, Operation, Space } from '../../ir/machine.js';
import { branchIf, call, constant, get, i32, i64, loop, select, set, tee, unsigned, type Bytes } from './binary.js';
import { FlowWriter, unsupported, type Step } from './flow.js';
import type { Lifetimes } from './lifetimes.js';
import type { Locals } from './locals.js';
import { HOST_FUNCTION } from './module.js';
import { ACCESS, ATOMIC_PREFIX, ATOMICS, CONVERSIONS, OPS, WRAP, type ByType } from './opcodes.js';
import { runInBatches, type Effect, type Push, type ScalarCode } from './vector/batch.js';
import { LANE, vectorOpcodeOf } from './vector/opcodes.js';
import type { Plan } from './vector/plan.js';

/** The code that pushes values from outside the function: addresses of spaces, and facts about the launch. */
export interface Environment {
  base(space: Space): Bytes;
  /** How many functions the module imports. Its own are numbered after those. */
  readonly imported: number;
  /** Absent in a `MachineFunction`. */
  readonly launch?: {
    parameter(index: number): Bytes;
    group: Bytes;
    groups: Bytes;
    groupSize: number;
    runsAlone: boolean;
    /** The plans of the phases that run in SIMD batches. */
    plans: ReadonlyMap<Instruction, Plan>;
    undoLog: Bytes;
  };
}

const BITS = { f32: 'i32', f64: 'i64' } as const;

const isConstant = (operand: Operand, value: number): boolean => 'value' in operand && operand.value === value;

/** Adds one to a counter, and repeats the innermost loop while it is below a limit. */
export const repeatWhileBelow = (counter: number, limit: Bytes): Bytes =>
  branchIf([get(counter), i32(1), OPS.add.i32, tee(counter), limit, OPS.ltU.i32], 0);

/** Translates the instructions of one function. */
export class CodeWriter extends FlowWriter implements ScalarCode {
  readonly #locals: Locals;
  readonly #lifetimes: Lifetimes;
  readonly #environment: Environment;
  #lane: number | undefined;

  constructor(locals: Locals, lifetimes: Lifetimes, environment: Environment) {
    super();
    this.#locals = locals;
    this.#lifetimes = lifetimes;
    this.#environment = environment;
  }

  get #launch(): NonNullable<Environment['launch']> {
    return this.#environment.launch ?? unsupported('launch to refer to inside a function');
  }

  /** Pushes an operand from its own local. A batch keeps its registers elsewhere, and has other ways to push them. */
  readonly #push: Push = (operand) => ('id' in operand ? get(this.#locals.of(operand)) : constant(operand));

  protected step(instruction: Step): Bytes {
    switch (instruction.kind) {
      case 'store':
        return this.effectOf(instruction, this.#push);
      case 'if': {
        const [test, [first]] = [this.#push(instruction.condition), instruction.then];
        const onlyJumps = first?.kind === 'jump' && instruction.else.length === 0;
        return onlyJumps ? branchIf(test, this.depthOf(first.label)) : this.arms(test, instruction);
      }
      case 'phase':
        return this.#phase(instruction);
      case 'barrier':
        return [];
      default:
        // Every operand is read before the result is set, so the two may share a local.
        return [this.effectOf(instruction, this.#push), set(this.#locals.of(instruction.out))];
    }
  }

  effectOf(instruction: Effect, push: Push): Bytes {
    switch (instruction.kind) {
      case 'op':
        return this.#op(instruction, instruction.args.map(push));
      case 'parameter':
        return this.#launch.parameter(instruction.index);
      case 'call':
        return call(this.#environment.imported + instruction.callee, instruction.args.map(push));
      default:
        return this.#access(instruction, push);
    }
  }

  pointerTo({ space, offset }: Address, push: Push): Bytes {
    return [this.#environment.base(space), push(offset), offset.type === 'i64' ? WRAP : [], OPS.add.i32];
  }

  #phase(phase: InstructionOf<'phase'>): Bytes {
    const { groupSize, plans, undoLog } = this.#launch;
    if (groupSize === 1) return this.write(phase.body);
    const lane = (this.#lane ??= this.#locals.add('i32'));
    const saved = [...this.#lifetimes.overwritten.get(phase)!].map((register) => ({
      local: this.#locals.of(register),
      copy: this.#locals.add(register.type),
    }));
    const restore = saved.map(({ local, copy }) => [get(copy), set(local)]);
    const runSingly = (limit: Bytes): Bytes => loop([restore, this.nested(phase.body), repeatWhileBelow(lane, limit)]);
    const plan = saved.length === 0 && plans.get(phase);
    if (plan) return runInBatches({ plan, groupSize, lane, undoLog, runSingly }, this.#locals, this);
    return [saved.map(({ local, copy }) => [get(local), set(copy)]), i32(0), set(lane), runSingly(i32(groupSize))];
  }

  #op({ op, out, args }: Operation, pushed: Bytes[]): Bytes {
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
      case 'select':
        // A bool is 0 or 1 already.
        if (out.type === 'i32' && isConstant(args[1], 1) && isConstant(args[2], 0)) return a;
        if (!float) return select(a, b, c);
        return [select(a, [b, OPS.bitcast[float]], [c, OPS.bitcast[float]]), OPS.bitcast[BITS[float]]];
      case 'min':
      case 'max':
        if (!float) break;
        return [a, LANE[float].splat, b, LANE[float].splat, vectorOpcodeOf(op, float)!, LANE[float].extract, 0];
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

  #access(access: Access, push: Push): Bytes {
    const { space, offset, displacement, storage } = access.address;
    const { bytes } = STORAGE[storage];
    const pointer = 'id' in offset ? this.pointerTo(access.address, push) : this.#environment.base(space);
    const fixed = 'id' in offset ? 0 : Number(BigInt.asUintN(32, BigInt(offset.value)));
    const immediates = [Math.log2(bytes), unsigned(fixed + displacement)];
    // One thread runs a whole group, so nothing in `shared` needs an atomic instruction.
    const isPrivate = space === 'shared' || (access.visibility === 'device' && this.#environment.launch?.runsAlone);
    const isContended = !isPrivate && (access.kind === 'atomic' || access.visibility !== 'plain');
    if (access.kind !== 'atomic') {
      const value = access.kind === 'store' ? push(access.value) : [];
      if (!isContended) return [pointer, value, ACCESS[storage][access.kind], immediates];
      const atomic = ACCESS[storage].atomic ?? unsupported(`atomic access to ${storage}`);
      const extend = (access.kind === 'load' && atomic.extend) || [];
      return [pointer, value, ATOMIC_PREFIX, atomic[access.kind], immediates, extend];
    }

    const { op } = access;
    const type = bytes === 8 ? 'i64' : 'i32';
    const pushed = access.args.map(push);
    if (access.callsHost) return call(HOST_FUNCTION, [[pointer, i32(fixed + displacement), OPS.add.i32], ...pushed]);
    if (isContended) return [pointer, pushed, ATOMIC_PREFIX, ATOMICS[op][type], immediates];
    const old = this.#locals.scratch(type);
    const [a, b] = pushed;
    let updated = a;
    if (op === 'compareExchange') updated = select([get(old), a, OPS.eq[type]], b, get(old));
    else if (op !== 'exchange') updated = [get(old), a, OPS[op][type]];
    const { load, store } = ACCESS[type];
    return [pointer, load, immediates, set(old), pointer, updated, store, immediates, get(old)];
  }
}
