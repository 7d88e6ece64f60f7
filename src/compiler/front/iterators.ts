// What `keys()`, `values()` and `entries()` give, and the loop over anything that can be iterated.

import { rootOf, type Label } from '../ir/builder.js';
import { constant, ZERO, type Scalar } from '../ir/typed.js';
import { makeArray, makeObject } from './cell.js';
import { conditional } from './choice.js';
import type { Context } from './context.js';
import { compare } from './scalars.js';
import { repeat } from './unroll.js';
import { native, UNDEFINED, type Iteration, type LocalObject, type Value } from './values.js';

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

/** The iteration of an iterator, which this uses up. */
export function useIterator(context: Context, { iterator, region, createdAt }: LocalObject): Iteration {
  if (iterator!.used || !rootOf(region).open || context.ir.loopBetween(createdAt)) {
    context.error(
      'Device code can run an iterator only once, and only where it was made.',
      'Call keys(), values() or entries() in the loop or the spread itself.',
    );
  }
  iterator!.used = true;
  return iterator!.iteration;
}

/** Whether an iteration has a value at the index, which is the one after the last that was asked for. */
export const reaches = (context: Context, { advance, length }: Iteration, index: Scalar): Scalar =>
  advance?.(index) ?? compare(context, 'lt', index, length());

/** An iterator has only `next`, for its first value. */
export function iteratorMember(context: Context, object: LocalObject, name: string): Value {
  if (name !== 'next') context.error(`An iterator has no .${name} on the device.`, 'Loop over it, or spread it.');
  return native((_, self) => {
    if (self !== object) context.error("This calls an iterator's .next on something else.", 'Call it on the iterator.');
    const iteration = useIterator(context, object);
    const hasValue = reaches(context, iteration, ZERO.number);
    const value = conditional(
      context,
      hasValue,
      () => iteration.at(ZERO.number),
      () => UNDEFINED,
    );
    return makeObject(context, Object.entries({ value, done: context.ir.not(hasValue) }));
  });
}

/** Compiles a loop over the indices of an iteration. As in JavaScript, it reaches elements that are added on the way. */
export function eachIndex(context: Context, iteration: Iteration, visit: (index: Scalar, end: Label) => void): void {
  const { ir } = context;
  if (iteration.resizable) {
    return ir.repeat(
      constant(2 ** 32 - 1),
      context.reusingLocals((index, end) => {
        ir.branch(ir.not(reaches(context, iteration, index)), () => ir.jump(end));
        visit(index, end);
      }),
    );
  }
  const length = iteration.length();
  if (length.is !== 'constant' || length.value !== 0) repeat(context, length, visit);
}
