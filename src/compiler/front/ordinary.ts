// The compiler has its own versions of array and object built-ins. These checks refuse a value that redefines them.

import { hasOrdinaryElements, hasOrdinaryIterator, hasOrdinaryMethod } from '../source/ordinary.js';
import { eachPresent } from './choice.js';
import type { Context } from './context.js';
import { spellingRemedy } from './remedies.js';
import { describeValue, fromHost, missing, ownKeys, typeOf, UNDEFINED, type Definite, type Value } from './values.js';

const COPY_IT = 'Capture an ordinary copy of it, as from Array.from(values) or new Uint8Array(bytes).';

/** Whether JavaScript would have a plain array here, and not a typed one. */
export const isPlain = (array: Definite): boolean =>
  array.is === 'place' ? array.plain === true : array.is !== 'host' || Array.isArray(array.value);

/** A host array with the same methods and iterator: the captured array itself, or a new one of the same kind. */
function hostArrayLike(context: Context, array: Definite): object {
  if (array.is === 'host') return context.captures.originalOf(array.value as object);
  return isPlain(array) ? [] : new Uint8Array();
}

export function requireOrdinaryElements(context: Context, array: Definite): void {
  if (array.is !== 'host' || hasOrdinaryElements(hostArrayLike(context, array))) return;
  context.error('This array is a proxy, or its class redefines its length or its type.', COPY_IT);
}

export function requireOrdinaryIterator(context: Context, array: Definite): void {
  requireOrdinaryElements(context, array);
  if (hasOrdinaryIterator(hostArrayLike(context, array))) return;
  context.error('This has an iterator of its own, which device code cannot run.', COPY_IT);
}

export function requireOrdinaryMethod(context: Context, array: Definite, name: string): void {
  const isRedefined = array.is === 'place' && array.redefined?.has(name);
  if (!isRedefined && hasOrdinaryMethod(hostArrayLike(context, array), name)) return;
  context.error(`This array's .${name} is not the built-in one, as happens with a Buffer or a subclass.`, COPY_IT);
}

/** Requires a callback to be a function, as built-ins do even if they never call it. */
export function requireFunction(context: Context, callback: Value): void {
  eachPresent(context, callback, (form) => {
    if (typeOf(form) === 'function') return UNDEFINED;
    context.error(`This needs a function, but gets ${describeValue(form)}.`, 'Pass a function.');
  });
}

/** Reads a field that a local object, an error or a struct does not have. */
export function absentField(context: Context, object: Definite, name: string): Value {
  const errorName = object.is === 'object' && object.errorName;
  if (errorName && (name === 'name' || name === 'message')) return fromHost(name === 'name' ? errorName : '');
  if (errorName && (name === 'stack' || name === 'cause')) {
    context.error(`An error has no .${name} on the device.`, 'Use its message.');
  }
  if (!(name in Object.prototype)) return missing(`there is no field .${name}`, spellingRemedy(ownKeys(object) ?? []));
  context.error(
    `Device code cannot use .${name}, which objects inherit.`,
    'Read only fields that the object was given.',
  );
}
