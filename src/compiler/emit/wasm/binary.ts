// WebAssembly's binary encoding.

import { hexOf, isFloat, type Immediate } from '../../ir/machine.js';

/** Bytes that nest freely, and are flattened at the end. */
export type Bytes = number | Uint8Array | readonly Bytes[];

export const VALUE_TYPE = { bool: 0x7f, i32: 0x7f, i64: 0x7e, f32: 0x7d, f64: 0x7c, v128: 0x7b };

export function flatten(bytes: Bytes): Uint8Array<ArrayBuffer> {
  let buffer = new Uint8Array(64);
  let length = 0;
  function reserve(count: number): void {
    if (length + count <= buffer.length) return;
    const old = buffer;
    (buffer = new Uint8Array(2 * (length + count))).set(old);
  }
  function add(parts: readonly Bytes[]): void {
    for (let i = 0; i < parts.length; i++) {
      const part = parts[i];
      if (typeof part === 'number') {
        reserve(1);
        buffer[length++] = part;
      } else if (ArrayBuffer.isView(part)) {
        reserve(part.length);
        buffer.set(part, length);
        length += part.length;
      } else add(part);
    }
  }
  add([bytes]);
  return buffer.slice(0, length);
}

/** The low 32 bits, in LEB128. */
export const unsigned = (value: number): Bytes =>
  value >>> 7 === 0 ? value & 0x7f : [(value & 0x7f) | 0x80, unsigned(value >>> 7)];

const signed = (value: bigint): Bytes =>
  value >= -64n && value < 64n ? Number(value & 0x7fn) : [Number(value & 0x7fn) | 0x80, signed(value >> 7n)];

export const vector = (items: readonly Bytes[] | Uint8Array): Bytes => [unsigned(items.length), items];

export const sized = (bytes: Bytes): Bytes => vector(flatten(bytes));

export const name = (text: string): Bytes => vector(Buffer.from(text));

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

export const BLOCK = [0x02, 0x40];
export const LOOP = [0x03, 0x40];
export const IF = [0x04, 0x40];
export const ELSE = 0x05;
export const END = 0x0b;
export const BRANCH = 0x0c;
export const BRANCH_IF = 0x0d;
export const CALL = 0x10;
export const SELECT = 0x1b;
export const GET_GLOBAL = 0x23;
