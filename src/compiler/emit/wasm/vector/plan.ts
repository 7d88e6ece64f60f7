import { STORAGE } from '../../../../schema/storage.js';
import { bodiesOf, registersReadBy, walkInstructions, type Access, type Assignment } from '../../../ir/machine.js';
import type { Body, Instruction, InstructionOf, MachineKernel, Operand, Operation } from '../../../ir/machine.js';
import { getOrAdd } from '../../../maps.js';
import { partsOf, vectorOpcodeOf, WIDTH } from './opcodes.js';
import { sequenceFor } from './sequences.js';
import { simplify, someWithin, storesOrLoops, withoutFailures } from './simplify.js';
import { predictOp, UNIFORM, varies, VARYING, type Prediction, type Stride } from './strides.js';

/** The most instructions to vectorise in one kernel, which bounds the module's size and V8's time to compile it. */
const MAX_INSTRUCTIONS = 3000;
/** The share of the scalar loop's estimated cost that batches have to stay under. */
const WORTHWHILE = 0.7;
const ASSUMED_ITERATIONS = 8;

function countMentions(body: Body): Map<number, number> {
  const counts = new Map<number, number>();
  walkInstructions(body, (instruction) => {
    for (const { id } of [...registersReadBy(instruction), ...('out' in instruction ? [instruction.out] : [])]) {
      counts.set(id, (counts.get(id) ?? 0) + 1);
    }
  });
  return counts;
}

/** How a batch of lanes runs one phase. Registers from outside the phase are uniform. */
export class Plan {
  readonly body: Body;
  readonly #writers = new Map<number, Assignment[]>();
  readonly #mentions: Map<number, number>;
  readonly #mentionsInArm = new Map<Body, Map<number, number>>();
  readonly #strides = new Map<number, Stride>();

  constructor(phase: Body) {
    this.body = simplify(phase);
    this.#mentions = countMentions(this.body);
    walkInstructions(this.body, (instruction) => {
      if ('out' in instruction) getOrAdd(this.#writers, instruction.out.id, () => []).push(instruction);
    });
    while (this.#refine(this.body));
  }

  assigns = (id: number): boolean => this.#writers.has(id);

  strideOf = (operand: Operand): Stride => ('id' in operand ? (this.#strides.get(operand.id) ?? UNIFORM) : UNIFORM);

  predict(instruction: Assignment): Prediction {
    if (instruction.kind === 'op') return predictOp(instruction, this.strideOf, this.#isRatio);
    const uniform = registersReadBy(instruction).every((register) => this.strideOf(register) === UNIFORM);
    return { stride: uniform ? UNIFORM : VARYING, guards: [] };
  }

  /** Whether the batch's elements lie side by side, and fill whole vectors. */
  isContiguous({ address: { offset, storage }, visibility }: Access): boolean {
    const { bytes } = STORAGE[storage];
    return visibility === 'plain' && bytes >= 4 && this.strideOf(offset) === bytes;
  }

  /** Whether there are vector instructions for it. Otherwise each lane's result is computed alone. */
  hasVectorForm(instruction: Operation): boolean {
    const { op, out, args } = instruction;
    if (op === 'move' || op === 'select' || sequenceFor(instruction)) return true;
    if (op.startsWith('sh') && this.strideOf(args[1]) !== UNIFORM) return false;
    return vectorOpcodeOf(op, args[0].type, out.type) !== undefined;
  }

  /** Whether all lanes run both arms, and each keeps the results of its own. In any other branch they have to agree. */
  isBlended({ condition, then, else: otherwise }: InstructionOf<'if'>): boolean {
    const isSafe = (arm: Body) => arm.at(-1)?.kind !== 'jump' && !someWithin(arm, this.#harmsIdleLanes);
    return varies(this.strideOf(condition)) && isSafe(then) && isSafe(otherwise);
  }

  /** Whether a register is also used outside a branch's arm. */
  outlives(id: number, arm: Body): boolean {
    return getOrAdd(this.#mentionsInArm, arm, () => countMentions(arm)).get(id) !== this.#mentions.get(id);
  }

  get isWorthwhile(): boolean {
    const total = (body: Body, costOf: (instruction: Instruction) => number): number =>
      body.reduce((sum, instruction) => {
        const inner = bodiesOf(instruction).reduce((all, each) => all + total(each, costOf), 0);
        return sum + costOf(instruction) + inner * (instruction.kind === 'loop' ? ASSUMED_ITERATIONS : 1);
      }, 0);
    return (
      someWithin(this.body, ({ kind }) => kind === 'store') &&
      total(this.body, this.#costOf) < WORTHWHILE * total(this.body, () => WIDTH)
    );
  }

  /** The rough cost of an instruction for a whole batch, in WebAssembly instructions. */
  #costOf = (instruction: Instruction): number => {
    if (instruction.kind === 'store') return (this.isContiguous(instruction) ? 1 : 4) * WIDTH;
    if (!('out' in instruction)) return 1;
    const { stride, guards } = this.predict(instruction);
    if (!varies(stride)) return 1 + guards.length;
    const inVectors =
      instruction.kind === 'op'
        ? this.hasVectorForm(instruction)
        : instruction.kind === 'load' && this.isContiguous(instruction);
    return inVectors ? partsOf(instruction.out.type).length : 3 * WIDTH;
  };

  /** Whether an instruction is unsafe in inactive lanes, which may hold a wild address or a zero divisor. */
  #harmsIdleLanes = (instruction: Instruction): boolean => {
    if (instruction.kind === 'op') return /^(div|rem)[SU]$/.test(instruction.op) && !sequenceFor(instruction);
    if (instruction.kind !== 'load') return storesOrLoops(instruction);
    return this.strideOf(instruction.address.offset) !== UNIFORM && !this.isContiguous(instruction);
  };

  #isRatio = (operand: Operand): boolean => {
    const [writer, ...others] = ('id' in operand && this.#writers.get(operand.id)) || [];
    if (writer?.kind !== 'op' || writer.op !== 'div' || others.length > 0 || 'value' in writer.args[1]) return false;
    return this.strideOf(writer.args[0]) > 0 && this.strideOf(writer.args[1]) === UNIFORM;
  };

  /** Updates the strides, and returns whether any changed. A register varies once two of its assignments disagree. */
  #refine(body: Body, blendedArm?: Body): boolean {
    let changed = false;
    for (const instruction of body) {
      const blended = instruction.kind === 'if' && this.isBlended(instruction);
      for (const inner of bodiesOf(instruction)) changed = this.#refine(inner, blended ? inner : blendedArm) || changed;
      if (!('out' in instruction)) continue;
      const { out } = instruction;
      const stride = blendedArm && this.outlives(out.id, blendedArm) ? VARYING : this.predict(instruction).stride;
      const before = this.#strides.get(out.id);
      const after = before === undefined || before === stride ? stride : VARYING;
      this.#strides.set(out.id, after);
      changed ||= !Object.is(before, after);
    }
    return changed;
  }
}

const plans = new WeakMap<MachineKernel, ReadonlyMap<Instruction, Plan>>();

/** The phases that are worth running in batches. */
export function plansOf(kernel: MachineKernel): ReadonlyMap<Instruction, Plan> {
  if (plans.has(kernel)) return plans.get(kernel)!;
  const found = new Map<Instruction, Plan>();
  let budget = MAX_INSTRUCTIONS;
  walkInstructions(kernel.groupSize < WIDTH ? [] : kernel.body, (phase) => {
    if (phase.kind !== 'phase') return;
    const body = withoutFailures(phase.body);
    let size = 0;
    walkInstructions(body, () => size++);
    const plan = size <= budget ? new Plan(body) : undefined;
    if (!plan?.isWorthwhile) return;
    found.set(phase, plan);
    budget -= size;
  });
  plans.set(kernel, found);
  return found;
}
