// Operations that have no vector instruction, and are still quicker as several than a lane at a time.

import { bytesOf } from '../../../../schema/storage.js';
import type { Operation } from '../../../ir/machine.js';
import { i32, type Bytes } from '../binary.js';
import { shuffle, simd, V128, VECTOR_OPS } from './opcodes.js';

/** Returns the code for one vector of the result, from that of the operands. It may push an operand more than once. */
type Sequence = (a: Bytes, b: Bytes) => Bytes;

const { add, sub, xor, shrU, ltS, leS } = VECTOR_OPS as Required<typeof VECTOR_OPS>;
const [MULTIPLY_LOW_HALVES, MULTIPLY_HIGH_HALVES] = [simd(222), simd(223)];

const splat = (values: ArrayBufferView): Bytes => [V128.constant, bytesOf(values)];
const words = (value: bigint): Bytes => splat(BigUint64Array.of(value, value));

/** With their top bits flipped, unsigned integers are in the order of signed ones. */
const comparingUnsigned =
  (opcode: number): Sequence =>
  (...args) => [args.map((arg) => [arg, words(1n << 63n), simd(xor.i64!)]), simd(opcode)];

/** i64 to f64. The high half goes in the low bits of 2⁸⁴ and the low half in those of 2⁵², so only the sum rounds. */
const i64ToF64: Sequence = (a) => [
  [a, i32(32), simd(shrU.i64!), words(0x4530_0000_8000_0000n), simd(xor.i64!)],
  [splat(new Float64Array(2).fill(2 ** 84 + 2 ** 63 + 2 ** 52)), simd(sub.f64!)],
  [a, words(0x4330_0000_0000_0000n), shuffle([0, 5, 2, 7]), simd(add.f64!)],
];

/** Divides by multiplying by the reciprocal, which has 33 bits: the top one is added separately. */
function dividingBy(divisor: number): Sequence {
  const bits = 32 - Math.clz32(divisor - 1);
  const factor = splat(new Uint32Array(4).fill(Number(((1n << BigInt(32 + bits)) / BigInt(divisor) + 1n) % 2n ** 32n)));
  return (a) => {
    const high = [a, factor, MULTIPLY_LOW_HALVES, a, factor, MULTIPLY_HIGH_HALVES, shuffle([1, 3, 5, 7])];
    return [a, high, simd(sub.i32!), i32(1), simd(shrU.i32!), high, simd(add.i32!), i32(bits - 1), simd(shrU.i32!)];
  };
}

export function sequenceFor({ op, out, args: [a, b] }: Operation): Sequence | undefined {
  if (a.type === 'i64') {
    if (op === 'ltU' || op === 'leU') return comparingUnsigned((op === 'ltU' ? ltS : leS).i64!);
    return op === 'convertS' && out.type === 'f64' ? i64ToF64 : undefined;
  }
  const divisor = op === 'divU' && 'value' in b ? Number(b.value) >>> 0 : 0;
  return divisor > 1 ? dividingBy(divisor) : undefined;
}
