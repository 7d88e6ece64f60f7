// `new Array(n)`, which is all holes until it is filled.

import type { Storage } from '../../schema/storage.js';
import type { Scalar } from '../ir/typed.js';
import { checkLength } from './array-memory.js';
import { cellOf, makeArray } from './cell.js';
import type { Context } from './context.js';
import { makeIterator } from './iterators.js';
import { arrayOfEach, buildArray, CAPACITY, givenCount, localArray, originOf, sizeFor } from './local-arrays.js';
import { requireOrdinaryMethod } from './ordinary.js';
import { ARRAY_METHODS } from './prelude/arrays.js';
import { repeat } from './unroll.js';
import { refuse } from './unsupported.js';
import { formsOf, fromHost, isScalar, native, UNDEFINED, Unfilled, type Host, type Value } from './values.js';

export function makeUnfilled(context: Context, given: Value): Value {
  const length = givenCount(context, given);
  const cell = length.is === 'temp' && cellOf(context, checkLength(context, length, CAPACITY));
  return fromHost(new Unfilled(() => (cell ? (cell.read() as Scalar) : length), context.ir.tick()));
}

/** Makes an array in memory that has one value for every element. */
export const filledArray = (context: Context, storage: Storage | undefined, length: Scalar, value: Value): Value =>
  buildArray(context, storage, sizeFor(length), (add) =>
    repeat(context, length, () => (context.countStep(), add(value))),
  );

/** Reads a member of `new Array(n)`, which has only `length`, `keys` and `fill`, of which it may call one once. */
export function unfilledMember(context: Context, array: Host & { value: Unfilled }, name: string): Value {
  if (name === 'keys') {
    requireOrdinaryMethod(context, makeArray(context, []), name);
    return native((_, self = UNDEFINED) => {
      // Once filled, it could change its length.
      if (array.value.filled || !formsOf(self).includes(array)) refuse(context, 'hole');
      array.value.filled = true;
      return makeIterator(context, { length: array.value.length, at: (index) => index, resizable: false });
    });
  }
  if (name !== 'fill') return name === 'length' ? array.value.length() : refuse(context, 'hole');
  return native(([value = UNDEFINED, ...range], self = UNDEFINED) => {
    const again = array.value.filled || context.ir.loopBetween(array.value.createdAt);
    if (range.length > 0 || again || !formsOf(self).includes(array)) refuse(context, 'hole');
    array.value.filled = true;
    const [length, origin] = [array.value.length(), originOf(context)];
    if (length.is === 'temp' || origin?.needs) return filledArray(context, undefined, length, value);
    if (!isScalar(value) || value.kind === 'bigint') return arrayOfEach(context, Number(length.value), () => value);
    const filled = { ...localArray(context, value.kind === 'number' ? 'f64' : 'bool', length), plain: true, origin };
    return context.callPrelude(ARRAY_METHODS.fill, [filled, value]);
  });
}
