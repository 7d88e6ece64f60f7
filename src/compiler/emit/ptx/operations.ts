// The PTX for each machine operation.

import { hexOf, isFloat, type Immediate, type MachineOp, type MachineType } from '../../ir/machine.js';

/** PTX's name for each type as bits, as a signed number and as an unsigned one. */
export const TYPES = {
  bool: { prefix: '%p', bits: 'pred', signed: 'pred', unsigned: 'pred' },
  i32: { prefix: '%r', bits: 'b32', signed: 's32', unsigned: 'u32' },
  i64: { prefix: '%l', bits: 'b64', signed: 's64', unsigned: 'u64' },
  f32: { prefix: '%f', bits: 'f32', signed: 'f32', unsigned: 'f32' },
  f64: { prefix: '%d', bits: 'f64', signed: 'f64', unsigned: 'f64' },
} as const;

/** Floats are written as their bits, so that nothing rounds. */
export function literal({ type, value }: Immediate): string {
  if (type === 'bool') return value ? '1' : '0';
  return isFloat(type) ? `${type === 'f32' ? '0f' : '0d'}${hexOf({ type, value })}` : String(value);
}

/** One use of an operation. */
export interface Use {
  /** The type of the first operand. */
  readonly from: MachineType;
  readonly to: MachineType;
  readonly fast: boolean;
  /** The result's register, which may be among `args` too. */
  readonly out: string;
  readonly args: readonly string[];
  /** The value of each of `args` that is an immediate. */
  readonly constants: readonly (Immediate['value'] | undefined)[];
  readonly temporary: (type: MachineType) => string;
}

/** Returns an opcode that takes the result and the operands as they are, or else whole statements. */
type Rule = (use: Use) => string | string[];

function typed(name: string, reading: 'bits' | 'signed' | 'unsigned'): Rule {
  return ({ from }) => `${name}.${TYPES[from][reading]}`;
}

/** Float operations get `.rn` unless they are `fast`: without it, the assembler may fuse a multiply with an add. */
function arithmetic(name: string, integerName = name): Rule {
  return ({ to, fast }) => (isFloat(to) ? `${name}${fast ? '' : '.rn'}.${to}` : `${integerName}.${TYPES[to].signed}`);
}

function approximable(name: string, approximation: string): Rule {
  return ({ to, fast }) => `${name}.${fast && to === 'f32' ? approximation : 'rn'}.${to}`;
}

function roundToInteger(direction: string): Rule {
  return ({ to }) => `cvt.${direction}.${to}.${to}`;
}

/** JavaScript's `min` or `max`. PTX's drops a NaN operand, and `min.NaN` covers neither f64 nor sm_70. */
function extremum(name: 'min' | 'max'): Rule {
  return ({ to, out, args, constants, temporary }) => {
    const test = temporary('bool');
    const side = constants.findIndex((value) => typeof value === 'number' && !Number.isNaN(value));
    if (side >= 0) {
      // A NaN fails the test, and so is the result. Of two zeros, the constant is taken if it is the one that wins.
      const [bound, value] = [args[side], args[1 - side]];
      const winsTie = Object.is(constants[side], -0) === (name === 'min');
      const order = name === 'min' ? [bound, value] : [value, bound];
      return [
        `setp.${winsTie ? 'le' : 'lt'}.${to} ${test}, ${order.join(', ')}`,
        `selp.${to} ${out}, ${bound}, ${value}, ${test}`,
      ];
    }
    return [
      `setp.nan.${to} ${test}, ${args.join(', ')}`,
      `${name}.${to} ${out}, ${args.join(', ')}`,
      `selp.${to} ${out}, ${literal({ type: to, value: NaN })}, ${out}, ${test}`,
    ];
  };
}

function convert(reading: 'signed' | 'unsigned'): Rule {
  return ({ from, to }) =>
    `cvt${isFloat(to) ? '.rn' : isFloat(from) ? '.rzi' : ''}.${TYPES[to][reading]}.${TYPES[from][reading]}`;
}

function special(register: string): Rule {
  return ({ to, out }) => [`mov.${TYPES[to].unsigned} ${out}, ${register}`];
}

const select: Rule = ({ to, out, args: [condition, a, b], temporary }) => {
  if (to !== 'bool') return [`selp.${TYPES[to].bits} ${out}, ${a}, ${b}, ${condition}`];
  // `selp` takes no predicates. This is b ^ (condition & (a ^ b)).
  const flip = temporary('bool');
  return [`xor.pred ${flip}, ${a}, ${b}`, `and.pred ${flip}, ${flip}, ${condition}`, `xor.pred ${out}, ${flip}, ${b}`];
};

export const OPERATIONS: Record<MachineOp, Rule> = {
  move: typed('mov', 'bits'),
  select,
  add: arithmetic('add'),
  sub: arithmetic('sub'),
  mul: arithmetic('mul', 'mul.lo'),
  divS: typed('div', 'signed'),
  divU: typed('div', 'unsigned'),
  remS: typed('rem', 'signed'),
  remU: typed('rem', 'unsigned'),
  mulHighU: typed('mul.hi', 'unsigned'),
  and: typed('and', 'bits'),
  or: typed('or', 'bits'),
  xor: typed('xor', 'bits'),
  not: typed('not', 'bits'),
  shl: typed('shl', 'bits'),
  shrS: typed('shr', 'signed'),
  shrU: typed('shr', 'unsigned'),
  clz: typed('clz', 'bits'),
  popcount: typed('popc', 'bits'),
  // As with nvcc's fast math, subnormal numbers count as zero. Scaling them would cost six instructions more.
  div: approximable('div', 'approx.ftz'),
  neg: typed('neg', 'signed'),
  abs: typed('abs', 'signed'),
  sqrt: approximable('sqrt', 'approx'),
  floor: roundToInteger('rmi'),
  ceil: roundToInteger('rpi'),
  trunc: roundToInteger('rzi'),
  min: extremum('min'),
  max: extremum('max'),
  eq: typed('setp.eq', 'bits'),
  // Plain `ne` is false for NaN.
  ne: ({ from }) => `setp.${isFloat(from) ? 'neu' : 'ne'}.${TYPES[from].bits}`,
  lt: typed('setp.lt', 'signed'),
  le: typed('setp.le', 'signed'),
  ltS: typed('setp.lt', 'signed'),
  ltU: typed('setp.lt', 'unsigned'),
  leS: typed('setp.le', 'signed'),
  leU: typed('setp.le', 'unsigned'),
  convertS: convert('signed'),
  convertU: convert('unsigned'),
  resize: ({ from, to }) => `cvt${to === 'f32' ? '.rn' : ''}.${TYPES[to].unsigned}.${TYPES[from].unsigned}`,
  bitcast: ({ to }) => (to === 'i32' || to === 'f32' ? 'mov.b32' : 'mov.b64'),
  lane: special('%tid.x'),
  group: special('%ctaid.x'),
  groups: special('%nctaid.x'),
  clock: special('%globaltimer'),
};
