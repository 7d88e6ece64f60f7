// Comparisons with a constant, done in a narrower type than the operands have where that gives the same answer.

import type { Operand } from '../../ir/machine.js';
import type { Comparison } from '../../ir/typed.js';
import { isSafeIntegers } from '../ranges/range.js';
import { isImmediate, type Assembler } from './assembler.js';
import { compareWide, type Term } from './indices.js';
import { compareNumbers, constantArg, type NumberArg } from './numbers.js';

const isConstant = ({ operand, range }: NumberArg): boolean => isImmediate(operand) && range.min === range.max;

export function lowerComparison(code: Assembler, op: Comparison, args: readonly Term[]): Operand {
  const wide = op !== 'eq' && compareWide(code, op, args);
  if (wide) return wide;
  const side = args.findIndex(isConstant);
  if (side < 0) return compareNumbers(code, op, args);
  const [term, bound] = [args[1 - side], args[side].range.min];
  const pair = beforeOffset(term, bound) ?? inF32(op, term, bound, side) ?? [term, args[side]];
  return compareNumbers(code, op, side === 1 ? pair : pair.toReversed());
}

/** A sum that needs 64 bits as its parts, if those are a value in 32 bits and a constant. */
export function offsetSumOf(term: Term): { value: Term; addend: number } | undefined {
  const origin = term.operand.type === 'i64' ? term.origin() : undefined;
  if (origin?.op !== 'add' && origin?.op !== 'sub') return undefined;
  const [value, offset] = origin.args;
  if (value.operand.type !== 'i32' || !isConstant(offset) || !isSafeIntegers(origin.range)) return undefined;
  return { value, addend: origin.op === 'add' ? offset.range.min : -offset.range.min };
}

/** For `x + 1 <= max`, where the sum needs 64 bits and `x` does not, this gives `x` and `max - 1`. */
function beforeOffset(term: Term, bound: number): NumberArg[] | undefined {
  const sum = offsetSumOf(term);
  if (!sum || !Number.isSafeInteger(bound) || !Number.isSafeInteger(bound - sum.addend)) return undefined;
  return [sum.value, constantArg(bound - sum.addend)];
}

/** Compares an f32 with the next f32 above or below the constant, which gives the same answer with no f64. */
function inF32(op: Comparison, term: Term, bound: number, side: number): NumberArg[] | undefined {
  if (term.operand.type !== 'f32' || op === 'eq') return undefined;
  const direction = (op === 'lt') === (side === 1) ? 1 : -1;
  const single = Float32Array.of(bound);
  // Floats of one sign are in the order of their bits.
  if (Math.sign(bound - single[0]) === direction) new Int32Array(single.buffer)[0] += direction * Math.sign(bound);
  return [term, constantArg(single[0])];
}
