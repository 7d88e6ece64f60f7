// Unary and binary operators. Constant operands are folded.

import type * as acorn from 'acorn';
import { dividedByZero, negativeExponent } from '../../schema/problems.js';
import { constant, ZERO, type Op, type Primitive, type Scalar } from '../ir/typed.js';
import { pow } from '../math/power.js';
import { COPIED, eachForm } from './cell.js';
import { conditional, eachPresent, eachTarget } from './choice.js';
import type { Context } from './context.js';
import { hasKey } from './lookups.js';
import { bigintPower, remainder } from './prelude/numbers.js';
import { atRunTime, compare, numeric, toNumber, truthiness, within64Bits } from './scalars.js';
import { isText, joinText } from './templates.js';
import { textEquals, textOrder } from './text.js';
import {
  collectionOf,
  fromHost,
  holderOf,
  isNullish,
  isScalar,
  isTarget,
  isUnfilled,
  typeOf,
  UNDEFINED,
} from './values.js';
import type { Definite, Host, LocalObject, Text, Value } from './values.js';

/** Each operator's operation, and a function that folds two numbers or two bigints. */
const ARITHMETIC = {
  '+': { op: 'add', fold: (a, b) => a + b },
  '-': { op: 'sub', fold: (a, b) => a - b },
  '*': { op: 'mul', fold: (a, b) => a * b },
  '/': { op: 'div', fold: (a, b) => a / b },
  '%': { op: 'rem', fold: (a, b) => a % b },
  '&': { op: 'and', fold: (a, b) => a & b },
  '|': { op: 'or', fold: (a, b) => a | b },
  '^': { op: 'xor', fold: (a, b) => a ^ b },
  '<<': { op: 'shl', fold: (a, b) => a << b },
  '>>': { op: 'shr', fold: (a, b) => a >> b },
  '>>>': { op: 'ushr', fold: (a, b) => a >>> b },
} satisfies Record<string, { op: Op; fold: (a: number, b: number) => number }>;
type Arithmetic = keyof typeof ARITHMETIC;

const ORDERINGS = new Set(['<', '<=', '>', '>=']);

/** Larger shifts and powers of constant bigints are left to fail at run time, rather than fill the heap here. */
const MAX_FOLDED_BITS = 1024n;

export function binary(context: Context, operator: acorn.BinaryOperator, left: Value, right: Value): Value {
  if (operator === 'in') return hasKey(context, right, left);
  if (operator === 'instanceof') {
    context.error(
      'Device code has no `instanceof`.',
      'Keep a field that says what kind of thing it is, and test that.',
    );
  }
  if (operator.startsWith('==') || operator.startsWith('!=')) {
    const strict = operator.length === 3;
    const same = eachForm(context, left, (a) => eachForm(context, right, (b) => equals(context, a, b, strict)));
    return operator[0] === '!' ? context.ir.not(same as Scalar) : same;
  }
  return eachPresent(context, left, (first) =>
    eachPresent(context, right, (second) => {
      if (operator === '+' && (isText(first) || isText(second))) return joinText(context, [first, second]);
      for (const side of [first, second]) if (side.is === 'template') side.refuse();
      const [a, b] =
        ORDERINGS.has(operator) && isText(first) && isText(second)
          ? [textOrder(context, first as Text | Host, second as Text | Host), ZERO.number]
          : [numeric(context, first), numeric(context, second)];
      if (operator === '<' || operator === '<=') return compare(context, operator === '<' ? 'lt' : 'le', a, b);
      if (operator === '>' || operator === '>=') return compare(context, operator === '>' ? 'lt' : 'le', b, a);
      if (a.kind !== b.kind) {
        context.error(`\`${operator}\` cannot mix a bigint with a number.`, 'Convert one with BigInt() or Number().');
      }
      return (a.kind === 'number' ? onNumbers : onBigints)(context, operator as Arithmetic | '**', a, b);
    }),
  );
}

export function unary(context: Context, operator: Exclude<acorn.UnaryOperator, 'delete'>, operand: Value): Value {
  switch (operator) {
    case 'void':
      return UNDEFINED;
    case 'typeof':
      return eachForm(context, operand, (form) => fromHost(typeOf(form)));
    case '!':
      return context.ir.not(truthiness(context, operand));
    case '+':
      return toNumber(context, operand);
    default:
      return eachPresent(context, operand, (form) => {
        const value = numeric(context, form);
        const minusOne = constant(value.kind === 'bigint' ? -1n : -1);
        if (operator === '~') return binary(context, '^', value, minusOne);
        if (value.kind === 'bigint') return binary(context, '-', ZERO.bigint, value);
        return value.is === 'constant' ? constant(-value.value) : context.ir.op('neg', [value]);
      });
  }
}

/** Emits an operation on numbers, marked with the current mode's `fast` and `wraps`. */
export function numberOp(context: Context, op: Op, args: Scalar[]): Scalar {
  const { fast, wraps } = context.mode;
  return context.ir.op(op, args, fast || wraps ? { fast, wraps } : undefined);
}

function onNumbers(context: Context, operator: Arithmetic | '**', a: Scalar, b: Scalar): Value {
  if (operator === '**') return raise(context, a, b);
  const { op, fold } = ARITHMETIC[operator];
  if (a.is === 'constant' && b.is === 'constant') return constant(fold(Number(a.value), Number(b.value)));
  return op === 'rem' ? context.callPrelude(remainder, [a, b]) : numberOp(context, op, [a, b]);
}

export function raise(context: Context, base: Scalar, exponent: Scalar): Value {
  if (base.is === 'constant' && exponent.is === 'constant')
    return constant(pow(Number(base.value), Number(exponent.value)));
  if (exponent.is === 'constant' && exponent.value === 2) return numberOp(context, 'mul', [base, base]);
  return context.call(fromHost(pow), [base, exponent]);
}

function onBigints(context: Context, operator: Arithmetic | '**', left: Scalar, right: Scalar): Value {
  const { ir } = context;
  if (operator === '>>>') context.error('Bigints have no `>>>`.', 'Write BigInt.asUintN(64, x) >> n.');
  const folded = foldBigints(operator, left, right);
  if (folded !== undefined) return constant(folded);
  const [a, b] = [atRunTime(context, left), atRunTime(context, right)];
  const apply = (op: Op, second: Scalar): Scalar =>
    within64Bits(context, ir.op(op, [a, second]), a, fromHost(operator), b);
  const negative = (): Scalar => compare(context, 'lt', b, ZERO.bigint);

  if (operator === '**') {
    context.checkValues(ir.not(negative()), negativeExponent, b);
    return context.callPrelude(bigintPower, [a, b]);
  }
  const { op } = ARITHMETIC[operator];
  if (op === 'shl' || op === 'shr') {
    const reversed = (): Scalar => apply(op === 'shl' ? 'shr' : 'shl', unary(context, '-', b) as Scalar);
    return conditional(context, negative(), reversed, () => apply(op, b));
  }
  if (op === 'div' || op === 'rem') context.checkValues(truthiness(context, b), dividedByZero, a);
  return apply(op, b);
}

function foldBigints(operator: Arithmetic | '**', left: Scalar, right: Scalar): Primitive | undefined {
  if (left.is !== 'constant' || right.is !== 'constant') return undefined;
  const [a, b] = [BigInt(left.value), BigInt(right.value)];
  const huge = (value: bigint, limit: bigint): boolean => value > limit || value < -limit;
  if (huge(a, 1n << MAX_FOLDED_BITS) || ((operator === '/' || operator === '%') && b === 0n)) return undefined;
  if (/<<|>>|\*\*/.test(operator) && huge(b, MAX_FOLDED_BITS)) return undefined;
  if (operator === '**') return b < 0n ? undefined : a ** b;
  return ARITHMETIC[operator].fold(a as unknown as number, b as unknown as number);
}

function equals(context: Context, a: Definite, b: Definite, strict: boolean): Scalar {
  if (isNullish(a) || isNullish(b)) {
    return constant(isNullish(a) && isNullish(b) && (!strict || typeOf(a) === typeOf(b)));
  }
  if (isScalar(a) && isScalar(b)) {
    if (a.kind === b.kind) return compare(context, 'eq', a, b);
    return strict ? constant(false) : compare(context, 'eq', numeric(context, a), numeric(context, b));
  }
  if (typeOf(a) !== typeOf(b)) {
    if (strict) return constant(false);
    context.error('`==` would have to convert one of these values.', 'Compare them with `===`.');
  }
  if (a.is === 'text') return textEquals(context, a, b as Text | Host);
  if (b.is === 'text') return textEquals(context, b, a as Host);
  if (holderOf(a) ?? holderOf(b)) {
    return eachTarget(context, a, (x) => eachTarget(context, b, (y) => equals(context, x, y, strict))) as Scalar;
  }
  if (lacksIdentity(a) || lacksIdentity(b)) {
    context.error('These objects have no identity to compare.', 'Compare their indices or their fields.');
  }
  if (collectionOf(a) && collectionOf(b)) {
    for (const side of [a, b]) (side as LocalObject).noteUse?.();
    return constant(collectionOf(a) === collectionOf(b));
  }
  for (const target of [a, b].filter(isTarget))
    context.note({ is: 'compare', target, reportError: context.deferredError() });
  return constant(a.is === 'host' && b.is === 'host' ? a.value === b.value : a === b);
}

/** Whether the compiler may have several values for what is one object in JavaScript. */
const lacksIdentity = (value: Definite): boolean =>
  value.is === 'place' ||
  value.is === 'native' ||
  isUnfilled(value) ||
  (value.is === 'object' && (value.frozen === COPIED || Boolean(value.collection && value.untraceable)));
