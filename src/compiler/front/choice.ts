// Compiles code once for each thing that a value may be at run time.

import { rootOf } from '../ir/builder.js';
import { constant, type Scalar } from '../ir/typed.js';
import { eachForm, join } from './cell.js';
import type { Context } from './context.js';
import { follow } from './references/holders.js';
import { formsOf, holderOf, isNullish, isTarget, type Definite, type Host, type Value } from './values.js';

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

/** Like `eachForm`, but fails at run time on the paths where the value is `undefined` or `null`. */
export function eachPresent(context: Context, value: Value, use: (value: Definite) => Value): Value {
  if (value.is !== 'choice') return use(value);
  const { selector, options } = value;
  const present = [...options.keys()].filter((i) => !isNullish(options[i]));
  if (!context.mode.checked && present.length > 0) {
    // Unchecked code is trusted to have a value.
    return join(context, (arrive) => context.ir.dispatch(selector, present, (i) => arrive(use(options[i]))));
  }
  return eachForm(context, value, (option) => {
    if (!isNullish(option)) return use(option);
    const { value: absent, cause, miss } = option as Host;
    if (miss && rootOf(miss.region).open) context.checkValues(constant(false), miss.problemOf, ...miss.shown);
    const problem = `a value is ${String(absent)}${cause ? `, since ${cause}` : ''}`;
    return context.fail('UNDEFINED_VALUE', problem, 'Test it first, or give it a value on every path.');
  });
}

/** Compiles `use` once for each struct or array that a reference may lead to. */
export const eachTarget = (context: Context, value: Definite, use: (target: Definite) => Value): Value =>
  eachForm(context, follow(context, value), use);

/** Like `eachTarget`, for a use that writes the named field, or an element. */
export function eachWrittenTarget(
  context: Context,
  value: Definite,
  name: string | undefined,
  use: (target: Definite) => Value,
): Value {
  const targets = follow(context, value);
  for (const target of holderOf(value) ? formsOf(targets).filter(isTarget) : []) {
    context.note({ is: 'write', target, name, reportError: context.deferredError() });
  }
  return eachForm(context, targets, use);
}
