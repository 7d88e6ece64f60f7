// Cheaper ways to compute an index or a stored integer. They look through sums and products of natural numbers.

import type { Operand } from '../../ir/machine.js';
import type { Op } from '../../ir/typed.js';
import { isSafeIntegers, UINT32, type NumberRange } from '../ranges/range.js';
import { immediate, isImmediate, type Assembler } from './assembler.js';
import { convert, type NumberArg } from './numbers.js';

/** A number, and the operation that gave it. */
export interface Term extends NumberArg {
  origin(): { op: Op; range: NumberRange; args: readonly Term[] } | undefined;
}

/** How deep a term is expanded. Terms may share their parts, so the work has to be bounded. */
const MAX_DEPTH = 6;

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

/** Computes a wide term in 32 bits, where it is known to be below 2³² after all. */
export function narrowIndex(code: Assembler, term: Term): Operand | undefined {
  const compute = (part: Wide): Operand =>
    'parts' in part ? code.op(part.op, ...part.parts.map(compute)) : convert(code, part, 'i32');
  const wide = wideOf(term);
  return wide && compute(wide);
}

/**
 * Computes a wide term anew as a u64, for a failure's message. It has all ones if that is too small, and past 2⁵³ it may
 * differ from JavaScript in the last place.
 */
export function saturated(code: Assembler, term: Term): Operand | undefined {
  const compute = (part: Wide): Operand => {
    if (!('parts' in part)) return convert(code, part, 'i64');
    const [a, b] = part.parts.map(compute);
    const result = code.op(part.op, a, b);
    const fits =
      part.op === 'add' ? code.op('leU', a, result) : code.op('eq', code.op('mulHighU', a, b), immediate('i64', 0));
    return code.select(fits, result, immediate('i64', -1));
  };
  const wide = wideOf(term);
  return wide && compute(wide);
}

/** Compares a wide term with a natural of 32 bits, such as an array's length or the most that a field can hold. */
export function compareWide(code: Assembler, op: 'lt' | 'le', args: readonly Term[]): Operand | undefined {
  const wides = args.map(wideOf);
  const side = wides.findIndex((wide) => wide !== undefined);
  const bound = args[1 - side];
  if (side < 0 || !isNatural(bound.range) || bound.range.max > UINT32.max) return undefined;
  // A part that is past the bound settles the comparison, and still does once it is cut down to this.
  const limit = BigInt(bound.range.max + ((op === 'lt') === (side === 0) ? 0 : 1)) || 1n;
  let overflows = false;
  const compute = (part: Wide): { value: Operand; max: bigint } => {
    if (!('parts' in part)) return { value: convert(code, part, 'i64'), max: BigInt(part.range.max) };
    const apply = (a: bigint, b: bigint): bigint => (part.op === 'add' ? a + b : a * b);
    let [a, b] = part.parts.map(compute);
    if (apply(a.max, b.max) >= 2n ** 64n) {
      const cut = immediate('i64', limit);
      [a, b] = [a, b].map(({ value, max }) =>
        max <= limit ? { value, max } : { value: code.select(code.op('ltU', value, cut), value, cut), max: limit },
      );
    }
    overflows ||= apply(a.max, b.max) >= 2n ** 64n;
    return { value: code.op(part.op, a.value, b.value), max: apply(a.max, b.max) };
  };
  const operands = [compute(wides[side]!).value, convert(code, bound, 'i64')];
  return overflows ? undefined : code.op(`${op}U`, ...(side === 0 ? operands : operands.toReversed()));
}

/** A natural number as a constant plus, if there is more, a way to compute the rest in 32 bits. */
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
