// The methods of arrays. Most are written in `prelude/arrays.ts`.

import { constant } from '../ir/typed.js';
import { eachPresent } from './choice.js';
import type { Context } from './context.js';
import { getElement } from './elements.js';
import { arrayInRegisters, localArray, localLength } from './local-arrays.js';
import { isPlain, requireFunction, requireOrdinaryMethod } from './ordinary.js';
import { ARRAY_METHODS, clampIndex, TYPED_ARRAY_METHODS } from './prelude/arrays.js';
import { refuse } from './unsupported.js';
import { describeValue, formsOf, isScalar, isUndefined, lengthOf, native, UNDEFINED } from './values.js';
import type { Definite, Host, Unfilled, Value } from './values.js';

type Method = (context: Context, array: Definite, args: Value[]) => Value;

/** The methods that make a new array, and so are written out for each element. */
const PLAIN_ARRAY_METHODS: Record<string, Method> = {
  map: (context, array, [transform]) =>
    arrayInRegisters(context, lengthOf(array)!, (index) =>
      context.call(transform, [getElement(context, array, constant(index)), constant(index), array]),
    ),
  slice(context, array, [start = UNDEFINED, end = UNDEFINED]) {
    const length = localLength(context, lengthOf(array)!);
    const bound = (given: Value, otherwise: number): number => {
      if (isUndefined(given)) return otherwise;
      if (given.is === 'constant' && typeof given.value === 'number') return clampIndex(given.value, length);
      return context.error('The bounds of a slice must be known when compiling.', 'Loop over the part instead.');
    };
    const [first, last] = [bound(start, 0), bound(end, length)];
    return arrayInRegisters(context, constant(Math.max(last - first, 0)), (i) =>
      getElement(context, array, constant(first + i)),
    );
  },
};

/** The methods that take a callback, and then the `this` to call it with. */
const VISITING_METHODS = new Set(['every', 'find', 'findIndex', 'forEach', 'map', 'some']);

/** Reads an array's method. As in JavaScript, it works on what it is called on, which need not be this array. */
export function arrayMethod(context: Context, array: Definite, name: string): Value {
  const method = methodOf(context, array, name);
  return native((given, self = UNDEFINED) => {
    const [callback = UNDEFINED, thisArgument] = given;
    if (VISITING_METHODS.has(name) || name === 'reduce') requireFunction(context, callback);
    const bound = (): Value => native((args) => context.call(callback, args, thisArgument));
    const args = VISITING_METHODS.has(name) && thisArgument ? [bound()] : given;
    if (formsOf(self).includes(array)) return method(context, array, args);
    return eachPresent(context, self, (other) => {
      // A plain array's methods work on any array, and a typed array's only on typed ones.
      if (lengthOf(other) && (isPlain(array) || !isPlain(other)))
        return methodOf(context, other, name)(context, other, args);
      context.error(`This calls an array's .${name} on ${describeValue(other)}.`, `Call it on the array.`);
    });
  });
}

function methodOf(context: Context, array: Definite, name: string): Method {
  const hostArray = array.is === 'host' && Array.isArray(array.value) ? array.value : undefined;
  // JavaScript's methods skip holes.
  if (hostArray && hostArray.findIndex((_, index) => !(index in hostArray)) >= 0) refuse(context, 'hole');
  const plain = isPlain(array);
  const methods: Record<string, object> = plain ? ARRAY_METHODS : { ...ARRAY_METHODS, ...TYPED_ARRAY_METHODS };
  const names = Object.keys({ ...methods, ...(plain && PLAIN_ARRAY_METHODS) }).sort();
  if (names.includes(name)) {
    requireOrdinaryMethod(context, array, name);
    return PLAIN_ARRAY_METHODS[name] ?? ((_, self, args) => context.callPrelude(methods[name], [self, ...args]));
  }
  context.error(
    `This array has no .${name} on the device, where arrays have a fixed length.`,
    `Write a loop, or use one of: ${names.join(', ')}.`,
  );
}

/** Reads a member of `new Array(n)`, which has only `length` and one call of `fill`. */
export function unfilledMember(context: Context, array: Host & { value: Unfilled }, name: string): Value {
  const length = constant(array.value.length);
  if (name !== 'fill') return name === 'length' ? length : refuse(context, 'hole');
  return native(([value = UNDEFINED, ...range], self = UNDEFINED) => {
    const again = array.value.filled || context.ir.loopBetween(array.value.createdAt);
    if (range.length > 0 || again || !formsOf(self).includes(array)) refuse(context, 'hole');
    array.value.filled = true;
    if (!isScalar(value) || value.kind === 'bigint') return arrayInRegisters(context, length, () => value);
    const filled = { ...localArray(context, value.kind === 'number' ? 'f64' : 'bool', length), plain: true };
    return context.callPrelude(ARRAY_METHODS.fill, [filled, value]);
  });
}
