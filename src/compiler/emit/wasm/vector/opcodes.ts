// WebAssembly's SIMD opcodes.

import type { MachineOp, MachineType } from '../../../ir/machine.js';
import { unsigned, type Bytes } from '../binary.js';
import type { ByType } from '../opcodes.js';

/** How many consecutive lanes make a batch. Two to four vectors a value hide latency, and still fit the registers. */
export const WIDTH = 8;

const LANES = [...Array(WIDTH).keys()];

/** How many values one vector holds. A bool is a mask of 32 bits. */
export const lanesPerVector = (type: MachineType): number => (type === 'i64' || type === 'f64' ? 2 : 4);

export const range = (length: number): number[] => LANES.slice(0, length);

export const partsOf = (type: MachineType): number[] => range(WIDTH / lanesPerVector(type));

export const simd = (opcode: number): Bytes => [0xfd, unsigned(opcode)];

export const V128 = {
  load: simd(0),
  store: simd(11),
  constant: simd(12),
  not: simd(77),
  and: simd(78),
  or: simd(80),
  bitselect: simd(82),
  anyTrue: simd(83),
  allTrue: simd(163),
};

export const LANE = {
  bool: { splat: simd(17), extract: simd(27), replace: simd(28) },
  i32: { splat: simd(17), extract: simd(27), replace: simd(28) },
  i64: { splat: simd(18), extract: simd(29), replace: simd(30) },
  f32: { splat: simd(19), extract: simd(31), replace: simd(32) },
  f64: { splat: simd(20), extract: simd(33), replace: simd(34) },
};

/** Picks four of the eight 32-bit words of two vectors. */
export const shuffle = (words: readonly number[]): Bytes => [
  simd(13),
  words.map((word) => range(4).map((byte) => 4 * word + byte)),
];

/** By the type of the first operand. Shifts take one count for all lanes. */
export const VECTOR_OPS: Partial<Record<MachineOp, ByType<number>>> = {
  add: { i32: 174, i64: 206, f32: 228, f64: 240 },
  sub: { i32: 177, i64: 209, f32: 229, f64: 241 },
  mul: { i32: 181, i64: 213, f32: 230, f64: 242 },
  and: { bool: 78, i32: 78, i64: 78 },
  or: { bool: 80, i32: 80, i64: 80 },
  xor: { bool: 81, i32: 81, i64: 81 },
  not: { bool: 77, i32: 77, i64: 77 },
  shl: { i32: 171, i64: 203 },
  shrS: { i32: 172, i64: 204 },
  shrU: { i32: 173, i64: 205 },
  div: { f32: 231, f64: 243 },
  neg: { f32: 225, f64: 237 },
  abs: { f32: 224, f64: 236 },
  sqrt: { f32: 227, f64: 239 },
  floor: { f32: 104, f64: 117 },
  ceil: { f32: 103, f64: 116 },
  trunc: { f32: 105, f64: 122 },
  min: { f32: 232, f64: 244 },
  max: { f32: 233, f64: 245 },
  eq: { i32: 55, i64: 214, f32: 65, f64: 71 },
  ne: { i32: 56, i64: 215, f32: 66, f64: 72 },
  lt: { f32: 67, f64: 73 },
  le: { f32: 69, f64: 75 },
  ltS: { i32: 57, i64: 216 },
  ltU: { i32: 58 },
  leS: { i32: 61, i64: 218 },
  leU: { i32: 62 },
};

/** By the operand's type and then the result's. Those that change the width read or write a vector's low half. */
export const VECTOR_CONVERSIONS: Partial<Record<MachineOp, ByType<ByType<Bytes>>>> = {
  convertS: {
    i32: { i64: simd(199), f32: simd(250), f64: simd(254) },
    f32: { i32: simd(248) },
    f64: { i32: simd(252) },
  },
  convertU: {
    i32: { i64: simd(201), f32: simd(251), f64: simd(255) },
    f32: { i32: simd(249) },
    f64: { i32: simd(253) },
  },
  resize: { i64: { i32: [] }, f32: { f64: simd(95) }, f64: { f32: simd(94) } },
  bitcast: { i32: { f32: [] }, i64: { f64: [] }, f32: { i32: [] }, f64: { i64: [] } },
};

/** The one instruction that does an operation on a vector, if there is one. */
export function vectorOpcodeOf(op: MachineOp, from: MachineType, to = from): Bytes | undefined {
  const opcode = VECTOR_OPS[op]?.[from];
  return opcode === undefined ? VECTOR_CONVERSIONS[op]?.[from]?.[to] : simd(opcode);
}
