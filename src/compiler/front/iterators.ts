// What `keys()`, `values()` and `entries()` give, and the loop over anything that can be iterated.

import type { Label } from '../ir/builder.js';
import { constant, type Scalar } from '../ir/typed.js';
import { makeArray, makeObject } from './cell.js';
import type { Context } from './context.js';
import { compare } from './scalars.js';
import { repeat } from './unroll.js';
import type { Iteration, LocalObject, Value } from './values.js';

export const ITERATOR_METHODS = ['keys', 'values', 'entries'] as const;
export type IteratorMethod = (typeof ITERATOR_METHODS)[number];

/** The iteration that a method gives, from that of the values and a way to read each one's key. */
export function iterationBy(
  context: Context,
  method: IteratorMethod,
  values: Iteration,
  keyAt: (index: Scalar) => Value,
): Iteration {
  if (method === 'values') return values;
  return { ...values, at: method === 'keys' ? keyAt : (index) => makeArray(context, [keyAt(index), values.at(index)]) };
}

/** An iterator has no state on the device, so it can only be run from its start, once. */
export const makeIterator = (context: Context, iteration: Iteration): LocalObject => ({
  ...makeObject(context, []),
  iterator: { iteration, used: false },
  frozen: { problem: 'An iterator has no fields on the device.', remedy: 'Loop over it with for…of.' },
});

/** Compiles a loop over the indices of an iteration. As in JavaScript, it reaches elements that are added on the way. */
export function eachIndex(context: Context, iteration: Iteration, visit: (index: Scalar, end: Label) => void): void {
  const { ir } = context;
  if (iteration.resizable) {
    return ir.repeat(
      constant(2 ** 32 - 1),
      context.reusingLocals((index, end) => {
        ir.branch(ir.not(compare(context, 'lt', index, iteration.length())), () => ir.jump(end));
        visit(index, end);
      }),
    );
  }
  const length = iteration.length();
  if (length.is !== 'constant' || length.value !== 0) repeat(context, length, visit);
}
