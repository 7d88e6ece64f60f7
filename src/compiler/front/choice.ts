import type { Builder } from '../ir/builder.js';
import { constant, type Scalar } from '../ir/typed.js';
import { Cell } from './cell.js';
import type { Context } from './context.js';
import { isNullish, type Definite, type Value } from './values.js';

/** Runs one of `count` cases, given a whole number below `count`. */
export function dispatch(ir: Builder, selector: Scalar, count: number, build: (index: number) => void): void {
  dispatchAmong(ir, selector, [...Array(count).keys()], build);
}

/** A binary search for the selector, which is one of the ascending `cases`. */
function dispatchAmong(ir: Builder, selector: Scalar, cases: readonly number[], build: (index: number) => void): void {
  const search = (first: number, end: number): void => {
    if (end - first === 1) return build(cases[first]);
    const middle = (first + end) >>> 1;
    const below = ir.op('lt', [selector, constant(cases[middle])]);
    ir.branch(
      below,
      () => search(first, middle),
      () => search(middle, end),
    );
  };
  search(0, cases.length);
}

/** The value that `build` gives to `arrive`, on whichever path runs. */
export function join(context: Context, build: (arrive: (value: Value) => void) => void): Value {
  const result = new Cell(context, 'result');
  build((value) => result.write(value));
  return result.read();
}

export function conditional(context: Context, condition: Scalar, then: () => Value, otherwise: () => Value): Value {
  if (condition.is === 'constant') return condition.value ? then() : otherwise();
  return join(context, (arrive) =>
    context.ir.branch(
      condition,
      () => arrive(then()),
      () => arrive(otherwise()),
    ),
  );
}

/** Compiles `use` once for each form that the value can take. */
export function eachForm(context: Context, value: Value, use: (value: Definite) => Value): Value {
  if (value.is !== 'choice') return use(value);
  const { selector, options } = value;
  return join(context, (arrive) => dispatch(context.ir, selector, options.length, (i) => arrive(use(options[i]))));
}

/** As `eachForm`, for a use that needs a real value. One that is missing only on some paths fails on those. */
export function eachPresent(context: Context, value: Value, use: (value: Definite) => Value): Value {
  if (value.is !== 'choice') return use(value);
  const { selector, options } = value;
  const present = [...options.keys()].filter((i) => !isNullish(options[i]));
  if (!context.mode.checked && present.length > 0) {
    // With no checks, the program answers for the value being there.
    return join(context, (arrive) => dispatchAmong(context.ir, selector, present, (i) => arrive(use(options[i]))));
  }
  return eachForm(context, value, (option) => {
    if (!isNullish(option)) return use(option);
    return context.fail('UNDEFINED_VALUE', 'a value is undefined or null', 'Give it a value on every path.');
  });
}
