import type { MachineType, Operand, Operation, Register } from '../../../ir/machine.js';
import { getOrAdd } from '../../../maps.js';
import { constant, get, i32, type Bytes } from '../binary.js';
import type { Locals } from '../locals.js';
import { OPS, type ByType } from '../opcodes.js';
import { LANE, lanesPerVector, partsOf, range, shuffle, V128, vectorOpcodeOf, WIDTH } from './opcodes.js';
import type { Plan } from './plan.js';
import { sequenceFor } from './sequences.js';
import { UNIFORM, varies, type Guard } from './strides.js';

/** The code that pushes each vector of a value, lowest lanes first. */
export type Vectors = readonly Bytes[];
/** The code that pushes a lane's value. */
export type ByLane = (lane: number) => Bytes;

const scalarOp = (name: keyof typeof OPS, type: MachineType): Bytes => (OPS[name] as ByType<Bytes>)[type]!;
const number = (type: MachineType, value: number | bigint): Bytes => constant({ type, value });

const asMask = (type: MachineType, value: Bytes): Bytes => (type === 'bool' ? [i32(0), value, OPS.sub.i32] : value);

/** From four lanes a vector to two. `low` and `high` are the words that make each half's vector. */
const widen = (vectors: Vectors, low: number[], high: number[]): Vectors =>
  vectors.flatMap((vector) => [low, high].map((words) => [vector, vector, shuffle(words)]));

const narrow = (vectors: Vectors, words: number[]): Vectors =>
  range(vectors.length / 2).map((part) => [vectors[2 * part], vectors[2 * part + 1], shuffle(words)]);

export function blend(type: MachineType, mask: Vectors, then: Vectors, otherwise: Vectors): Vectors {
  const masks = lanesPerVector(type) === 2 ? widen(mask, [0, 0, 1, 1], [2, 2, 3, 3]) : mask;
  return masks.map((each, part) => [then[part], otherwise[part], each, V128.bitselect]);
}

export function pack(type: MachineType, valueOf: ByLane): Vectors {
  const count = lanesPerVector(type);
  const { splat, replace } = LANE[type];
  return partsOf(type).map((part) =>
    range(count).map((lane) => [asMask(type, valueOf(part * count + lane)), lane === 0 ? splat : [replace, lane]]),
  );
}

/** The vectors of a uniform or linear value, from the first lane's. */
export function spread(type: MachineType, first: Bytes, stride: number): Vectors {
  const count = lanesPerVector(type);
  const splat = [asMask(type, first), LANE[type].splat];
  return partsOf(type).map((part) => {
    if (stride === UNIFORM) return splat;
    const steps = range(count).map((lane) => (part * count + lane) * stride);
    const { buffer } =
      type === 'i64' ? BigInt64Array.from(steps, BigInt) : (type === 'i32' ? Int32Array : Float64Array).from(steps);
    return [splat, V128.constant, [...new Uint8Array(buffer)], vectorOpcodeOf('add', type)!];
  });
}

/** Where a batch keeps its registers: in vectors if they vary, and otherwise as the first lane's value. */
export class Values {
  readonly #plan: Plan;
  readonly #locals: Locals;
  readonly #own = new Map<number, number[]>();

  constructor(plan: Plan, locals: Locals) {
    this.#plan = plan;
    this.#locals = locals;
  }

  localsOf(register: Register): number[] {
    const { id, type } = register;
    if (!this.#plan.assigns(id)) return [this.#locals.of(register)];
    const types = varies(this.#plan.strideOf(register)) ? partsOf(type).map(() => 'v128' as const) : [type];
    return getOrAdd(this.#own, id, () => types.map((each) => this.#locals.add(each)));
  }

  lane(operand: Operand, lane: number): Bytes {
    if (!('id' in operand)) return constant(operand);
    const { type } = operand;
    const stride = this.#plan.strideOf(operand);
    const locals = this.localsOf(operand);
    if (!varies(stride))
      return [get(locals[0]), stride * lane ? [number(type, stride * lane), scalarOp('add', type)] : []];
    const count = lanesPerVector(type);
    const value = [get(locals[Math.floor(lane / count)]), LANE[type].extract, lane % count];
    return type === 'bool' ? [value, i32(1), OPS.and.i32] : value;
  }

  vectors(operand: Operand): Vectors {
    const stride = this.#plan.strideOf(operand);
    return varies(stride)
      ? this.localsOf(operand as Register).map(get)
      : spread(operand.type, this.lane(operand, 0), stride);
  }

  /** The vectors of an operation's result. It must have a vector form. */
  compute(instruction: Operation): Vectors {
    const { op, out, args } = instruction;
    const { type } = args[0];
    const [a, b, c] = args.map((arg) => this.vectors(arg));
    if (op === 'move') return a;
    if (op === 'select') return blend(out.type, a, b, c);
    const sequence = sequenceFor(instruction);
    const [from, to] = [type, out.type].map(lanesPerVector);
    const firsts = from > to ? a.flatMap((vector) => [vector, [vector, vector, shuffle([2, 3, 2, 3])]]) : a;
    const results = firsts.map((first, part) => {
      const second = op.startsWith('sh') ? this.lane(args[1], 0) : (b?.[part] ?? []);
      return sequence?.(first, second) ?? [first, second, vectorOpcodeOf(op, type, out.type)!];
    });
    if (from >= to) return results;
    // A conversion from f64 fills the low half of each vector. Any other result is in the low word of each lane.
    return narrow(results, type === 'f64' && out.type !== 'bool' ? [0, 1, 4, 5] : [0, 2, 4, 6]);
  }

  /** The code that tests a guard. Each item pushes whether one part of it holds. */
  test(guard: Guard, { out, args }: Operation, stride: number, resultOf: ByLane): Bytes[] {
    const spanOf = (operand: Operand): number => (WIDTH - 1) * this.#plan.strideOf(operand);
    const within = (value: Bytes, bound: number): Bytes => [value, OPS.abs.f64, number('f64', bound), OPS.le.f64];
    switch (guard) {
      case 'signed':
      case 'unsigned':
        return args
          .filter((arg) => spanOf(arg) > 0 && arg.type !== 'f64')
          .map((arg) => {
            const bits = (arg.type === 'i64' ? 64n : 32n) - (guard === 'signed' ? 1n : 0n);
            const highest = number(arg.type, (1n << bits) - 1n - BigInt(spanOf(arg)));
            return [this.lane(arg, 0), highest, scalarOp(guard === 'signed' ? 'leS' : 'leU', arg.type)];
          });
      case 'exact': {
        const uniform = args.filter((arg) => 'id' in arg && spanOf(arg) === 0).map((arg) => this.lane(arg, 0));
        return [...uniform.map((value) => [value, value, OPS.trunc.f64, OPS.eq.f64]), within(resultOf(0), 2 ** 52)];
      }
      case 'fits':
        return [within(this.lane(args[0], 0), 2 ** 31 - 1 - spanOf(args[0]))];
      case 'ends': {
        // Floats are compared by their bits, which tell -0 from 0.
        const [bits, type] = out.type === 'f64' ? ([OPS.bitcast.f64, 'i64'] as const) : [[], out.type];
        const step = stride === UNIFORM ? [] : [number(type, (WIDTH - 1) * stride), scalarOp('add', type)];
        return [[resultOf(0), bits, step, resultOf(WIDTH - 1), bits, scalarOp('eq', type)]];
      }
    }
  }
}
