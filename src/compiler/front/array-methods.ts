// The methods of arrays. They reach an array only through its length and its elements, and most are written in
// `prelude/arrays.ts`. Those that change the length also need an `ArrayMemory`.

import { STORAGE, storageOf, type Storage } from '../../schema/storage.js';
import { constant, ZERO, type Scalar } from '../ir/typed.js';
import { makeArray, provisional, take } from './cell.js';
import { eachPresent } from './choice.js';
import type { Context } from './context.js';
import { getElement, MAX_LISTED_ELEMENTS } from './elements.js';
import { eachIndex, iterationBy, makeIterator, type IteratorMethod } from './iterators.js';
import { LIST_METHODS } from './list-methods.js';
import {
  arrayOfEach,
  atMost,
  buildArray,
  requireNoInputs,
  resizableMemory,
  sizeFor,
  type Size,
} from './local-arrays.js';
import { isUsers } from './mode.js';
import { isPlain, requireFunction, requireOrdinaryMethod } from './ordinary.js';
import { ARRAY_METHODS, clampIndex, COPYING, RESIZING, TYPED_ARRAY_METHODS } from './prelude/arrays.js';
import { sortArray } from './sort.js';
import { CAPTURED, TYPED_ROWS } from './tables.js';
import { repeat } from './unroll.js';
import { refuse } from './unsupported.js';
import { capacityOf, collectionOf, describeValue, formsOf, isResizable, isTarget, isUndefined } from './values.js';
import { lengthOf, native, UNDEFINED, type Definite, type Iteration, type LocalObject, type Value } from './values.js';

type Method = (context: Context, array: Definite, args: Value[]) => Value;

/** Up to this many elements of an array in memory are copied to registers. */
const MAX_COPIED_TO_REGISTERS = 32;

/** The type of an array's elements, if JavaScript would have a typed array here. */
export function typedAs(context: Context, array: Definite): Storage | undefined {
  if (array.is === 'host') return storageOf(array.value);
  if (array.is !== 'place' || array.shape.kind !== 'array') return undefined;
  if (array.redefined?.has(TYPED_ROWS)) {
    context.error(
      'A typed array inside a captured array cannot be copied this way.',
      'Spread it first, as in [...row].',
    );
  }
  const { of } = array.shape;
  const isTyped = array.plain === undefined ? context.mode.typedArrays && array.frozen !== CAPTURED : !array.plain;
  return isTyped && of.kind === 'scalar' && STORAGE[of.storage].kind !== 'boolean' ? of.storage : undefined;
}

function elementAt(context: Context, array: Definite, index: Scalar): Value {
  const element = getElement(context, array, index);
  return isUsers(context.mode) && isTarget(array) ? take(context, element) : element;
}

/** Whether a copy of so many of an array's elements is written out for each, and so gets registers. */
function isListed(context: Context, array: Definite, { capacity, isExact }: Size): boolean {
  const isInMemory = !isPlain(array) || (array.is === 'object' && array.memory);
  return (
    isExact && !typedAs(context, array) && capacity <= (isInMemory ? MAX_COPIED_TO_REGISTERS : MAX_LISTED_ELEMENTS)
  );
}

/** Makes an array of the same kind, of the elements that a function from the prelude adds. */
function derive(context: Context, array: Definite, size: Size, fill: object, args: Value[]): Definite {
  const copy = buildArray(context, typedAs(context, array), size, (add) =>
    context.callPrelude(fill, [array, native(([element]) => (add(element), UNDEFINED)), ...args]),
  );
  if (array.is === 'object' && copy.is === 'object' && fill !== COPYING.map)
    copy.selectedFrom = array.collection ?? array.selectedFrom;
  return copy;
}

const sizeOf = (array: Definite): Size => sizeFor(lengthOf(array)!, capacityOf(array));

const numberIn = (value: Value): number | undefined =>
  value.is === 'constant' && typeof value.value === 'number' ? value.value : undefined;

function slice(context: Context, array: Definite, [start = UNDEFINED, end = UNDEFINED]: Value[]): Value {
  const [from, to] = [isUndefined(start) ? 0 : numberIn(start), isUndefined(end) ? Infinity : numberIn(end)];
  const { capacity, isExact } = sizeOf(array);
  if (from === undefined || to === undefined) {
    requireNoInputs(context);
    return derive(context, array, atMost(capacity), COPYING.slice, [start, end]);
  }
  const first = clampIndex(from, capacity);
  const exact = { capacity: Math.max(clampIndex(to, capacity) - first, 0), isExact };
  if (isListed(context, array, exact)) {
    return arrayOfEach(context, exact.capacity, (i) => elementAt(context, array, constant(first + i)));
  }
  // A start from the end, or an end from the start, bounds the length whatever the array's.
  const most = Math.min(
    capacityOf(array) ?? Infinity,
    from <= -1 ? Math.ceil(-from) : Infinity,
    to >= 0 ? Math.ceil(to) : Infinity,
  );
  return derive(context, array, isExact ? exact : atMost(most < Infinity ? most : undefined), COPYING.slice, [
    start,
    end,
  ]);
}

const iterating =
  (method: IteratorMethod): Method =>
  (context, array) => {
    const values: Iteration = {
      length: () => lengthOf(array)!,
      at: (index) => elementAt(context, array, index),
      resizable: isResizable(array),
      capacity: capacityOf(array),
    };
    return makeIterator(
      context,
      iterationBy(context, method, values, (index) => index),
    );
  };

/** The methods that need more than the kernel language. Their answers may depend on the kind of the array. */
const COMPILED_METHODS: Record<string, Method> = {
  keys: iterating('keys'),
  values: iterating('values'),
  entries: iterating('entries'),
  slice,
  map(context, array, [transform]) {
    const size = sizeOf(array);
    if (!isListed(context, array, size)) return derive(context, array, size, COPYING.map, [transform]);
    return arrayOfEach(context, size.capacity, (index) =>
      context.call(transform, [elementAt(context, array, constant(index)), constant(index), array]),
    );
  },
  filter: (context, array, [test]) => derive(context, array, atMost(sizeOf(array).capacity), COPYING.filter, [test]),
  sort(context, array, [order = UNDEFINED]) {
    if (array.is === 'host') context.error(CAPTURED.problem, 'Sort a copy, with toSorted.');
    const selectedFrom = array.is === 'object' ? array.selectedFrom : undefined;
    sortArray(context, array, order, typedAs(context, array) !== undefined);
    if (selectedFrom) Object.assign(array, { selectedFrom });
    return array;
  },
  toSorted: (context, array, args) =>
    COMPILED_METHODS.sort(context, derive(context, array, sizeOf(array), COPYING.slice, []), args),
};

/** Compiles a function from the prelude that takes the array, and then a function that sets its length. */
function resizing(context: Context, array: Definite, change: object, args: Value[] = []): Value {
  const memory = resizableMemory(context, array);
  const resize = native(([length]) => (memory.resize(length as Scalar), UNDEFINED));
  return context.callPrelude(change, [array, resize, ...args]);
}

function push(context: Context, array: Definite, items: Value[], rest?: Iteration): Value {
  const memory = resizableMemory(context, array);
  const count = rest?.length();
  items.forEach(memory.append);
  const append = (index: Scalar): void => (context.countStep(), memory.append(rest!.at(index)));
  if (rest?.advance) eachIndex(context, rest, append);
  else if (count) repeat(context, count, append);
  return memory.length();
}

const RESIZING_METHODS: Record<string, Method> = {
  push,
  pop: (context, array) => resizing(context, array, RESIZING.pop),
  shift: (context, array) => resizing(context, array, RESIZING.shift),
  unshift: (context, array, items) =>
    resizing(context, array, RESIZING.replace, [ZERO.number, ZERO.number, makeArray(context, items)]),
  splice(context, array, args) {
    const { capacity } = resizableMemory(context, array);
    const [start = UNDEFINED, count = constant(args.length === 1 ? Infinity : 0), ...items] = args;
    const size = atMost(Math.min(capacity, Math.max(Math.trunc(numberIn(count) ?? Infinity) || 0, 0)));
    return buildArray(context, undefined, size, (add) => {
      const remove = native(([element]) => (add(element), UNDEFINED));
      resizing(context, array, RESIZING.splice, [remove, makeArray(context, items), start, count]);
    });
  },
};

/** The methods that take a callback, and then the `this` to call it with. */
const VISITING_METHODS = new Set('every filter find findIndex findLast findLastIndex forEach map some'.split(' '));

/** Reads an array's method. As in JavaScript, it works on what it is called on, which need not be this array. */
export function arrayMethod(context: Context, array: Definite, name: string): Value {
  const method = methodOf(context, array, name);
  const call = native((given, self = UNDEFINED) => {
    const [callback = UNDEFINED, thisArgument] = given;
    if (VISITING_METHODS.has(name) || name === 'reduce') requireFunction(context, callback);
    const bound = (): Value => native((args) => context.call(callback, args, thisArgument));
    const args = VISITING_METHODS.has(name) && thisArgument ? [bound()] : given;
    if (formsOf(self).includes(array)) return provisional(context, method(context, array, args));
    return eachPresent(context, self, (other) => {
      // A plain array's methods work on any array, and a typed array's only on typed ones.
      const isAlike = (): boolean => !(name in COMPILED_METHODS) || typedAs(context, array) === typedAs(context, other);
      if (lengthOf(other) && (isPlain(array) || !isPlain(other)) && isAlike())
        return methodOf(context, other, name)(context, other, args);
      context.error(`This calls an array's .${name} on ${describeValue(other)}.`, `Call it on the array.`);
    });
  });
  if (name !== 'push') return call;
  return {
    ...call,
    callSpreading: (items, rest, self) =>
      formsOf(self).includes(array)
        ? push(context, array, items, rest)
        : context.error("This calls an array's .push on something else.", 'Call it on the array.'),
  };
}

function methodOf(context: Context, array: Definite, name: string): Method {
  const hostArray = array.is === 'host' && Array.isArray(array.value) ? array.value : undefined;
  // JavaScript's methods skip holes.
  if (hostArray && hostArray.findIndex((_, index) => !(index in hostArray)) >= 0) refuse(context, 'hole');
  const written: Record<string, object> = isPlain(array) ? ARRAY_METHODS : { ...ARRAY_METHODS, ...TYPED_ARRAY_METHODS };
  if (collectionOf(array) && Object.hasOwn(LIST_METHODS, name)) {
    requireOrdinaryMethod(context, array, name);
    return (_, list, args) => LIST_METHODS[name](context, list as LocalObject, args);
  }
  if (Object.hasOwn(RESIZING_METHODS, name)) {
    if (array.is === 'host') context.error(CAPTURED.problem, CAPTURED.remedy);
    if (!isPlain(array)) resizableMemory(context, array);
    requireOrdinaryMethod(context, array, name);
    return RESIZING_METHODS[name];
  }
  if (Object.hasOwn(written, name) || Object.hasOwn(COMPILED_METHODS, name)) {
    requireOrdinaryMethod(context, array, name);
    return COMPILED_METHODS[name] ?? ((_, self, args) => context.callPrelude(written[name], [self, ...args]));
  }
  const names = Object.keys({ ...written, ...COMPILED_METHODS, ...(isPlain(array) && RESIZING_METHODS) }).sort();
  context.error(`This array has no .${name} on the device.`, `Write a loop, or use one of: ${names.join(', ')}.`);
}
