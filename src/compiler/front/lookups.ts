// `object[key]` and `key in object`, for a captured plain object and a key from run time.

import { inheritedKey } from '../../schema/problems.js';
import { constant, ZERO, type Scalar } from '../ir/typed.js';
import { factOf } from '../source/facts.js';
import { join } from './cell.js';
import { conditional, eachPresent } from './choice.js';
import { hasClassMember } from './classes.js';
import type { Context } from './context.js';
import { getElement, requireListable } from './elements.js';
import { findKey } from './key-search.js';
import { compare } from './scalars.js';
import {
  describeValue,
  fromHost,
  isScalar,
  missing,
  typeOf,
  type Definite,
  type Host,
  type Shown,
  type Value,
} from './values.js';

/** Up to this many fields are reached by branches. More are read as a captured array is. */
const MAX_BRANCHED_FIELDS = 32;

/** For each type of key, the one whose text a name would be. */
const PARSERS = {
  number: Number,
  bigint: (name: string) => (/^-?\d+$/.test(name) ? BigInt(name) : undefined),
  boolean: (name: string) => name === 'true',
};
const PARSED = { number: Symbol('numbers'), bigint: Symbol('bigints'), boolean: Symbol('booleans') };

/** The name that a key is while compiling, if it is known then. */
export const constantName = (key: Definite): string | undefined =>
  key.is === 'constant' || (key.is === 'host' && typeof key.value === 'string') ? String(key.value) : undefined;

/** The position of the name that a key converts to, or -1. */
function findName(context: Context, names: readonly unknown[], key: Definite): Scalar {
  const known = constantName(key);
  if (known !== undefined) return constant(names.indexOf(known));
  if (key.is === 'text') return findKey(context, names, key);
  if (!isScalar(key)) context.error(`This uses ${describeValue(key)} as a key.`, 'Use a number or text.');
  const parse = (name: unknown): unknown => {
    const value = PARSERS[key.kind](String(name));
    return String(value) === name ? value : undefined;
  };
  const keys = context.captures.once(names, PARSED[key.kind], () => names.map(parse));
  return findKey(context, keys, key);
}

const hasName = (context: Context, names: readonly unknown[], key: Definite): Scalar =>
  compare(context, 'le', ZERO.number, findName(context, names, key));

/** The own names of a captured plain object. Anything else has none that are known. */
export function ownNames({ captures }: Context, object: Definite): unknown[] | undefined {
  if (object.is !== 'host' || typeOf(object) !== 'object' || object.value === null) return undefined;
  return factOf(captures, object.value!, 'collection') ? undefined : factOf(captures, object.value!, 'keys');
}

const inheritedNames = ({ captures }: Context, object: Definite): unknown[] =>
  factOf(captures, (object as Host).value as object, 'inherited') ?? [];

/** Compiles `object[key]`, for an object that has `ownNames`. `read` compiles the read of one field. */
export function lookUp(context: Context, object: Host, key: Definite, read: (name: string) => Value): Value {
  const { ir, captures } = context;
  const names = ownNames(context, object)!;
  const position = findName(context, names, key);
  const field = (): Value => {
    const values = names.length > MAX_BRANCHED_FIELDS && factOf(captures, object.value as object, 'values');
    if (values) return getElement(context, fromHost(values), position);
    requireListable(context, names.length);
    return join(context, (arrive) => ir.dispatch(position, names.length, (i) => arrive(read(String(names[i])))));
  };
  return conditional(context, compare(context, 'le', ZERO.number, position), field, () => {
    if (context.mode.checked) {
      context.checkValues(ir.not(hasName(context, inheritedNames(context, object), key)), inheritedKey, key as Shown);
    }
    return missing('there is no field with that key');
  });
}

/** Compiles `key in object`, or with `ownOnly`, `Object.hasOwn(object, key)`. */
export function hasKey(context: Context, target: Value, given: Value, ownOnly = false): Value {
  return eachPresent(context, target, (object) =>
    eachPresent(context, given, (key) => {
      const name = constantName(key);
      // Compilers for older targets ask this before they add a field to an instance.
      if (object.is === 'object' && object.members && name !== undefined) {
        const isInherited = (): boolean =>
          hasClassMember(context, object, name) || name in (object.errorName ? new Error() : Object.prototype);
        return constant(object.fields.has(name) || (!ownOnly && isInherited()));
      }
      const names =
        ownNames(context, object) ??
        context.error(
          `Device code has no ${ownOnly ? 'Object.hasOwn' : '`in`'} for ${describeValue(object)}, unless it is a captured plain object.`,
          'Keep a field that says what kind of thing it is, and test that.',
        );
      const isOwn = hasName(context, names, key);
      if (ownOnly) return isOwn;
      return conditional(
        context,
        isOwn,
        () => constant(true),
        () => hasName(context, inheritedNames(context, object), key),
      );
    }),
  );
}
