// Conversions and comparisons of numbers, bigints and booleans.

import { doesNotFit, past64Bits } from '../../schema/problems.js';
import { boundsOf, typeName, type ScalarShape } from '../../schema/shape.js';
import { STORAGE } from '../../schema/storage.js';
import { constant, MAX_BIGINT, MIN_BIGINT, ZERO, type Scalar, type Temp } from '../ir/typed.js';
import { eachForm } from './cell.js';
import { conditional, eachPresent } from './choice.js';
import type { Context } from './context.js';
import { compareMixed } from './prelude/numbers.js';
import { valueRemedy } from './remedies.js';
import { TEXT_REMEDY } from './unsupported.js';
import { describeValue, fromHost, isScalar, type Definite, type Shown, type Value } from './values.js';

export function truthiness(context: Context, value: Value): Scalar {
  const { ir } = context;
  return eachForm(context, value, (form) => {
    if (form.is === 'constant' || form.is === 'host') return constant(Boolean(form.value));
    if (form.is === 'text' && form.shape.kind === 'text') return truthiness(context, form.words[0]);
    if (form.is === 'template' && form.mayBeEmpty) form.refuse();
    if (form.is !== 'temp') return constant(true);
    if (form.kind === 'boolean') return form;
    const nonzero = ir.not(ir.op('eq', [form, ZERO[form.kind]]));
    return form.kind === 'bigint' ? nonzero : ir.all(nonzero, ir.op('eq', [form, form]));
  }) as Scalar;
}

/** Converts an operand to a number or a bigint. As in JavaScript, a boolean counts as 0 or 1. */
export function numeric(context: Context, value: Definite): Scalar {
  if (!isScalar(value)) {
    context.error(
      `This needs a number, but gets ${describeValue(value)}.`,
      value.is === 'text'
        ? TEXT_REMEDY
        : valueRemedy(value, 'Device code computes with numbers, bigints and booleans only.'),
    );
  }
  if (value.kind !== 'boolean') return value;
  return conditional(
    context,
    value,
    () => constant(1),
    () => constant(0),
  ) as Scalar;
}

export function toNumber(context: Context, value: Value): Scalar {
  return eachPresent(context, value, (form) => {
    const scalar = numeric(context, form);
    if (scalar.kind === 'bigint') context.error('This needs a number, but gets a bigint.', 'Convert it with Number().');
    return scalar;
  }) as Scalar;
}

/** Requires a whole number that is known while compiling. `what` starts the error's sentence. */
export function toConstantCount(context: Context, value: Value, what: string): number {
  if (value.is === 'constant' && Number.isSafeInteger(value.value) && Number(value.value) >= 0)
    return Number(value.value);
  context.error(
    `${what} must be a whole number that is known when compiling.`,
    'Use a literal or a captured constant.',
  );
}

/** Fails unless the bigint that an operation has just made is within 64 bits, or is only ever wrapped. */
export function within64Bits(context: Context, result: Temp, ...operation: Shown[]): Temp {
  if (context.mode.checked) context.checkValues(context.ir.op('fits', [result]), past64Bits, ...operation);
  return result;
}

/** Prepares a scalar for a run-time operation. Constant bigints can have any size, but run-time ones have 64 bits. */
export function atRunTime(context: Context, value: Scalar): Scalar {
  if (value.is === 'temp' || typeof value.value !== 'bigint') return value;
  if (value.value >= MIN_BIGINT && value.value <= MAX_BIGINT) return value;
  return within64Bits(context, context.ir.op('oversized', [constant(BigInt.asUintN(64, value.value))]), value);
}

/** The value as it is after being stored as `shape`: rounded if that is f32, and checked if it is an integer. */
export function toStorable(context: Context, value: Value, shape: ScalarShape): Scalar {
  const { ir } = context;
  const { kind, bytes } = STORAGE[shape.storage];
  return eachPresent(context, value, (form) => {
    if (!isScalar(form) || form.kind !== kind) {
      const convert = { number: 'Number()', bigint: 'BigInt()', boolean: 'Boolean()' }[kind];
      const remedy = isScalar(form) ? `Convert it with ${convert}.` : valueRemedy(form, `Give it a ${kind}.`);
      context.error(`${typeName(shape)} holds a ${kind}, but this is ${describeValue(form)}.`, remedy);
    }
    const bounds = boundsOf(shape);
    if (!bounds) return shape.storage === 'f32' ? ir.op('fround', [form]) : form;
    const scalar = atRunTime(context, form);
    const [min, max] = [constant(bounds.min), constant(bounds.max)];
    const signed = bounds.min < 0;
    if (context.mode.wraps) return wrap(context, scalar, bytes * 8, signed);
    if (context.mode.checked) {
      const whole = kind === 'number' ? ir.op('isInteger', [scalar]) : constant(true);
      context.checkValues(
        ir.all(whole, ir.op('le', [min, scalar]), ir.op('le', [scalar, max])),
        doesNotFit,
        form,
        fromHost(shape),
      );
    }
    return ir.op('assume', [scalar, min, max]);
  }) as Scalar;
}

/** Cuts an integer to a width, as a typed array does. */
export function wrap({ ir }: Context, value: Scalar, bits: number, signed: boolean): Scalar {
  if (value.kind === 'bigint') return ir.op(signed ? 'asIntN' : 'asUintN', [value, constant(bits)]);
  const spare = constant(32 - bits);
  return ir.op(signed ? 'shr' : 'ushr', [bits === 32 ? value : ir.op('shl', [value, spare]), spare]);
}

export function compare(context: Context, op: 'lt' | 'le' | 'eq', a: Scalar, b: Scalar): Scalar {
  if (a.is === 'constant' && b.is === 'constant') {
    return constant(
      { lt: a.value < b.value, le: a.value <= b.value, eq: a.value <= b.value && a.value >= b.value }[op],
    );
  }
  if (a.kind === b.kind) return context.ir.op(op, [atRunTime(context, a), atRunTime(context, b)]);
  const order = context.callPrelude(compareMixed, a.kind === 'bigint' ? [a, b] : [b, a]) as Scalar;
  return a.kind === 'bigint' ? compare(context, op, order, ZERO.number) : compare(context, op, ZERO.number, order);
}

/** Whether a number is an integer. */
export const isWhole = ({ ir }: Context, value: Scalar): Scalar =>
  value.is === 'constant' ? constant(Number.isInteger(value.value)) : ir.op('isInteger', [value]);
