// The array constructors, and the static functions of `Array` and `Object`.

import { STORAGE, storageOf, type Storage } from '../../../schema/storage.js';
import { array, struct, text } from '../../../schema/types.js';
import { constant, ZERO, type Scalar } from '../../ir/typed.js';
import { stubContentsOf } from '../../source/portable/stubs.js';
import { checkLength } from '../array-memory.js';
import { setMember } from '../assign.js';
import { eachForm, makeObject, requireNoChangeInLoop } from '../cell.js';
import { eachPresent } from '../choice.js';
import { hasClassMember } from '../classes.js';
import type { Builtin, Builtins, Context } from '../context.js';
import { clearPlace, storeValue } from '../copy.js';
import { iterationOf, startIterator } from '../iteration.js';
import { eachIndex } from '../iterators.js';
import {
  arrayOfEach,
  atMost,
  buildArray,
  CAPACITY,
  givenCount,
  listedArray,
  localArray,
  sizeFor,
} from '../local-arrays.js';
import { hasKey } from '../lookups.js';
import { getMember, spreadEntries } from '../members.js';
import { requireFunction, requireOrdinaryIterator } from '../ordinary.js';
import { filledArray, makeUnfilled } from '../unfilled.js';
import { refuse } from '../unsupported.js';
import {
  describeValue,
  formsOf,
  fromHost,
  isNullish,
  isUndefined,
  isUnfilled,
  lengthOf,
  typeOf,
  UNDEFINED,
} from '../values.js';
import type { Definite, Iteration, Value } from '../values.js';

const typedArray =
  (storage: Storage): Builtin =>
  (context, [source = constant(0)]) =>
    eachPresent(context, source, (form) => {
      const copied = lengthOf(form);
      if (copied) requireOrdinaryIterator(context, form);
      const length = copied ?? givenCount(context, form);
      if (length.is === 'temp') {
        if (copied) return collect(context, storage, iterationOf(context, form));
        return filledArray(context, storage, checkLength(context, length, CAPACITY), ZERO[STORAGE[storage].kind]);
      }
      const array = localArray(context, storage, length);
      if (copied) storeValue(context, array, form, 'output');
      else clearPlace(context, array);
      return array;
    });

const plainArray: Builtin = (context, args) =>
  args.length !== 1
    ? listedArray(context, args)
    : eachForm(context, args[0], (form) =>
        typeOf(form) === 'number' ? makeUnfilled(context, form) : listedArray(context, [form]),
      );

/** Refuses `Array.from` or `Array.of` on a subclass, where it would make an instance of that class. */
const onArrayItself =
  (make: Builtin): Builtin =>
  (context, args, self = UNDEFINED) => {
    const isArray = (form: Definite): boolean =>
      form.is === 'host' && (stubContentsOf(form.value)?.builtin ?? form.value) === Array;
    if (formsOf(self).some((form) => typeOf(form) === 'function' && !isArray(form))) refuse(context, 'extends');
    return make(context, args);
  };

/** Copies the values of an iteration to a new array. It is a typed array if it has a `storage`. */
function collect(context: Context, storage: Storage | undefined, values: Iteration): Value {
  const length = values.length();
  const size = values.resizable ? atMost(values.capacity) : sizeFor(length, values.capacity);
  if (!storage && size.isExact) return arrayOfEach(context, size.capacity, (index) => values.at(constant(index)));
  return buildArray(context, storage, size, (add) =>
    eachIndex(context, values, (index) => (context.countStep(), add(values.at(index)))),
  );
}

const arrayFrom: Builtin = (context, [source = UNDEFINED, map = UNDEFINED, self]) => {
  if (!isUndefined(map)) requireFunction(context, map);
  return eachPresent(context, source, (form) => {
    const values = lengthOf(form)
      ? iterationOf(context, form)
      : (startIterator(context, form) ?? arrayLike(context, form));
    const mapped = (index: Scalar): Value => context.call(map, [values.at(index), index], self);
    return collect(context, undefined, isUndefined(map) ? values : { ...values, at: mapped });
  });
};

/** The values of an object that has a `length` and no iterator. */
function arrayLike(context: Context, source: Definite): Iteration {
  const mayIterate =
    source.is === 'host'
      ? Reflect.get(Object(source.value) as object, Symbol.iterator) != null
      : source.is === 'text' || (source.is === 'object' && source.members);
  if (mayIterate) {
    context.error(
      `Array.from would run the iterator of ${describeValue(source)}, which device code cannot do.`,
      'Call it outside the function, and capture the array.',
    );
  }
  const given = givenCount(context, getMember(context, source, fromHost('length')));
  const length = given.is === 'temp' ? checkLength(context, given, CAPACITY) : given;
  const hasOnlyLength = source.is === 'object' && source.fields.size === 1;
  const isEmpty = isUnfilled(source) ? !source.value.filled : hasOnlyLength && length.is === 'temp';
  return {
    length: () => length,
    at: (index) => (isEmpty ? UNDEFINED : getMember(context, source, index)),
    resizable: false,
  };
}

const FROZEN = { problem: 'This object is frozen.', remedy: 'Change a copy of it, as in { ...p, x: 1 }.' };

const freeze: Builtin = (context, [value = UNDEFINED]) => {
  for (const form of formsOf(value)) {
    const isTyped = form.is === 'place' || (form.is === 'object' && (form.shape ?? form.collection));
    if (isTyped || isUnfilled(form) || (form.is === 'host' && storageOf(form.value))) {
      context.error('Only an object or array literal can be frozen on the device.', 'Freeze a copy, as in { ...p }.');
    }
    if (form.is !== 'object') continue;
    requireNoChangeInLoop(context, form, FROZEN);
    form.frozen ??= FROZEN;
    form.untraceable = true;
  }
  return value;
};

const assign: Builtin = (context: Context, [target = UNDEFINED, ...sources]) => {
  eachPresent(context, target, (form) => {
    if (typeOf(form) === 'object' && !isNullish(form)) return UNDEFINED;
    context.error(`Object.assign needs an object to change, but gets ${describeValue(form)}.`, 'Start with {}.');
  });
  for (const source of sources) {
    for (const [name, value] of spreadEntries(context, source)) setMember(context, target, fromHost(name), value);
  }
  return target;
};

/**
 * `Object.defineProperty`, only as bundlers use it: for the `name` of an inner function, and for an instance's ordinary
 * field that it has or inherits already.
 */
const defineProperty: Builtin = (context: Context, [target, key, descriptor]) => {
  if (target?.is === 'closure' && key?.is === 'host' && key.value === 'name') return target;
  const part = (name: string): Value | undefined =>
    descriptor?.is === 'object' ? descriptor.fields.get(name)?.onlyValue : undefined;
  const isOrdinary = ['enumerable', 'configurable', 'writable']
    .map(part)
    .every((flag) => flag?.is === 'constant' && flag.value === true);
  if (
    target?.is === 'object' &&
    target.members &&
    key?.is === 'host' &&
    isOrdinary &&
    !hasClassMember(context, target, String(key.value))
  ) {
    setMember(context, target, key, getMember(context, descriptor, fromHost('value')));
    return target;
  }
  context.error('Device code cannot define properties.', 'Give the object its fields where it is declared.');
};

/** `array()` and its kin run on the host while compiling, so that a kernel can spell a type where it declares memory. */
const typeMaker = (make: (...args: never[]) => unknown): [unknown, Builtin] => [
  make,
  (context: Context, args) => {
    const known = (value: Value): unknown => {
      if (value.is === 'constant' || value.is === 'host') return value.value;
      if (value.is !== 'object') context.error('A type must be known when compiling.', 'Build it from constants.');
      return Object.fromEntries([...value.fields].map(([name, field]) => [name, known(field.read())]));
    };
    const values = args.map(known) as never[];
    try {
      return fromHost(make(...values));
    } catch (error) {
      return context.error((error as Error).message, 'Correct the type.');
    }
  },
];

const newCollection =
  (kind: 'map' | 'set'): Builtin =>
  (context, [source = UNDEFINED]) => ({
    ...makeObject(context, []),
    newCollection: { kind, source, isAssigned: false },
  });

export const objectBuiltins = (): Builtins => [
  [Array, plainArray],
  ...[array, struct, text].map(typeMaker),
  [Array.from, onArrayItself(arrayFrom)],
  [Array.of, onArrayItself(listedArray)],
  [Object.assign, assign],
  [Object.freeze, freeze],
  [Object.hasOwn, (context, [object = UNDEFINED, key = UNDEFINED]) => hasKey(context, object, key, true)],
  [Object.defineProperty, defineProperty],
];

export function* constructors(): Builtins {
  yield [Array, plainArray];
  yield [Map, newCollection('map')];
  yield [Set, newCollection('set')];
  for (const storage of Object.keys(STORAGE) as Storage[]) {
    if (storage !== 'bool') yield [STORAGE[storage].column, typedArray(storage)];
  }
}
