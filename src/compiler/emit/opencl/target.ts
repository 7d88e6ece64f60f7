import { GpuActorsError } from '../../../base/errors.js';
import { STORAGE } from '../../../schema/storage.js';
import { operandsOf, ROUNDS_ONCE, walkInstructions } from '../../ir/machine.js';
import type { Access, Instruction, MachineKernel, Operation } from '../../ir/machine.js';

/** The features and limits of a device that OpenCL 1.2 does not fix. */
export interface OpenClTarget {
  readonly name: string;
  readonly f64: boolean;
  readonly f32Subnormals: boolean;
  /** Whether it can round f32 quotients and square roots correctly. */
  readonly f32ExactDivision: boolean;
  readonly atomics64: boolean;
  /** Whether its maker promises that a volatile load or store is a relaxed atomic one. OpenCL does not. */
  readonly volatileIsAtomic?: boolean;
  readonly maxParameterBytes: number;
  readonly maxSharedBytes: number;
  /** The most work-items in a group. A larger group of lanes runs each phase in several passes. */
  readonly maxWorkItems: number;
}

/** The least that a device must allow: room for one buffer of a kernel's arrays and one of its other parameters. */
export const MIN_PARAMETER_BYTES = 64;

const isExactF32Division = ({ op, out, fast }: Operation): boolean =>
  !fast && out.type === 'f32' && (op === 'div' || op === 'sqrt');

/** Whether the device's own instruction could get an f32 result wrong. Rounding the f64 result gets it right. */
export const needsWidening = (operation: Operation, target: OpenClTarget): boolean =>
  (isExactF32Division(operation) && !target.f32ExactDivision) ||
  (!operation.fast && operation.out.type === 'f32' && ROUNDS_ONCE.has(operation.op) && !target.f32Subnormals);

/**
 * Whether a load or a store is written as an atomic update, since OpenCL 1.2 has no atomic load or store. A volatile
 * access is the alternative. It is much cheaper where many lanes read one word, but may race or read a stale cache.
 */
export function isUpdate({ address, visibility }: Access, target: OpenClTarget): boolean {
  const { bytes } = STORAGE[address.storage];
  if (visibility === 'ordered') return bytes >= 4;
  return visibility === 'device' && !target.volatileIsAtomic && (bytes === 4 || (bytes === 8 && target.atomics64));
}

export type Needs = ReturnType<typeof needsOf>;

/** Finds what a kernel uses, with its parameters by position, and throws if the device lacks any of it. */
export function needsOf(kernel: MachineKernel, target: OpenClTarget) {
  const [pointers, written, scalars] = [new Set<number>(), new Set<number>(), new Set<number>()];
  const needs = { pointers, written, scalars, f64: false, atomics64: false, exactDivision: false };
  let [widens, hasFast] = [false, false];
  const visit = (instruction: Instruction): void => {
    const operands = [...('out' in instruction ? [instruction.out] : []), ...operandsOf(instruction)];
    needs.f64 ||= operands.some(({ type }) => type === 'f64');
    if (instruction.kind === 'parameter') scalars.add(instruction.index);
    if (instruction.kind === 'op') {
      needs.exactDivision ||= isExactF32Division(instruction);
      widens ||= needsWidening(instruction, target);
      hasFast ||= instruction.fast === true;
    }
    if (!('address' in instruction)) return;
    const { space, storage } = instruction.address;
    const isAtomic = instruction.kind === 'atomic' || isUpdate(instruction, target);
    needs.atomics64 ||= isAtomic && STORAGE[storage].bytes === 8;
    if (typeof space !== 'number') return;
    pointers.add(space);
    if (instruction.kind !== 'load' || isAtomic) written.add(space);
  };
  for (const { body } of [kernel, ...kernel.functions]) walkInstructions(body, visit);

  // Under `fastMath` some operations are unmarked only so that they are not fused, and those do without f64.
  needs.f64 ||= widens && (target.f64 || !hasFast);
  if (needs.f64 && !target.f64) {
    throw new GpuActorsError(
      'UNSUPPORTED',
      `${target.name} has no f64, which this code needs in order to give JavaScript's answers. ` +
        'Turn on fastMath and keep to f32: pass other numbers through Math.fround before they meet f32 data, and ' +
        'avoid transcendental functions. Or use another device.',
    );
  }
  if (needs.atomics64 && !target.atomics64) {
    throw new GpuActorsError(
      'UNSUPPORTED',
      `${target.name} has no 64-bit atomics (cl_khr_int64_base_atomics and cl_khr_int64_extended_atomics), which ` +
        "Atomics on bigints, 64-bit keys and a kernel's checks need. Make the kernel unchecked, or use another device.",
    );
  }
  return needs;
}
