// Reads `object.name` and `array[index]`, and lists what a spread gives.

import { isCaller } from '../../base/callers.js';
import { constant, type Scalar } from '../ir/typed.js';
import { CONSOLE_METHODS, isConsole } from '../source/console.js';
import { nativeNameOf } from '../source/ordinary.js';
import { stubContentsOf } from '../source/portable/stubs.js';
import { arrayMethod } from './array-methods.js';
import { capturedValue } from './captured.js';
import { eachForm, noteRead, readField, take } from './cell.js';
import { eachPresent, eachTarget } from './choice.js';
import { getClassMember } from './classes.js';
import { readValue } from './collection-values.js';
import { collectionMethod } from './collections.js';
import type { Context } from './context.js';
import { getElement, requireListable } from './elements.js';
import { iteratorMember } from './iterators.js';
import { keyedMember } from './keyed-methods.js';
import { elementOrUndefined } from './list-methods.js';
import { constantName, lookUp, ownNames } from './lookups.js';
import { isUsers } from './mode.js';
import { absentField, requireOrdinaryElements, requireOrdinaryIterator } from './ordinary.js';
import { fieldPlace } from './places.js';
import { undefinedRemedy } from './remedies.js';
import { toNumber } from './scalars.js';
import { namesOf } from './strings.js';
import { scalarMember } from './templates.js';
import { textMember } from './text-methods.js';
import { unfilledMember } from './unfilled.js';
import { refuse, refuseSilo, refuseUnstable, TEXT_REMEDY } from './unsupported.js';
import {
  collectionOf,
  describeValue,
  formsOf,
  fromHost,
  holderOf,
  isNullish,
  isScalar,
  isTarget,
  isUnfilled,
  lengthOf,
  missing,
  native,
  ownKeys,
  typeOf,
  UNDEFINED,
} from './values.js';
import type { Definite, Host, Text, Value } from './values.js';

/** Each element of an array whose length is known while compiling. */
export function elementsOf(context: Context, value: Value): Value[] {
  const length = fixedLengthOf(value);
  if (length === undefined) {
    context.error(`This needs an array of fixed length, but gets ${describeValue(value)}.`, 'Loop over it instead.');
  }
  for (const form of formsOf(value)) {
    if (lengthOf(form)) requireOrdinaryIterator(context, form);
    else if (!isNullish(form)) context.error(`This may spread ${describeValue(form)}.`, 'Spread only arrays.');
  }
  requireListable(context, length);
  if (length === 0) eachPresent(context, value, () => UNDEFINED);
  return Array.from({ length }, (_, index) => getMember(context, value, constant(index)));
}

/** The length of all the arrays that a value may be, if it is one constant. */
export function fixedLengthOf(value: Value): number | undefined {
  const lengths = formsOf(value).flatMap((form) => lengthOf(form) ?? []);
  const counts = new Set(lengths.map((length) => (length.is === 'constant' ? Number(length.value) : undefined)));
  return counts.size === 1 ? [...counts][0] : undefined;
}

/** With `mayMiss`, an element past the end of a list is `undefined`, and not a failure. */
export function getMember(context: Context, target: Value, key: Value, mayMiss = false): Value {
  const member = eachMember(context, target, key, {
    element(array, index) {
      if (!mayMiss || array.is !== 'object' || !array.collection) return getElement(context, array, index);
      noteRead(context, array);
      return elementOrUndefined(context, array, index);
    },
    property: (object, name) => getProperty(context, object, name),
    lookUp: (object, key) => lookUp(context, object, key, (name) => getProperty(context, object, name)),
  });
  // The library's own code never uses a reference after assigning its place.
  return isUsers(context.mode) && formsOf(target).some(isTarget) ? take(context, member) : member;
}

/** Compiles an access once for each form of the target and of the key, as an element, a named property or a look-up. */
export function eachMember(
  context: Context,
  target: Value,
  key: Value,
  use: {
    element(array: Definite, index: Scalar): Value;
    property(object: Definite, name: string): Value;
    lookUp(object: Host, key: Definite): Value;
  },
): Value {
  return eachPresent(context, target, (object) =>
    eachPresent(context, key, (name) => {
      if (object.is === 'text' && isScalar(name)) context.error('Device code cannot index text.', TEXT_REMEDY);
      if (isUnfilled(object) && isScalar(name)) refuse(context, 'hole');
      if (isScalar(name) && lengthOf(object)) {
        if (name.kind === 'boolean') context.error('A boolean is not an index.', 'Convert it with Number().');
        return use.element(object, toNumber(context, name));
      }
      if (collectionOf(object) && !lengthOf(object) && name.is !== 'host') {
        context.error(
          `This indexes ${describeValue(object)} as if it were an array.`,
          'Use its methods, such as get, set and has.',
        );
      }
      const known = constantName(name);
      if (known !== undefined) return use.property(object, known);
      if (!isScalar(name) && name.is !== 'text') {
        context.error(`This uses ${describeValue(name)} as a key.`, 'Use a number or text.');
      }
      if (ownNames(context, object)) return use.lookUp(object as Host, name);
      if (name.is === 'text' && name.shape.kind === 'oneOf')
        return eachPresent(context, namesOf(name), (each) => use.property(object, constantName(each)!));
      context.error(
        `Only an array can be indexed by a number from run time, and only a captured plain object by text or a number. This is ${describeValue(object)}.`,
        'Use a switch, or declare the object outside the function.',
      );
    }),
  );
}

export function getProperty(context: Context, object: Definite, name: string): Value {
  if (object.is === 'host' && isConsole(object.value)) return consoleMember(context, name);
  const length = lengthOf(object);
  if (length) requireOrdinaryElements(context, object);
  if (length && /^(0|[1-9]\d*)$/.test(name)) return getElement(context, object, constant(Number(name)));
  if (length) return name === 'length' ? length : arrayMethod(context, object, name);
  if (holderOf(object)) return eachTarget(context, object, (target) => getProperty(context, target, name));
  if (isTarget(object) && object.shape.kind === 'struct' && !Object.hasOwn(object.shape.fields, name)) {
    context.note({ is: 'miss', target: object, name, reportError: context.deferredError() });
    return absentField(context, object, name);
  }
  if (isUnfilled(object)) return unfilledMember(context, object, name);
  const ofPrimitive =
    typeOf(object) === 'string'
      ? textMember(context, object as Text | Host, name)
      : isScalar(object) && scalarMember(context, name);
  if (ofPrimitive) return ofPrimitive;
  // Compilers for older targets write `o.f?.()` with `call`.
  if (name === 'call' && hasOrdinaryCall(object)) return callMethod(context, object);
  if (object.is === 'object') {
    if (object.iterator) return iteratorMember(context, object, name);
    if (object.collection) return keyedMember(context, object, name);
    if (!object.fields.has(name)) return getClassMember(context, object, name) ?? absentField(context, object, name);
    const field = readField(context, object, name);
    // A struct in registers may leave a text in memory until it is read.
    return field.is === 'place' ? readValue(context, field) : field;
  }
  if (object.is === 'place' && object.shape.kind === 'struct') return readValue(context, fieldPlace(object, name));
  if (object.is === 'host' && object.value != null && typeof object.value !== 'symbol') {
    if (isUsers(context.mode) && isCaller(object.value)) refuseSilo(context);
    const method = collectionMethod(context, object, name);
    if (method) return method;
    const value = context.captures.read(object.value, name);
    if (isUsers(context.mode) && context.captures.isUnstable(object.value, name)) refuseUnstable(context, `.${name}`);
    if (value === undefined) return missing(`.${name} had no value when this was compiled`);
    return capturedValue(context, object.value, 'field', name, value);
  }
  context.error(
    `Device code cannot read .${name} of ${describeValue(object)}.`,
    undefinedRemedy(object) ?? 'Read fields of objects only.',
  );
}

const consoleMember = (context: Context, name: string): Value =>
  fromHost(
    CONSOLE_METHODS.get(name) ??
      context.error(
        `The console has no .${name} on the device.`,
        `Use one of: ${[...CONSOLE_METHODS.keys()].join(', ')}.`,
      ),
  );

/** Whether `fn.call` is the built-in. A stub inherits nothing, and has a `call` only if its original had its own. */
function hasOrdinaryCall(fn: Definite): boolean {
  if (typeOf(fn) !== 'function') return false;
  if (fn.is !== 'host') return true;
  const method: unknown = Reflect.get(fn.value as object, 'call');
  return stubContentsOf(fn.value) ? !Object.hasOwn(fn.value as object, 'call') : nativeNameOf(method) === 'call';
}

/** Implements `fn.call`. An array method needs one particular array, so it is compiled for each that `this` may be. */
const callMethod = (context: Context, fn: Definite): Value =>
  native(([self = UNDEFINED, ...args], receiver = UNDEFINED) => {
    const target = formsOf(receiver).includes(fn) ? fn : receiver;
    if (!formsOf(target).some((form) => form.is === 'native')) return context.call(target, args, self);
    return eachForm(context, self, (form) => context.call(target, args, form));
  });

export function spreadEntries(context: Context, value: Value): [string, Value][] {
  if (isNullish(value) || isScalar(value)) return [];
  const forms = value.is === 'choice' ? value.options.filter((form) => !isNullish(form)) : [value];
  const [names = [], ...others] = forms.map(ownKeys);
  if (forms.some((form) => !ownKeys(form)) || others.some((other) => JSON.stringify(other) !== JSON.stringify(names))) {
    context.error(`The fields of ${describeValue(value)} cannot be listed when compiling.`, 'Name each field.');
  }
  return names.map((name) => [name, getMember(context, value, fromHost(name))]);
}
