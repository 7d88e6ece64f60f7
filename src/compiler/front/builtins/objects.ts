import { STORAGE, type Storage } from '../../../schema/storage.js';
import { array, struct, text } from '../../../schema/types.js';
import { constant } from '../../ir/typed.js';
import { isUnfilled, listOf, localArray, Unfilled } from '../array-methods.js';
import { call } from '../calls.js';
import { makeArray, makeObject } from '../cell.js';
import { eachForm, eachPresent } from '../choice.js';
import type { Context } from '../context.js';
import { clearPlace, storeValue } from '../copy.js';
import { spreadEntries } from '../expressions.js';
import { getMember, lengthOf, setMember } from '../members.js';
import { fromHost, isUndefined, typeOf, UNDEFINED, type Builtin, type Value } from '../values.js';

const typedArray =
  (storage: Storage): Builtin =>
  (context, [source = constant(0)]) =>
    eachPresent(context, source, (form) => {
      const length = lengthOf(form);
      const array = localArray(context, storage, length ?? form);
      if (length) storeValue(context, array, form, 'output');
      else clearPlace(context, array);
      return array;
    });

const plainArray: Builtin = (context, args) =>
  args.length !== 1
    ? makeArray(context, args)
    : eachForm(context, args[0], (form) =>
        typeOf(form) === 'number' ? fromHost(new Unfilled(context, form)) : makeArray(context, [form]),
      );

const arrayFrom: Builtin = (context, [source = UNDEFINED, map = UNDEFINED, self]) =>
  eachPresent(context, source, (form) =>
    listOf(context, getMember(context, form, fromHost('length')), (index) => {
      const element = isUnfilled(form) ? UNDEFINED : getMember(context, form, constant(index));
      return isUndefined(map) ? element : call(context, map, [element, constant(index)], self);
    }),
  );

const FROZEN = { problem: 'This object is frozen.', remedy: 'Change a copy of it, as in { ...p, x: 1 }.' };

const freeze: Builtin = (_, [value = UNDEFINED]) => {
  for (const form of value.is === 'choice' ? value.options : [value]) if (form.is === 'object') form.frozen ??= FROZEN;
  return value;
};

const error: Builtin = (context, [message = fromHost('')]) => makeObject(context, [['message', message]]);

const ERRORS = [Error, RangeError, TypeError, SyntaxError, ReferenceError, EvalError, URIError];

const assign: Builtin = (context, [target = UNDEFINED, ...sources]) => {
  for (const source of sources) {
    for (const [name, value] of spreadEntries(context, source)) setMember(context, target, fromHost(name), value);
  }
  return target;
};

/** Bundlers that keep names wrap each inner function in a call that sets its `name`. */
const defineProperty: Builtin = (context: Context, [target, key]) => {
  if (target?.is === 'closure' && key?.is === 'host' && key.value === 'name') return target;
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

export function objectBuiltins(): [unknown, Builtin][] {
  return [
    [Array, plainArray],
    ...[array, struct, text].map(typeMaker),
    [Array.from, arrayFrom],
    [Array.of, makeArray],
    [Object.assign, assign],
    [Object.freeze, freeze],
    [Object.defineProperty, defineProperty],
    ...ERRORS.map((type): [unknown, Builtin] => [type, error]),
  ];
}

export function constructors(): [unknown, Builtin][] {
  const numeric = (Object.keys(STORAGE) as Storage[]).filter((storage) => storage !== 'bool');
  return [
    [Array, plainArray],
    ...numeric.map((storage): [unknown, Builtin] => [STORAGE[storage].column, typedArray(storage)]),
    ...ERRORS.map((type): [unknown, Builtin] => [type, error]),
  ];
}
