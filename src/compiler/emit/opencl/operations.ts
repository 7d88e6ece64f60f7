// The OpenCL C for each machine operation.

import { hexOf, isFloat, type Immediate, type MachineOp, type MachineType } from '../../ir/machine.js';

/** The C type of each machine type. Integers are held unsigned, since signed overflow is undefined. */
export const TYPES = {
  bool: { held: 'bool', signed: 'bool', bits: 'bool' },
  i32: { held: 'uint', signed: 'int', bits: 'uint' },
  i64: { held: 'ulong', signed: 'long', bits: 'ulong' },
  f32: { held: 'float', signed: 'float', bits: 'uint' },
  f64: { held: 'double', signed: 'double', bits: 'ulong' },
} as const;

/** Floats are written as their bits, so that nothing rounds. */
export function literal({ type, value }: Immediate): string {
  if (type === 'bool') return String(Boolean(value));
  if (type === 'i32') return `${Number(value) >>> 0}u`;
  if (type === 'i64') return `${BigInt.asUintN(64, BigInt(value))}ul`;
  const bits = hexOf({ type, value });
  return type === 'f32' ? `as_float(0x${bits}u)` : `as_double(0x${bits}ul)`;
}

/** One use of an operation. */
export interface Use {
  /** The type of the first operand. */
  readonly from: MachineType;
  readonly to: MachineType;
  /** Names and literals, so a rule may repeat them. */
  readonly args: readonly string[];
  /** Whether the operands are f32 whose subnormals the device would take for zeros. */
  readonly flushed: boolean;
}

/** Returns a C expression. */
type Rule = (use: Use) => string;

/** C functions for a device that flushes f32 subnormals. None of them passes a subnormal to a float instruction. */
export const SUBNORMAL_HELPERS = {
  rank: 'int rank(float x) { int size = as_int(x) & 0x7fffffff; return as_int(x) < 0 ? -size : size; }',
  lift: 'float lift(float x) { uint b = as_uint(x); return as_float(b & 0x7f800000u || !(b << 1) ? b : b | 0x800000u); }',
  widen:
    'double widen(float x) { uint b = as_uint(x); ' +
    'return b & 0x7f800000u ? (double)x : (double)(b & 0x7fffffu) * (b >> 31 ? -0x1p-149 : 0x1p-149); }',
  narrow:
    'float narrow(double x) { return fabs(x) < 0x1p-126 ' +
    '? as_float(convert_uint_rte(fabs(x) * 0x1p149) | (uint)(as_ulong(x) >> 63) << 31) : (float)x; }',
};

const asSigned = (type: MachineType, value: string): string => `as_${TYPES[type].signed}(${value})`;

function infix(operator: string): Rule {
  return ({ args: [a, b] }) => `${a} ${operator} ${b}`;
}

function signedInfix(operator: string): Rule {
  return ({ from, to, args }) => `(${TYPES[to].held})(${args.map((arg) => asSigned(from, arg)).join(` ${operator} `)})`;
}

function builtIn(name: string): Rule {
  return ({ args }) => `${name}(${args.join(', ')})`;
}

function roundToInteger(name: string): Rule {
  return ({ args: [a], flushed }) => `${name}(${flushed ? `lift(${a})` : a})`;
}

function compare(operator: string): Rule {
  return ({ args: [a, b], flushed }) =>
    flushed ? `(isordered(${a}, ${b}) && rank(${a}) ${operator} rank(${b}))` : `(${a} ${operator} ${b})`;
}

/** JavaScript's `min` or `max`. `fmin` and `fmax` drop a NaN operand, and may take either zero. */
function extremum(operator: string, merge: string): Rule {
  return (use) => {
    const [a, b] = use.args;
    const { held, bits } = TYPES[use.to];
    const tie = `as_${held}(as_${bits}(${a}) ${merge} as_${bits}(${b}))`;
    const nan = literal({ type: use.to, value: NaN });
    return `isunordered(${a}, ${b}) ? ${nan} : ${compare('==')(use)} ? ${tie} : ${compare(operator)(use)} ? ${a} : ${b}`;
  };
}

/** Converts with saturation: a plain cast would let the optimiser assume that every float fits. */
function convert(reading: 'signed' | 'held'): Rule {
  return ({ from, to, args: [a] }) =>
    isFloat(from)
      ? `(${TYPES[to].held})convert_${TYPES[to][reading]}_sat(${a})`
      : `(${TYPES[to].held})${reading === 'signed' ? asSigned(from, a) : a}`;
}

export const OPERATIONS: Record<MachineOp, Rule> = {
  move: ({ args: [a] }) => a,
  select: ({ args: [condition, a, b] }) => `${condition} ? ${a} : ${b}`,
  add: infix('+'),
  sub: infix('-'),
  mul: infix('*'),
  divS: signedInfix('/'),
  divU: infix('/'),
  remS: signedInfix('%'),
  remU: infix('%'),
  mulHighU: builtIn('mul_hi'),
  and: infix('&'),
  or: infix('|'),
  xor: infix('^'),
  not: ({ to, args: [a] }) => `${to === 'bool' ? '!' : '~'}${a}`,
  shl: infix('<<'),
  shrS: ({ to, args: [a, count] }) => `(${TYPES[to].held})(${asSigned(to, a)} >> ${count})`,
  shrU: infix('>>'),
  clz: builtIn('clz'),
  popcount: builtIn('popcount'),
  div: infix('/'),
  neg: ({ args: [a] }) => `-${a}`,
  abs: builtIn('fabs'),
  sqrt: builtIn('sqrt'),
  floor: roundToInteger('floor'),
  ceil: roundToInteger('ceil'),
  trunc: roundToInteger('trunc'),
  min: extremum('<', '|'),
  max: extremum('>', '&'),
  eq: compare('=='),
  ne: (use) => `!${compare('==')(use)}`,
  lt: compare('<'),
  le: compare('<='),
  ltS: signedInfix('<'),
  ltU: infix('<'),
  leS: signedInfix('<='),
  leU: infix('<='),
  convertS: convert('signed'),
  convertU: convert('held'),
  resize: ({ to, args: [a] }) => `(${TYPES[to].held})${a}`,
  bitcast: ({ to, args: [a] }) => `as_${TYPES[to].held}(${a})`,
  lane: () => 'lane',
  group: () => '(uint)get_group_id(0)',
  groups: () => '(uint)get_num_groups(0)',
  // OpenCL has no clock, so time stands still.
  clock: () => '0ul',
};
