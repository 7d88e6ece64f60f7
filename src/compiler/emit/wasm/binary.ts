// WebAssembly's binary encoding.

import { hexOf, isFloat, type Immediate } from '../../ir/machine.js';

/** Bytes that nest freely, and are flattened at the end. */
export type Bytes = number | Uint8Array | readonly Bytes[];

export const VALUE_TYPE = { bool: 0x7f, i32: 0x7f, i64: 0x7e, f32: 0x7d, f64: 0x7c, v128: 0x7b };

/** The low 32 bits, in LEB128. */
export const unsigned = (value: number): Bytes =>
  value >>> 7 === 0 ? value & 0x7f : [(value & 0x7f) | 0x80, unsigned(value >>> 7)];

const signed = (value: bigint): Bytes =>
  value >= -64n && value < 64n ? Number(value & 0x7fn) : [Number(value & 0x7fn) | 0x80, signed(value >> 7n)];

export const i32 = (value: number): Bytes => [0x41, value >= 0 && value < 64 ? value | 0 : signed(BigInt(value | 0))];

export const i64 = (value: bigint): Bytes => [0x42, signed(BigInt.asIntN(64, value))];

export function constant({ type, value }: Immediate): Bytes {
  if (type === 'i64') return i64(BigInt(value));
  if (!isFloat(type)) return i32(Number(value));
  return [type === 'f32' ? 0x43 : 0x44, Buffer.from(hexOf({ type, value }), 'hex').reverse()];
}

export const get = (local: number): Bytes => [0x20, unsigned(local)];
export const set = (local: number): Bytes => [0x21, unsigned(local)];
export const tee = (local: number): Bytes => [0x22, unsigned(local)];

export const END = 0x0b;
const NO_RESULT = 0x40;

export const block = (body: Bytes): Bytes => [0x02, NO_RESULT, body, END];
export const loop = (body: Bytes): Bytes => [0x03, NO_RESULT, body, END];
export const ifElse = (test: Bytes, then: Bytes, otherwise?: Bytes): Bytes =>
  otherwise ? [test, 0x04, NO_RESULT, then, 0x05, otherwise, END] : [test, 0x04, NO_RESULT, then, END];

/** `depth` counts the constructs that lie between a branch and its target. */
export const branch = (depth: number): Bytes => [0x0c, unsigned(depth)];
export const branchIf = (test: Bytes, depth: number): Bytes => [test, 0x0d, unsigned(depth)];
export const call = (callee: number, args: Bytes): Bytes => [args, 0x10, unsigned(callee)];
export const select = (test: Bytes, then: Bytes, otherwise: Bytes): Bytes => [then, otherwise, test, 0x1b];
