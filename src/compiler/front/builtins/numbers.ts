// `Number`, `BigInt`, `Boolean` and `String`, and their static functions.

import { noBigint } from '../../../schema/problems.js';
import { constant, ZERO, type Scalar } from '../../ir/typed.js';
import { eachForm } from '../cell.js';
import { eachPresent } from '../choice.js';
import type { Builtin, Builtins, Context } from '../context.js';
import { isFiniteNumber, isSafeInteger } from '../prelude/numbers.js';
import { atRunTime, compare, numeric, toConstantCount, toNumber, truthiness, wrap } from '../scalars.js';
import { joinText } from '../templates.js';
import { describeValue, isScalar, UNDEFINED, type Value } from '../values.js';

type Test = (context: Context, value: Scalar) => Value;

/** `Number.isInteger` and its kin, which hold for nothing but numbers. */
const predicate = (fn: (value: unknown) => boolean, test: Test): [unknown, Builtin] => [
  fn,
  (context, [value = UNDEFINED]) =>
    eachForm(context, value, (form) => {
      if (form.is === 'constant') return constant(fn(form.value));
      return form.is === 'temp' && form.kind === 'number' ? test(context, form) : constant(false);
    }),
];

const isNaN: Test = (context, value) => context.ir.not(compare(context, 'eq', value, value));
const isFinite: Test = (context, value) => context.callPrelude(isFiniteNumber, [value]);

const convertToNumber: Builtin = (context, [value = ZERO.number]) =>
  eachPresent(context, value, (form) => {
    const scalar = numeric(context, form);
    if (scalar.is === 'constant') return constant(Number(scalar.value));
    return scalar.kind === 'bigint' ? context.ir.op('toNumber', [scalar]) : scalar;
  });

const convertToBigint: Builtin = (context, [value = UNDEFINED]) =>
  eachPresent(context, value, (form) => {
    const { ir } = context;
    const scalar = numeric(context, form);
    if (scalar.kind === 'bigint') return scalar;
    if (scalar.is === 'constant' && Number.isInteger(scalar.value)) return constant(BigInt(scalar.value));
    if (context.mode.checked) {
      const [low, high] = [constant(-(2 ** 63)), constant(2 ** 64)];
      context.checkValues(
        ir.all(ir.op('isInteger', [scalar]), ir.op('le', [low, scalar]), ir.op('lt', [scalar, high])),
        noBigint,
        scalar,
      );
    }
    return ir.op('toBigint', [scalar]);
  });

const wrapping = (fn: typeof BigInt.asIntN, signed: boolean): [unknown, Builtin] => [
  fn,
  (context: Context, [width = UNDEFINED, value = UNDEFINED]) =>
    eachPresent(context, value, (form) => {
      const bits = toConstantCount(context, width, 'The width');
      if (!isScalar(form) || form.kind !== 'bigint') {
        context.error(
          `BigInt.${fn.name} needs a bigint, but gets ${describeValue(form)}.`,
          'Convert it with BigInt().',
        );
      }
      if (bits > 64) context.error('Bigints have at most 64 bits on the device.', 'Use a width of 64 or less.');
      if (form.is === 'constant' || bits === 0)
        return constant(fn(bits, form.is === 'constant' ? BigInt(form.value) : 0n));
      return wrap(context, atRunTime(context, form), bits, signed);
    }),
];

export const numberBuiltins = (): Builtins => [
  predicate(Number.isNaN, isNaN),
  predicate(Number.isFinite, isFinite),
  predicate(Number.isInteger, (context, value) => context.ir.op('isInteger', [value])),
  predicate(Number.isSafeInteger, (context, value) => context.callPrelude(isSafeInteger, [value])),
  [globalThis.isNaN, (context, [value = UNDEFINED]) => isNaN(context, toNumber(context, value))],
  [globalThis.isFinite, (context, [value = UNDEFINED]) => isFinite(context, toNumber(context, value))],
  [Number, convertToNumber],
  [BigInt, convertToBigint],
  [Boolean, (context, [value = UNDEFINED]) => truthiness(context, value)],
  [String, (context, args) => joinText(context, args.slice(0, 1))],
  wrapping(BigInt.asIntN, true),
  wrapping(BigInt.asUintN, false),
];
