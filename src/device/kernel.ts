import { attempt, callUser, UserCode, type Group } from '../compiler/intrinsics.js';
import { requireSynchronous } from '../schema/actor.js';
import { invalidArgument } from '../schema/codec.js';
import { knownFields } from '../schema/contract.js';
import { describe } from '../schema/describe.js';
import { GpuActorsError } from '../schema/errors.js';
import { layoutOf } from '../schema/layout.js';
import { invalidSchema, structShape, type StructShape } from '../schema/shape.js';
import { u32, u64, type Fields } from '../schema/types.js';
import type { View } from '../schema/value-types.js';
import type { Kernel, KernelBody, KernelOptions } from './kernel-types.js';
import { keepGreatest } from './keep-greatest.js';
import { pointerTo, Routine } from './routine.js';

const GROUP_SIZE = 256;
/** Above what CUDA's 4 KiB of parameters leaves room for once lengths are counted, no device could run it. */
const MAX_PARAMETER_FIELDS = 250;

export interface KernelDefinition {
  readonly name: string;
  readonly parameters: StructShape;
  /** It reads what the kernel captures, the first time that it is called. */
  routine(): Routine;
}

const definitions = new WeakMap<object, KernelDefinition>();

/**
 * Declares a function that a device runs once for each index, all at the same time.
 *
 * @example
 * const scale = kernel({ factor: f32, xs: array(f32) }, (i, { factor, xs }) => {
 *   xs[i] *= factor;
 * });
 * await device.run(scale, values.length, { factor: 2, xs: values });
 */
export function kernel<P extends Fields>(params: P, body: KernelBody<P>, options: KernelOptions = {}): Kernel<P> {
  const given = knownFields(options, ['name', 'fastMath', 'unchecked'], 'The options of kernel()');
  const { name = 'The kernel', fastMath = false, unchecked = false } = given;
  if (typeof name !== 'string' || typeof fastMath !== 'boolean' || typeof unchecked !== 'boolean') {
    throw invalidSchema(
      `The options of kernel() are ${describe(options)}. Give text as the name, and booleans for the rest.`,
    );
  }
  const parameters = structShape(params, 'params');
  if (layoutOf(parameters).leaves.length > MAX_PARAMETER_FIELDS) {
    throw new GpuActorsError(
      'LIMIT_EXCEEDED',
      `A kernel's parameters may have ${MAX_PARAMETER_FIELDS} fields. Gather some in an array.`,
    );
  }
  const mode = { checked: !unchecked, wraps: unchecked, fast: fastMath, owner: name };
  const code = new UserCode(requireSynchronous(body, 'The body of kernel()'), mode);

  let routine: Routine | undefined;
  const made = Object.freeze({ params });
  definitions.set(made, { name, parameters, routine: () => (routine ??= routineOf(parameters, code)) });
  return made;
}

export function definitionOf(value: unknown): KernelDefinition {
  const definition = definitions.get(value as object);
  if (definition) return definition;
  throw invalidArgument(`Expected a kernel, but got ${describe(value)}. Make one with kernel().`);
}

function routineOf(args: StructShape, code: UserCode): Routine {
  const budget = { steps: Infinity, owner: code.mode.owner };
  return new Routine({
    parameters: { count: u32, report: pointerTo(u64), args },
    groupSize: GROUP_SIZE,
    body(group: Group, { count, report, args }: { count: number; report: View<bigint>; args: object }) {
      group.each((lane) => {
        const index = group.index * GROUP_SIZE + lane;
        if (index >= count) return;
        const { failure } = attempt(budget, () => callUser(code, index, args));
        // The report keeps the failure of the lowest index, so that every device gives the same error.
        if (failure !== 0) keepGreatest(report, 0, (BigInt(~index >>> 0) << 32n) | BigInt(failure));
      });
    },
  });
}

/** Gives nothing for an empty report. */
export function reportedError(routine: Routine, report: bigint): GpuActorsError | undefined {
  if (report === 0n) return undefined;
  return routine.error(Number(BigInt.asUintN(32, report)), ` (index ${~Number(report >> 32n) >>> 0})`);
}
