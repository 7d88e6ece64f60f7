import type { Op } from '../../ir/typed.js';
import { canBeNaN, clamp, isBigintRange, numberRange, truth, type NumberRange, type Range } from './range.js';

/** Which ways a test can come out. */
export function conditionResult(op: Op, [a, b]: readonly Range[], sameOperand: boolean): NumberRange {
  const unordered = canBeNaN(a) || (b !== undefined && canBeNaN(b));
  switch (op) {
    case 'not':
      return truth(a.min === 0, a.max === 1);
    case 'and':
      return truth(a.max === 1 && b.max === 1, a.min === 0 || b.min === 0);
    case 'or':
      return truth(a.max === 1 || b.max === 1, a.min === 0 && b.min === 0);
    case 'lt':
      return truth(a.min < b.max, unordered || a.max >= b.min);
    case 'le':
      return truth(a.min <= b.max, unordered || a.max > b.min);
    case 'eq':
      return truth(a.min <= b.max && b.min <= a.max, unordered || (!sameOperand && (a.min < b.max || b.min < a.max)));
    default: {
      const { integer, min, max } = a as NumberRange;
      return truth(true, unordered || !integer || min === -Infinity || max === Infinity);
    }
  }
}

/** What the outcome of a comparison, or of `isInteger`, tells about its operands. */
export function narrowOperands(op: Op, holds: boolean, [a, b]: readonly Range[]): Range[] {
  if (op === 'isInteger') {
    const whole = numberRange(Number(a.min), Number(a.max), { ...(a as NumberRange), integer: true });
    return [holds ? clamp(whole, -Number.MAX_VALUE, Number.MAX_VALUE) : a];
  }
  if (op === 'eq') return holds ? [clamp(a, b.min, b.max), clamp(b, a.min, a.max)] : [without(a, b), without(b, a)];
  if (holds) return ordered(a, b, op === 'lt');
  // A failed comparison may mean a NaN, and then says nothing about the other side.
  const [newB, newA] = ordered(b, a, op === 'le');
  const orNaN = (narrowed: Range, range: Range): Range =>
    canBeNaN(range) ? { ...(narrowed as NumberRange), nan: true } : narrowed;
  return [canBeNaN(b) ? a : orNaN(newA, a), canBeNaN(a) ? b : orNaN(newB, b)];
}

function ordered(low: Range, high: Range, strictly: boolean): Range[] {
  return [
    clamp(low, low.min, strictly ? past(low, high.max, -1) : high.max),
    clamp(high, strictly ? past(high, low.min, 1) : low.min, high.max),
  ];
}

/** The nearest bound for a range that lies strictly to one side of a value. */
function past(range: Range, value: number | bigint, side: 1 | -1): number | bigint {
  if (typeof value === 'bigint') return value + BigInt(side);
  if (value === -side * Infinity) return -side * Number.MAX_VALUE;
  return (range as NumberRange).integer && Number.isSafeInteger(value) ? value + side : value;
}

/** Narrows a range by knowing that its value is not some constant, which helps only at either end. */
function without(range: Range, excluded: Range): Range {
  if (excluded.min !== excluded.max || canBeNaN(excluded) || canBeNaN(range)) return range;
  if (!isBigintRange(range) && !range.integer) return range;
  const min = range.min === excluded.min ? past(range, range.min, 1) : range.min;
  return clamp(range, min, range.max === excluded.min ? past(range, range.max, -1) : range.max);
}
