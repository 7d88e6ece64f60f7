// The functions of `Math`.

import { constant, ROUNDINGS, ZERO, type Op, type Scalar } from '../../ir/typed.js';
import { getOrAdd } from '../../maps.js';
import { fromWords, highWord, lowWord } from '../../math/bits.js';
import { hypotOf } from '../../math/hypot.js';
import * as MATH_LIBRARY from '../../math/library.js';
import { makeArray } from '../cell.js';
import type { Builtin, Builtins, Context } from '../context.js';
import { hostClosure } from '../frame.js';
import { TRUSTED } from '../mode.js';
import { numberOp, raise } from '../operators.js';
import { round, sign } from '../prelude/numbers.js';
import { toNumber } from '../scalars.js';
import { UNDEFINED, type Value } from '../values.js';

type NumberFunction = (...args: number[]) => number;

/** A function of `arity` numbers, which `fold` computes when all of them are constants. */
function onNumbers(arity: number, fold: NumberFunction, compile: (context: Context, args: Scalar[]) => Value): Builtin {
  return (context, given) => {
    const args = Array.from({ length: arity }, (_, i) => toNumber(context, given[i] ?? UNDEFINED));
    if (args.some((arg) => arg.is !== 'constant')) return compile(context, args);
    return constant(fold(...args.map((arg) => (arg as { value: number }).value)));
  };
}

const instruction = (fn: NumberFunction, op: Op): [unknown, Builtin] => [
  fn,
  onNumbers(fn.length, fn, (context, args) => numberOp(context, op, args)),
];

const inlined = (fn: NumberFunction, body: NumberFunction): [unknown, Builtin] => [
  fn,
  onNumbers(fn.length, fn, (context, args) => context.callPrelude(body, args)),
];

function extreme(fn: NumberFunction, op: 'min' | 'max'): [unknown, Builtin] {
  const [, ofTwo] = instruction(fn, op);
  return [
    fn,
    (context, [first = constant(fn()), ...rest]) =>
      rest.reduce((best, next) => ofTwo(context, [best, next]), toNumber(context, first)),
  ];
}

/** Calls a function of the math library. They are long, so each is compiled once per kernel and is not inlined. */
function libraryCall(fn: NumberFunction): Builtin {
  return onNumbers(fn.length, fn, (context, args) => {
    const callee = getOrAdd(context.functionIndices, fn, () => compileFunction(context, fn));
    const out = context.ir.temp('number');
    context.ir.emit({ kind: 'call', out, callee, args });
    return out;
  });
}

function compileFunction(context: Context, fn: NumberFunction): number {
  const { ir } = context;
  const parameters = Array.from({ length: fn.length }, () => ir.temp('number'));
  const { region } = ir.nest(() => {
    const result = context.call(hostClosure(context, fn, TRUSTED), parameters);
    ir.emit({ kind: 'result', value: toNumber(context, result) });
  });
  return context.functions.push({ parameters, body: region.statements }) - 1;
}

const hypot: Builtin = (context, args) => {
  if (args.length <= 2) return libraryCall(MATH_LIBRARY.hypot)(context, [...args, ZERO.number, ZERO.number]);
  const values = args.map((arg) => toNumber(context, arg));
  return context.within({ mode: TRUSTED }, () => context.callPrelude(hypotOf, [makeArray(context, values)]));
};

const refuseRandom: Builtin = (context) =>
  context.error('Math.random would give each device different answers.', "Use the turn's random().");

export function* mathBuiltins(): Builtins {
  for (const [name, fn] of Object.entries(MATH_LIBRARY)) {
    yield [fn, libraryCall(fn)];
    if (name in Math) yield [Math[name as keyof Math], libraryCall(fn)];
  }
  yield [Math.hypot, hypot];
  yield [Math.pow, onNumbers(2, MATH_LIBRARY.pow, (context, [base, exponent]) => raise(context, base, exponent))];
  for (const op of [...ROUNDINGS, 'abs', 'sqrt', 'fround', 'imul'] as const) yield instruction(Math[op], op);
  yield instruction(Math.clz32, 'clz');
  for (const [op, fn] of Object.entries({ highWord, lowWord, fromWords })) yield instruction(fn, op as Op);
  yield* [extreme(Math.min, 'min'), extreme(Math.max, 'max'), inlined(Math.round, round), inlined(Math.sign, sign)];
  yield [Math.random, refuseRandom];
}
