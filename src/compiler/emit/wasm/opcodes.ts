// WebAssembly's scalar opcodes.

import type { Storage } from '../../../schema/storage.js';
import type { AtomicOp, MachineOp, MachineType } from '../../ir/machine.js';
import type { Bytes } from './binary.js';

export const EXTEND_U = 0xad;
export const WRAP = 0xa7;

const saturating = (opcode: number): Bytes => [0xfc, opcode];

/** Operations that follow their operands directly, by the type of the first. Shifts of an i64 widen their count. */
export const OPS = {
  move: { bool: [], i32: [], i64: [], f32: [], f64: [] },
  add: { i32: 0x6a, i64: 0x7c, f32: 0x92, f64: 0xa0 },
  sub: { i32: 0x6b, i64: 0x7d, f32: 0x93, f64: 0xa1 },
  mul: { i32: 0x6c, i64: 0x7e, f32: 0x94, f64: 0xa2 },
  divS: { i32: 0x6d, i64: 0x7f },
  divU: { i32: 0x6e, i64: 0x80 },
  remS: { i32: 0x6f, i64: 0x81 },
  remU: { i32: 0x70, i64: 0x82 },
  and: { bool: 0x71, i32: 0x71, i64: 0x83 },
  or: { bool: 0x72, i32: 0x72, i64: 0x84 },
  xor: { bool: 0x73, i32: 0x73, i64: 0x85 },
  // There is no complement, so integers are xored with -1.
  not: { bool: 0x45, i32: [0x41, 0x7f, 0x73], i64: [0x42, 0x7f, 0x85] },
  shl: { i32: 0x74, i64: [EXTEND_U, 0x86] },
  shrS: { i32: 0x75, i64: [EXTEND_U, 0x87] },
  shrU: { i32: 0x76, i64: [EXTEND_U, 0x88] },
  clz: { i32: 0x67 },
  popcount: { i32: 0x69 },
  div: { f32: 0x95, f64: 0xa3 },
  neg: { f32: 0x8c, f64: 0x9a },
  abs: { f32: 0x8b, f64: 0x99 },
  sqrt: { f32: 0x91, f64: 0x9f },
  floor: { f32: 0x8e, f64: 0x9c },
  ceil: { f32: 0x8d, f64: 0x9b },
  trunc: { f32: 0x8f, f64: 0x9d },
  min: { f32: 0x96, f64: 0xa4 },
  max: { f32: 0x97, f64: 0xa5 },
  eq: { bool: 0x46, i32: 0x46, i64: 0x51, f32: 0x5b, f64: 0x61 },
  ne: { bool: 0x47, i32: 0x47, i64: 0x52, f32: 0x5c, f64: 0x62 },
  lt: { f32: 0x5d, f64: 0x63 },
  le: { f32: 0x5f, f64: 0x65 },
  ltS: { i32: 0x48, i64: 0x53 },
  ltU: { i32: 0x49, i64: 0x54 },
  leS: { i32: 0x4c, i64: 0x57 },
  leU: { i32: 0x4d, i64: 0x58 },
  resize: { i64: WRAP, f32: 0xbb, f64: 0xb6 },
  bitcast: { i32: 0xbe, i64: 0xbf, f32: 0xbc, f64: 0xbd },
} satisfies Partial<Record<MachineOp, ByType<Bytes>>>;

export type ByType<T> = Partial<Record<MachineType, T>>;

/** By the operand's type and then the result's. Saturating, because the plain truncations trap. */
export const CONVERSIONS: Record<'convertS' | 'convertU', ByType<ByType<Bytes>>> = {
  convertS: {
    i32: { i64: 0xac, f32: 0xb2, f64: 0xb7 },
    i64: { f32: 0xb4, f64: 0xb9 },
    f32: { i32: saturating(0), i64: saturating(4) },
    f64: { i32: saturating(2), i64: saturating(6) },
  },
  convertU: {
    i32: { i64: EXTEND_U, f32: 0xb3, f64: 0xb8 },
    i64: { f32: 0xb5, f64: 0xba },
    f32: { i32: saturating(1), i64: saturating(5) },
    f64: { i32: saturating(3), i64: saturating(7) },
  },
};

export const ATOMIC_PREFIX = 0xfe;

interface Access {
  readonly load: number;
  readonly store: number;
  /** These follow `ATOMIC_PREFIX`. Atomic loads never extend the sign, which `extend` does after them. */
  readonly atomic?: { readonly load: number; readonly store: number; readonly extend?: number };
}

const U8: Access = { load: 0x2d, store: 0x3a, atomic: { load: 0x12, store: 0x19 } };
const WORD32: Access = { load: 0x28, store: 0x36, atomic: { load: 0x10, store: 0x17 } };
const WORD64: Access = { load: 0x29, store: 0x37, atomic: { load: 0x11, store: 0x18 } };

export const ACCESS: Record<Storage, Access> = {
  bool: U8,
  u8: U8,
  i8: { load: 0x2c, store: 0x3a, atomic: { load: 0x12, store: 0x19, extend: 0xc0 } },
  u16: { load: 0x2f, store: 0x3b, atomic: { load: 0x13, store: 0x1a } },
  i16: { load: 0x2e, store: 0x3b, atomic: { load: 0x13, store: 0x1a, extend: 0xc1 } },
  i32: WORD32,
  u32: WORD32,
  i64: WORD64,
  u64: WORD64,
  f32: { load: 0x2a, store: 0x38 },
  f64: { load: 0x2b, store: 0x39 },
};

/** These follow `ATOMIC_PREFIX`. */
export const ATOMICS: Record<AtomicOp, { i32: number; i64: number }> = {
  add: { i32: 0x1e, i64: 0x1f },
  and: { i32: 0x2c, i64: 0x2d },
  or: { i32: 0x33, i64: 0x34 },
  xor: { i32: 0x3a, i64: 0x3b },
  exchange: { i32: 0x41, i64: 0x42 },
  compareExchange: { i32: 0x48, i64: 0x49 },
};
