import type { Scratch, Space } from './memory.js';

/** What the lanes of a group have in common. */
export interface Environment {
  readonly global: Space;
  readonly constant: Space;
  readonly shared: Space;
  readonly parameters: Int32Array;
  readonly clock: () => number | bigint;
}

/** Slots that every module has. `none` stands for a missing operand or result. */
export const FIXED_SLOTS: Record<string, number> = Object.fromEntries(
  [
    'none',
    ...['%tid', '%ctaid', '%ntid', '%nctaid'].flatMap((name) => [...'xyz'].map((axis) => `${name}.${axis}`)),
  ].map((name, index) => [name, 2 * index]),
);

/**
 * One thread. Its registers, and the module's literals beside them, lie in 8-byte slots. A slot is named by the index
 * of its low 32-bit word, which is all that a narrower value uses.
 */
export class Lane {
  readonly s32: Int32Array;
  readonly f32: Float32Array;
  readonly f64: Float64Array;
  readonly s64: BigInt64Array;
  /** 1 for each slot that holds a value. */
  readonly assigned: Uint8Array;
  readonly local: Scratch;
  /** Where each unfinished call goes on. */
  readonly returns: number[] = [];
  environment!: Environment;
  index = 0;
  /** The position of its next step. */
  next = 0;

  constructor(literals: Int32Array, local: Scratch) {
    const { buffer } = (this.s32 = literals.slice());
    this.f32 = new Float32Array(buffer);
    this.f64 = new Float64Array(buffer);
    this.s64 = new BigInt64Array(buffer);
    this.assigned = new Uint8Array(literals.length);
    this.local = local;
  }
}

/** An instruction. It takes the slots of the result and the operands, and the result's may be an operand's too. */
export type Operation = (lane: Lane, d: number, a: number, b: number, c: number) => void;
