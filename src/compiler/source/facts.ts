// What the compiler learns of a captured object other than by reading a field, such as a `Map`'s keys. Each fact is found
// once. The portable form carries those that were asked for, and a query's trace compares them.

import { types } from 'node:util';
import { getOrAdd } from '../maps.js';
import type { Captures } from './closure.js';
import { isOrdinaryCollection, isPlainObject } from './ordinary.js';
import { parseClass } from './parse-class.js';

export interface Facts {
  /** Set on a `Map` or a `Set` that is nothing but the built-in. */
  collection: 'Map' | 'Set';
  /** A collection's keys in order, or a plain object's own names. */
  keys: unknown[];
  /** The value of each key of a `Map`, or of a plain object that has no getter. */
  values: unknown[];
  /** The names that a plain object has only from its prototype. */
  inherited: unknown[];
  /** For a class, the descriptors of the properties that its instances inherit from it and from the classes that it extends. */
  members: object;
  /** The class that one extends. */
  base: object;
}
export type Fact = keyof Facts;

const FINDERS: { [F in Fact]: (object: object, captures: Captures) => Facts[F] | undefined } = {
  collection: (object) => (!isOrdinaryCollection(object) ? undefined : types.isMap(object) ? 'Map' : 'Set'),
  keys(object, captures) {
    if (factOf(captures, object, 'collection')) return [...(object as Set<unknown>).keys()];
    return isPlainObject(object) ? Object.getOwnPropertyNames(object) : undefined;
  },
  values(object, captures) {
    const keys = factOf(captures, object, 'keys');
    if (types.isMap(object)) return keys?.map((key) => object.get(key));
    const fields = keys?.map((key) => Object.getOwnPropertyDescriptor(object, String(key)));
    return fields?.every((field) => field && 'value' in field)
      ? fields.map((field): unknown => field!.value)
      : undefined;
  },
  inherited: (object) =>
    Object.getOwnPropertyNames(Object.getPrototypeOf(object) ?? {}).filter((name) => !Object.hasOwn(object, name)),
  members(type, captures) {
    if (!parseClass(type)) return undefined;
    const [prototype, base] = [Reflect.get(type, 'prototype') as object, factOf(captures, type, 'base')];
    if (base ? Object.getPrototypeOf(prototype) !== Reflect.get(base, 'prototype') : !isPlainObject(prototype))
      return undefined;
    const inherited = base && factOf(captures, base, 'members');
    return Object.setPrototypeOf({ ...inherited, ...Object.getOwnPropertyDescriptors(prototype) }, null) as object;
  },
  base: (type) =>
    parseClass(type)?.node.superClass ? ((Object.getPrototypeOf(type) as object | null) ?? undefined) : undefined,
};

const FOUND = Symbol('facts');

const foundFor = (captures: Captures, object: unknown): Map<Fact, unknown> =>
  captures.once(object, FOUND, () => new Map<Fact, unknown>());

/** The facts of objects from another process, which stand for their originals. */
const received = new WeakMap<object, Partial<Facts>>();

export const receiveFacts = (object: object, facts: Partial<Facts>): void => void received.set(object, facts);

/** A fact about an object, or undefined if it is not the kind of object that has one. */
export function factOf<F extends Fact>(captures: Captures, object: object, fact: F): Facts[F] | undefined {
  const find = (): unknown => (received.has(object) ? received.get(object)![fact] : FINDERS[fact](object, captures));
  return getOrAdd(foundFor(captures, object), fact, find) as Facts[F] | undefined;
}

/** The facts that have been asked for, by object. */
export const factsFound = (captures: Captures): Map<unknown, [Fact, unknown][]> =>
  new Map(captures.askedAbout(FOUND).map((object) => [object, [...foundFor(captures, object)]]));
