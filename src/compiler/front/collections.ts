// The methods of a captured `Map` or `Set`. Its keys and its values are read once, and become two captured arrays.

import { types } from 'node:util';
import { constant, ZERO, type Scalar } from '../ir/typed.js';
import { factOf } from '../source/facts.js';
import { nativeNameOf } from '../source/ordinary.js';
import { eachForm } from './cell.js';
import { conditional, eachPresent } from './choice.js';
import type { Context } from './context.js';
import { getElement } from './elements.js';
import { eachIndex, iterationBy, makeIterator, type IteratorMethod } from './iterators.js';
import { findKey } from './key-search.js';
import { requireFunction } from './ordinary.js';
import { compare } from './scalars.js';
import { CAPTURED } from './tables.js';
import { describeValue, fromHost, missing, native, UNDEFINED } from './values.js';
import type { Definite, Host, Iteration, Value } from './values.js';

export const capturedKindOf = ({ captures }: Context, value: Definite): 'Map' | 'Set' | undefined =>
  value.is === 'host' && typeof value.value === 'object' && value.value
    ? factOf(captures, value.value, 'collection')
    : undefined;

const listOf = (context: Context, collection: Host, part: 'keys' | 'values'): unknown[] =>
  factOf(context.captures, collection.value as object, capturedKindOf(context, collection) === 'Set' ? 'keys' : part) ??
  [];

const readerOf =
  (context: Context, collection: Host, part: 'keys' | 'values') =>
  (index: Scalar): Value =>
    getElement(context, fromHost(listOf(context, collection, part)), index);

function iterationOf(context: Context, collection: Host, method: IteratorMethod): Iteration {
  const { length } = listOf(context, collection, 'keys');
  const values = { length: () => constant(length), at: readerOf(context, collection, 'values'), resizable: false };
  return iterationBy(context, method, values, readerOf(context, collection, 'keys'));
}

/** What `for…of` gives, if the value is a collection. */
export function collectionIteration(context: Context, value: Definite): Iteration | undefined {
  const kind = capturedKindOf(context, value);
  return kind && iterationOf(context, value as Host, kind === 'Map' ? 'entries' : 'values');
}

type Method = (context: Context, collection: Host, args: Value[]) => Value;

const finding =
  (use: (context: Context, collection: Host, isFound: Scalar, position: Scalar) => Value): Method =>
  (context, collection, [key = UNDEFINED]) => {
    const keys = listOf(context, collection, 'keys');
    const position = eachForm(context, key, (form) => findKey(context, keys, form)) as Scalar;
    const isFound = keys.length > 0 ? compare(context, 'le', ZERO.number, position) : constant(false);
    return use(context, collection, isFound, position);
  };

const iterating =
  (method: IteratorMethod): Method =>
  (context, collection) =>
    makeIterator(context, iterationOf(context, collection, method));

const changing: Method = (context) => context.error(CAPTURED.problem, CAPTURED.remedy);

const OF_BOTH: Record<string, Method> = {
  has: finding((_context, _collection, isFound) => isFound),
  keys: iterating('keys'),
  values: iterating('values'),
  entries: iterating('entries'),
  forEach(context, collection, [visit = UNDEFINED, self]) {
    requireFunction(context, visit);
    const [values, keyAt] = [iterationOf(context, collection, 'values'), readerOf(context, collection, 'keys')];
    eachIndex(context, values, (index) => {
      context.countStep();
      context.call(visit, [values.at(index), keyAt(index), collection], self);
    });
    return UNDEFINED;
  },
  delete: changing,
  clear: changing,
};

const get = finding((context, map, isFound, position) =>
  conditional(
    context,
    isFound,
    () => readerOf(context, map, 'values')(position),
    () => missing('the Map has no such key'),
  ),
);

const METHODS = { Map: { ...OF_BOTH, get, set: changing }, Set: { ...OF_BOTH, add: changing } };
const NAMES = new Set(Object.keys({ ...METHODS.Map, ...METHODS.Set }));

/** Reads a method of a collection. Returns undefined for any other member, which is read as any captured field is. */
export function collectionMethod(context: Context, object: Host, name: string): Value | undefined {
  if (!NAMES.has(name)) return undefined;
  const kind = capturedKindOf(context, object);
  if (
    !kind &&
    (types.isMap(object.value) || types.isSet(object.value)) &&
    nativeNameOf(Reflect.get(object.value, name))
  ) {
    context.error(
      'This Map or Set is of a subclass, has properties of its own, or has a method that is not the built-in one.',
      'Capture an ordinary copy of it, as from new Map(entries).',
    );
  }
  const method = kind && (METHODS[kind] as Record<string, Method | undefined>)[name];
  if (!method) return undefined;
  return native((args, self = UNDEFINED) =>
    eachPresent(context, self, (receiver) => {
      if (capturedKindOf(context, receiver) === kind) return method(context, receiver as Host, args);
      context.error(`This calls a ${kind}'s .${name} on ${describeValue(receiver)}.`, `Call it on the ${kind}.`);
    }),
  );
}
