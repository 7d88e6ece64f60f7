import { layoutOf } from '../../../schema/layout.js';
import { STORAGE, type Storage } from '../../../schema/storage.js';
import { constant } from '../../ir/typed.js';
import { call } from '../calls.js';
import { makeArray, makeObject } from '../cell.js';
import { eachPresent } from '../choice.js';
import { toConstantCount } from '../coerce.js';
import type { Context } from '../context.js';
import { clearPlace, storeValue } from '../copy.js';
import { spreadEntries } from '../expressions.js';
import { elementsOf, getMember, getProperty, lengthOf, requireListable, setMember } from '../members.js';
import { packedPlace } from '../places.js';
import { arrayShape } from '../tables.js';
import { fromHost, isScalar, native, UNDEFINED, type Builtin, type Place, type Value } from '../values.js';

function localArray(context: Context, storage: Storage, length: Value): Place {
  if (context.phaseBorn === undefined) context.error('Only a phase can have a local array.', 'Use a shared array.');
  const shape = arrayShape(storage, toConstantCount(context, length, 'The length of a local array'));
  const start = context.reserve('local', layoutOf(shape).bytes);
  return { ...packedPlace(shape, 'local', start), born: context.ir.tick() };
}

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

/** `new Array(n)` is all holes, so the one thing to do with it is `fill`, whose value decides what it holds. */
const plainArray: Builtin = (context, args) => {
  const [length] = args;
  if (args.length !== 1 || !isScalar(length) || length.kind !== 'number') return makeArray(context, args);
  const fill = native((_, [value = UNDEFINED, ...range]) => {
    if (range.length > 0) context.error('This would leave holes in the array.', 'Fill all of it first.');
    if (!isScalar(value) || value.kind === 'bigint') return listOf(context, length, () => value);
    const array = localArray(context, value.kind === 'number' ? 'f64' : 'bool', length);
    return call(context, getProperty(context, array, 'fill'), [value]);
  });
  return makeObject(context, [['fill', fill]]);
};

function listOf(context: Context, length: Value, make: (index: number) => Value): Value {
  const count = toConstantCount(context, length, 'The length of a local array');
  requireListable(context, count);
  return makeArray(
    context,
    Array.from({ length: count }, (_, index) => make(index)),
  );
}

const arrayFrom: Builtin = (context, [source = UNDEFINED, map]) =>
  eachPresent(context, source, (form) => {
    const elements = lengthOf(form) ? elementsOf(context, form) : [];
    return listOf(context, getMember(context, form, fromHost('length')), (index) => {
      const element = elements[index] ?? UNDEFINED;
      return map ? call(context, map, [element, constant(index)]) : element;
    });
  });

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

export function objectBuiltins(): [unknown, Builtin][] {
  return [
    [Array, plainArray],
    [Array.from, arrayFrom],
    [Object.assign, assign],
    [Object.freeze, (_, [object = UNDEFINED]) => object],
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
