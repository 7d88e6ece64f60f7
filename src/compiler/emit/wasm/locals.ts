import type { MachineType, Register } from '../../ir/machine.js';
import { VALUE_TYPE, type Bytes } from './binary.js';
import type { Lifetime } from './lifetimes.js';

/**
 * The locals of one function. Registers whose lifetimes do not overlap share one, because V8 allows 50,000 and its
 * compilers do work for each local at every branch.
 */
export class Locals {
  readonly #valueTypes: number[];
  readonly #parameterCount: number;
  readonly #byRegister = new Map<number, number>();
  readonly #scratch = new Map<MachineType, number>();

  /** `types` are the parameters'. Registers get their locals by linear scan, but `parameters` keep their own. */
  constructor(types: readonly MachineType[], lifetimes: Iterable<Lifetime> = [], parameters: readonly Register[] = []) {
    this.#valueTypes = types.map((type) => VALUE_TYPE[type]);
    this.#parameterCount = types.length;
    parameters.forEach(({ id }, local) => this.#byRegister.set(id, local));
    const byStart = [...lifetimes].sort((a, b) => a.start - b.start);
    const byEnd = byStart.toSorted((a, b) => a.end - b.end);
    const free = new Map(Object.values(VALUE_TYPE).map((valueType) => [valueType, [] as number[]]));
    const freeLike = ({ type }: Register) => free.get(VALUE_TYPE[type])!;
    let ended = 0;
    for (const { register, start } of byStart) {
      while (byEnd[ended].end < start) {
        const { register: dead } = byEnd[ended++];
        freeLike(dead).push(this.of(dead));
      }
      if (!this.#byRegister.has(register.id)) {
        this.#byRegister.set(register.id, freeLike(register).pop() ?? this.add(register.type));
      }
    }
  }

  of(register: Register): number {
    return this.#byRegister.get(register.id)!;
  }

  /** A local that nothing else uses. */
  add(type: MachineType | 'v128'): number {
    return this.#valueTypes.push(VALUE_TYPE[type]) - 1;
  }

  /** A local that holds its value for the length of one instruction. */
  scratch(type: MachineType): number {
    if (!this.#scratch.has(type)) this.#scratch.set(type, this.add(type));
    return this.#scratch.get(type)!;
  }

  declarations(): Bytes[] {
    return this.#valueTypes.slice(this.#parameterCount).map((valueType) => [1, valueType]);
  }
}
