// Cheaper ways to compute an index than the way that it is written. They look through sums and products of naturals.

import type { Operand } from '../../ir/machine.js';
import type { Op } from '../../ir/typed.js';
import { isSafeIntegers, UINT32, type NumberRange } from '../ranges/range.js';
import { immediate, isImmediate, type Assembler } from './assembler.js';
import { convert, type NumberArg } from './numbers.js';

/** A number, and the operation that gave it. */
export interface Term extends NumberArg {
  origin(): { op: Op; range: NumberRange; args: readonly Term[] } | undefined;
}

/** It bounds the work, since terms may share their parts. */
const MAX_DEPTH = 6;
const MAX_INDEX = BigInt(UINT32.max);

const isNatural = (range: NumberRange): boolean => range.integer && !range.nan && range.min >= 0;

/** A sum or product of naturals that may pass 2⁵³, such as `row * width + column`, and so is held as a float. */
type Wide = NumberArg | { readonly op: 'add' | 'mul'; readonly parts: readonly Wide[] };

function expand(term: Term, depth: number): Wide | undefined {
  const origin = term.origin();
  if (!origin || isSafeIntegers(origin.range))
    return isNatural(term.range) && isSafeIntegers(term.range) ? term : undefined;
  const { op, range, args } = origin;
  if ((op !== 'add' && op !== 'mul') || !isNatural(range) || depth === MAX_DEPTH) return undefined;
  const parts = args.map((arg) => expand(arg, depth + 1));
  return parts.every((part) => part !== undefined) ? { op, parts } : undefined;
}

function wideOf(term: Term): Wide | undefined {
  const wide = term.operand.type === 'f64' ? expand(term, 0) : undefined;
  return wide && 'parts' in wide ? wide : undefined;
}

/** A wide term that is known to be below 2³² after all, so that the bits above cannot matter. */
export function narrowIndex(code: Assembler, term: Term): Operand | undefined {
  const compute = (part: Wide): Operand =>
    'parts' in part ? code.op(part.op, ...part.parts.map(compute)) : convert(code, part, 'i32');
  const wide = wideOf(term);
  return wide && compute(wide);
}

/** Whether a wide term is below a 32-bit length. A part past every length stays past it when it is cut down to 2³² - 1. */
export function isBelowLength(code: Assembler, term: Term, length: NumberArg): Operand | undefined {
  const wide = isNatural(length.range) && length.range.max <= UINT32.max && wideOf(term);
  if (!wide) return undefined;
  const limit = immediate('i64', MAX_INDEX);
  const compute = (part: Wide): { value: Operand; max: bigint } => {
    if (!('parts' in part)) return { value: convert(code, part, 'i64'), max: BigInt(part.range.max) };
    const apply = (a: bigint, b: bigint): bigint => (part.op === 'add' ? a + b : a * b);
    let [a, b] = part.parts.map(compute);
    if (apply(a.max, b.max) >= 2n ** 64n) {
      [a, b] = [a, b].map(({ value, max }) =>
        max <= MAX_INDEX
          ? { value, max }
          : { value: code.select(code.op('ltU', value, limit), value, limit), max: MAX_INDEX },
      );
    }
    return { value: code.op(part.op, a.value, b.value), max: apply(a.max, b.max) };
  };
  return code.op('ltU', compute(wide).value, convert(code, length, 'i64'));
}

/** A natural as a constant, and a way to compute the rest in 32 bits unless there is none. */
interface Split {
  readonly constant: number;
  readonly rest?: () => Operand;
}

/**
 * Takes the constants out of a 32-bit offset, as 8 out of `(x + 2) * 4`. Neighbouring accesses then share one address
 * register, and a GPU's assembler merges them into one wide access.
 */
export function splitOffset(code: Assembler, term: Term, depth = 0): Split {
  if (isImmediate(term.operand)) return { constant: term.range.min };
  const whole = { constant: 0, rest: () => convert(code, term, 'i32') };
  const origin = depth < 2 * MAX_DEPTH ? term.origin() : undefined;
  const isExact = ({ range }: { range: NumberRange }): boolean => isNatural(range) && isSafeIntegers(range);
  if (!origin || !['add', 'mul', 'assume'].includes(origin.op) || ![origin, ...origin.args].every(isExact))
    return whole;

  const [a, b] = origin.args.slice(0, 2).map((arg) => splitOffset(code, arg, depth + 1));
  if (a.constant === 0 && (origin.op === 'assume' || b.constant === 0)) return whole;
  if (origin.op === 'assume') return a;
  if (origin.op === 'add') {
    const rest = a.rest && b.rest ? () => code.op('add', a.rest!(), b.rest!()) : (a.rest ?? b.rest);
    return { constant: a.constant + b.constant, rest };
  }
  const [{ constant, rest }, factor] = a.rest ? [a, b] : [b, a];
  if (factor.rest || !rest || constant === 0) return whole;
  return {
    constant: constant * factor.constant,
    rest: () => code.op('mul', rest(), immediate('i32', factor.constant)),
  };
}
