// Emits SIMD code that runs a batch of consecutive lanes at once.

import { STORAGE } from '../../../../schema/storage.js';
import type { Address, Assignment, Body, InstructionOf, Operand, Operation, Register } from '../../../ir/machine.js';
import { block, branch, branchIf, get, i32, i64, ifElse, loop, select, set, type Bytes } from '../binary.js';
import { FlowWriter, type Step } from '../flow.js';
import type { Locals } from '../locals.js';
import { ACCESS, EXTEND_U, OPS } from '../opcodes.js';
import { partsOf, range, V128, WIDTH } from './opcodes.js';
import type { Plan } from './plan.js';
import { BAIL_OUT } from './simplify.js';
import { UNIFORM, varies } from './strides.js';
import { undoLogAt, type UndoLog } from './undo-log.js';
import { blend, pack, spread, Values, type Vectors } from './values.js';

export type Push = (operand: Operand) => Bytes;
export type Effect = Assignment | InstructionOf<'store'>;

/** The code for one lane, with its operands pushed by `push`. */
export interface ScalarCode {
  /** The code for an instruction's result, or for a store. */
  effectOf(instruction: Effect, push: Push): Bytes;
  /** Pushes an address, without its displacement. */
  pointerTo(address: Address, push: Push): Bytes;
}

export interface Phase {
  readonly plan: Plan;
  readonly groupSize: number;
  /** The local that holds the next lane to run. */
  readonly lane: number;
  /** Pushes the address of `UNDO_LOG_BYTES`. */
  readonly undoLog: Bytes;
  /** Runs lanes one at a time, and at least one, until `lane` reaches the limit. */
  runSingly(limit: Bytes): Bytes;
}

const MEMORY_PAGES = [0x3f, 0];
const VECTOR_BYTES = 16;

/**
 * Runs a phase in batches, assuming that their lanes take the same path. A batch whose lanes diverge is undone and run
 * a lane at a time. Each further divergence in a row runs four times as many lanes that way.
 */
export function runInBatches(phase: Phase, locals: Locals, scalar: ScalarCode): Bytes {
  const { plan, lane } = phase;
  const [singles, limit] = [locals.add('i32'), locals.add('i32')];
  const log = undoLogAt(phase.undoLog, locals.add('i32'));
  const size = i32(phase.groupSize);
  const batches = loop([
    [log.clear, branchIf([i32(phase.groupSize - WIDTH), get(lane), OPS.ltU.i32], 1)],
    new BatchWriter(plan, locals, scalar, log).write(plan.body),
    [get(lane), i32(WIDTH), OPS.add.i32, set(lane), i32(WIDTH), set(singles), branch(0)],
  ]);
  const singly = [
    [get(lane), get(singles), OPS.add.i32, set(limit), get(singles), i32(2), OPS.shl.i32, set(singles)],
    [select([get(limit), size, OPS.ltU.i32], get(limit), size), set(limit), phase.runSingly(get(limit)), branch(1)],
  ];
  const all = loop([block(batches), log.undo, ifElse([get(lane), size, OPS.ltU.i32], singly)]);
  return [i32(0), set(lane), i32(WIDTH), set(singles), all];
}

class BatchWriter extends FlowWriter {
  readonly #plan: Plan;
  readonly #locals: Locals;
  readonly #scalar: ScalarCode;
  readonly #log: UndoLog;
  readonly #values: Values;
  protected override readonly labels: (number | undefined)[] = [BAIL_OUT, undefined];
  /** The innermost blended arm, the lanes that take it, and how many constructs enclose it. */
  #blended: { arm: Body; mask: Vectors; depth: number } | undefined;

  constructor(plan: Plan, locals: Locals, scalar: ScalarCode, log: UndoLog) {
    super();
    this.#plan = plan;
    this.#locals = locals;
    this.#scalar = scalar;
    this.#log = log;
    this.#values = new Values(plan, locals);
  }

  protected step(instruction: Step): Bytes {
    if (instruction.kind === 'store') return this.#store(instruction);
    if (instruction.kind !== 'if') return this.#assign(instruction as Assignment);
    if (this.#plan.isBlended(instruction)) return this.#blend(instruction);
    const { condition } = instruction;
    if (!varies(this.#plan.strideOf(condition))) return this.arms(this.#values.lane(condition, 0), instruction);
    const mask = this.#values.vectors(condition);
    return [this.#require([anyOf(mask), allOf(mask), OPS.eq.i32]), this.arms(anyOf(mask), instruction)];
  }

  /** Only some of the lanes would leave a blended arm, so a jump out of one bails out. */
  protected override depthOf(label: number): number {
    return super.depthOf(this.labels.lastIndexOf(label) < (this.#blended?.depth ?? 0) ? BAIL_OUT : label);
  }

  #require = (test: Bytes): Bytes => branchIf([test, OPS.not.bool], this.depthOf(BAIL_OUT));

  #inLane(lane: number): Push {
    return (operand) => this.#values.lane(operand, lane);
  }

  #pointerTo(address: Address, lane: number): Bytes {
    const pointer = this.#scalar.pointerTo(address, this.#inLane(lane));
    return address.displacement === 0 ? pointer : [pointer, i32(address.displacement), OPS.add.i32];
  }

  #blend({ condition, then, else: otherwise }: InstructionOf<'if'>): Bytes {
    const outer = this.#blended;
    const arms = [then, otherwise]
      .map((arm, index) => ({ arm, negation: index === 0 ? [] : V128.not }))
      .filter(({ arm }) => arm.length > 0)
      .map((each) => ({ ...each, locals: partsOf('bool').map(() => this.#locals.add('v128')) }));
    const masks = arms.map(({ negation, locals }) =>
      this.#values
        .vectors(condition)
        .map((vector, part) => [vector, negation, outer ? [outer.mask[part], V128.and] : [], set(locals[part])]),
    );
    const code = arms.map(({ arm, locals }) => {
      this.#blended = { arm, mask: locals.map(get), depth: this.labels.length };
      return ifElse(anyOf(this.#blended.mask), this.nested(arm));
    });
    this.#blended = outer;
    return [masks, code];
  }

  #assign(instruction: Assignment): Bytes {
    const { out } = instruction;
    const resultOf = (lane: number): Bytes => this.#scalar.effectOf(instruction, this.#inLane(lane));
    const { stride, guards } = this.#plan.predict(instruction);
    if (!varies(stride)) {
      const tests = guards.flatMap((guard) => this.#values.test(guard, instruction as Operation, stride, resultOf));
      const inVectors = varies(this.#plan.strideOf(out));
      const local = inVectors ? this.#locals.scratch(out.type) : this.#values.localsOf(out)[0];
      const first = [tests.map(this.#require), resultOf(0), set(local)];
      return inVectors ? [first, this.#set(out, spread(out.type, get(local), stride))] : first;
    }
    if (instruction.kind === 'op' && this.#plan.hasVectorForm(instruction)) {
      return this.#set(out, this.#values.compute(instruction));
    }
    if (instruction.kind === 'load' && this.#plan.isContiguous(instruction))
      return this.#load(out, instruction.address);
    return this.#set(out, pack(out.type, resultOf));
  }

  #set(out: Register, vectors: Vectors): Bytes {
    const blended = this.#blended;
    const masked = blended && this.#plan.outlives(out.id, blended.arm);
    const kept = masked ? blend(out.type, blended.mask, vectors, this.#values.vectors(out)) : vectors;
    return this.#values.localsOf(out).map((local, part) => [kept[part], set(local)]);
  }

  #load(out: Register, address: Address): Bytes {
    const pointer = this.#pointerTo(address, 0);
    const parts = partsOf(out.type);
    // The lanes that do not take a blended arm may be past the end of their array, and so of the memory.
    const end = [pointer, EXTEND_U, i64(BigInt(parts.length * VECTOR_BYTES)), OPS.add.i64];
    const isInside = [end, MEMORY_PAGES, EXTEND_U, i32(16), OPS.shl.i64, OPS.leU.i64];
    const vectors = parts.map((part) => [pointer, V128.load, 2, part * VECTOR_BYTES]);
    return [this.#blended ? this.#require(isInside) : [], this.#set(out, vectors)];
  }

  #store(store: InstructionOf<'store'>): Bytes {
    const { address, value } = store;
    let stores: Bytes[];
    if (this.#plan.isContiguous(store)) {
      stores = this.#values.vectors(value).map((vector, part) => {
        const pointer = [this.#pointerTo(address, 0), i32(part * VECTOR_BYTES), OPS.add.i32];
        return [this.#log.save(pointer, VECTOR_BYTES, V128), pointer, vector, V128.store, 2, 0];
      });
    } else {
      const lanes = this.#plan.strideOf(address.offset) === UNIFORM ? [WIDTH - 1] : range(WIDTH);
      stores = lanes.map((lane) => [
        this.#log.save(this.#pointerTo(address, lane), STORAGE[address.storage].bytes, ACCESS[address.storage]),
        this.#scalar.effectOf(store, this.#inLane(lane)),
      ]);
    }
    return [this.#require(this.#log.hasRoomFor(stores.length)), stores];
  }
}

const anyOf = ([first, ...rest]: Vectors): Bytes => [first, rest.map((vector) => [vector, V128.or]), V128.anyTrue];
const allOf = ([first, ...rest]: Vectors): Bytes => [first, rest.map((vector) => [vector, V128.and]), V128.allTrue];
