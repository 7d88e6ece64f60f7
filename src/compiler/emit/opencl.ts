import type { MachineFunction, MachineKernel, Space } from '../ir/machine.js';
import { BodyWriter, MEMORY_TYPES, type ProgramInfo } from './opencl/body.js';
import { SUBNORMAL_HELPERS, TYPES } from './opencl/operations.js';
import { findLaneState } from './opencl/passes.js';
import { needsOf, type Needs, type OpenClTarget } from './opencl/target.js';

export const ENTRY = 'run';

/** A pointer's word has its offset below this bit, and above it the number of its buffer. */
export const BUFFER_SHIFT = 48;

/**
 * A program of one kernel. Its arguments are `buffers` buffers, the constants, room for all groups' shared spaces if
 * `sharesGlobally`, and then a 64-bit word for each of `pointers` and `scalars`, or one buffer of those if `packed`.
 */
export interface OpenClKernel extends Signature {
  readonly source: string;
  readonly options: string;
  readonly workItems: number;
}

interface Signature {
  /** The positions of the parameters that it uses. */
  readonly pointers: readonly number[];
  readonly scalars: readonly number[];
  readonly written: ReadonlySet<number>;
  /** How many buffers it takes: one for each pointer, unless the device takes too few. Then pointers share buffers. */
  readonly buffers: number;
  readonly packed: boolean;
  readonly sharesGlobally: boolean;
}

/** Bytes of parameters and of shared memory that are left for the driver, since some keep a little for themselves. */
const RESERVED_PARAMETER_BYTES = 32;
const RESERVED_SHARED_BYTES = 64;

export function emitOpenCl(kernel: MachineKernel, target: OpenClTarget): OpenClKernel {
  const needs = needsOf(kernel, target);
  const signature = signatureOf(kernel, needs, target);
  const workItems = Math.min(kernel.groupSize, target.maxWorkItems);
  const passes = Math.ceil(kernel.groupSize / workItems);
  const own = keepsStateByPass(kernel, passes) ? 'own[pass]' : 'own[0]';
  const spaceOf = (space: Space) => {
    if (typeof space === 'number') return { base: `pointer${space}`, qualifiers: '__global' };
    if (space === 'shared') return { base: 'shared', qualifiers: signature.sharesGlobally ? '__global' : '__local' };
    // `__constant` memory may hold as little as 64 KiB, and serves a warp one address at a time.
    return space === 'local' ? { base: own, qualifiers: '__private' } : { base: 'constants', qualifiers: '__global' };
  };
  const program = { target, groupSize: kernel.groupSize, workItems, passes, spaceOf };
  const source = [
    ...prelude(needs, target),
    ...kernel.functions.flatMap((callee, index) => emitFunction(callee, index, program)),
    ...emitEntry(kernel, signature, program),
    '',
  ].join('\n');
  const rounding = needs.exactDivision && target.f32ExactDivision ? ' -cl-fp32-correctly-rounded-divide-sqrt' : '';
  return { ...signature, source, options: `-cl-std=CL1.2 -w${rounding}`, workItems };
}

const keepsStateByPass = (kernel: MachineKernel, passes: number): boolean => passes > 1 && !!kernel.lanesKeepState;

function signatureOf(kernel: MachineKernel, needs: Needs, target: OpenClTarget): Signature {
  const [pointers, scalars] = [[...needs.pointers], [...needs.scalars]];
  const sharesGlobally = kernel.sharedBytes + RESERVED_SHARED_BYTES > target.maxSharedBytes;
  const room = Math.floor((target.maxParameterBytes - RESERVED_PARAMETER_BYTES) / 8) - 1 - Number(sharesGlobally);
  const packed = 2 * pointers.length + scalars.length > room;
  const buffers = Math.min(pointers.length, room - 1);
  return { pointers, scalars, written: needs.written, buffers, packed, sharesGlobally };
}

function prelude({ f64, atomics64 }: Needs, target: OpenClTarget): string[] {
  const extensions = [
    ...(f64 ? ['cl_khr_fp64'] : []),
    ...(atomics64 ? ['cl_khr_int64_base_atomics', 'cl_khr_int64_extended_atomics'] : []),
  ];
  const types = [...new Set(Object.values(MEMORY_TYPES))].filter((type) => f64 || type !== 'double');
  const { rank, lift, widen, narrow } = SUBNORMAL_HELPERS;
  return [
    '#pragma OPENCL FP_CONTRACT OFF',
    ...extensions.map((extension) => `#pragma OPENCL EXTENSION ${extension} : enable`),
    // The same bytes are read as several types.
    ...types.map((type) => `typedef ${type} __attribute__((may_alias)) any_${type};`),
    ...(target.f32Subnormals ? [] : [rank, lift, ...(f64 ? [widen, narrow] : [])]),
  ];
}

const CONSTANTS = '__global const uchar *restrict constants';

function emitFunction({ parameters, result, body }: MachineFunction, index: number, program: ProgramInfo): string[] {
  const writer = new BodyWriter(program);
  writer.sequence(body);
  const formals = parameters.map((parameter) => `${TYPES[parameter.type].held} ${writer.operand(parameter)}`);
  const end = `  return ${writer.operand(result)};`;
  const head = `${TYPES[result.type].held} function${index}(${[CONSTANTS, ...formals].join(', ')}) {`;
  return [head, ...writer.finish(parameters), end, '}'];
}

function emitEntry(kernel: MachineKernel, signature: Signature, program: ProgramInfo): string[] {
  const { pointers, scalars, buffers, packed, sharesGlobally } = signature;
  const words = [...pointers, ...scalars];
  const byPass = keepsStateByPass(kernel, program.passes);
  const selects = buffers < pointers.length;
  const names = Array.from({ length: buffers }, (_, slot) => `buffer${slot}`);
  // This is how a GPU learns that it may use its read-only cache.
  const pointerTo = (position: number): string =>
    !selects && kernel.readOnly?.[position] ? '__global const uchar *restrict ' : '__global uchar *';
  const formals = [
    ...names.map((name, slot) => pointerTo(pointers[slot]) + name),
    CONSTANTS,
    ...(sharesGlobally ? ['__global uchar *allShared'] : []),
    ...(packed ? ['__global const ulong *restrict words'] : words.map((position) => `ulong word${position}`)),
  ];
  const startOf = (position: number, slot: number): string =>
    selects
      ? `buffers[word${position} >> ${BUFFER_SHIFT}] + (word${position} & ${2 ** BUFFER_SHIFT - 1}ul)`
      : `buffer${slot} + word${position}`;
  const variables = [
    ...(packed ? words.map((position, index) => `ulong word${position} = words[${index}]`) : []),
    ...(selects ? [`__global uchar *buffers[] = {${names.join(', ')}}`] : []),
    ...pointers.map((position, slot) => `${pointerTo(position)}pointer${position} = ${startOf(position, slot)}`),
    sharesGlobally
      ? `__global uchar *shared = allShared + get_group_id(0) * ${spaceBytes(kernel.sharedBytes)}ul`
      : `__local uchar shared[${spaceBytes(kernel.sharedBytes)}] __attribute__((aligned(16)))`,
    `uchar own[${byPass ? program.passes : 1}][${spaceBytes(kernel.localBytes)}] __attribute__((aligned(16)))`,
    'uint pass = 0, lane = get_local_id(0)',
  ];
  const writer = new BodyWriter(program, byPass ? findLaneState(kernel) : undefined);
  writer.sequence(kernel.body);
  return [
    // With this, a compiler uses no more registers than a whole group can have.
    `__attribute__((reqd_work_group_size(${program.workItems}, 1, 1)))`,
    `__kernel void ${ENTRY}(${formals.join(', ')}) {`,
    ...variables.map((variable) => `  ${variable};`),
    ...writer.finish(),
    '}',
  ];
}

/** The size to declare for a space. An empty one cannot be declared, yet code that never runs may still name it. */
export const spaceBytes = (bytes: number): number => 16 * Math.max(1, Math.ceil(bytes / 16));
