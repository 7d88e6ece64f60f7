// Tests of whether a value from the host is the built-in that it resembles. None compares with this realm's built-ins,
// since under a test runner the value may come from another.

import { types } from 'node:util';
import { storageOf } from '../../schema/storage.js';
import { getOrAdd } from '../maps.js';

const NATIVE_SOURCE = /^function ([\w ]*)\(\) \{ \[native code\] \}$/;
const nativeNames = new WeakMap<object, string>();

/** The name that V8 gave one of its own functions. It is empty for any other, bound ones and proxies included. */
export function nativeNameOf(value: unknown): string {
  if (typeof value !== 'function') return '';
  return getOrAdd(nativeNames, value, () => NATIVE_SOURCE.exec(Function.prototype.toString.call(value))?.[1] ?? '');
}

/** Whether it inherits nothing but what every object does. */
export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== 'object' || value === null || types.isProxy(value)) return false;
  const prototype = Object.getPrototypeOf(value) as object | null;
  return !prototype || (nativeNameOf(prototype.constructor) === 'Object' && !Object.getPrototypeOf(prototype));
}

const TYPED_ARRAY = Object.getPrototypeOf(Int8Array.prototype) as object;

/** Whether an array's `length` and elements are what it really holds. */
export function hasOrdinaryElements(array: object): boolean {
  if (!storageOf(array)) return !types.isProxy(array);
  const isTrue = (key: PropertyKey): boolean => Reflect.get(TYPED_ARRAY, key, array) === Reflect.get(array, key);
  return isTrue('length') && isTrue(Symbol.toStringTag);
}

/** Whether `for…of`, a spread and destructuring go through an array's elements in order. */
export const hasOrdinaryIterator = (array: object): boolean =>
  hasOrdinaryElements(array) && nativeNameOf(Reflect.get(array, Symbol.iterator)) === 'values';

/** The methods that call an array's constructor for their result. */
const CONSTRUCTING = new Set(['filter', 'map', 'slice', 'splice']);

/** Whether an array's method is the built-in, and so is any constructor that it calls. */
export function hasOrdinaryMethod(array: object, name: string): boolean {
  const className: unknown = Array.isArray(array) ? 'Array' : Reflect.get(array, Symbol.toStringTag);
  return (
    nativeNameOf(Reflect.get(array, name)) === name &&
    (!CONSTRUCTING.has(name) || nativeNameOf(array.constructor) === className)
  );
}

/** The native names of the methods that read a `Map` and a `Set`. */
const READERS = { has: 'has', values: 'values', entries: 'entries', forEach: 'forEach' };
const COLLECTION_METHODS = {
  Map: { ...READERS, get: 'get', keys: 'keys', [Symbol.iterator]: 'entries' },
  Set: { ...READERS, keys: 'values', [Symbol.iterator]: 'values' },
};

/** Whether it is a `Map` or a `Set` of no subclass, with no properties of its own and the built-in methods. */
export function isOrdinaryCollection(value: object): boolean {
  const kind = types.isMap(value) ? 'Map' : types.isSet(value) ? 'Set' : undefined;
  if (!kind || Reflect.ownKeys(value).length > 0 || nativeNameOf(value.constructor) !== kind) return false;
  const methods = COLLECTION_METHODS[kind];
  return Reflect.ownKeys(methods).every((key) => nativeNameOf(Reflect.get(value, key)) === Reflect.get(methods, key));
}
