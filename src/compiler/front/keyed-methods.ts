// The members of a map or a set of a declared type. `collections.ts` has those of a captured one.

import { missingKey } from '../../schema/problems.js';
import { boundsOf, typeName, type MapShape } from '../../schema/shape.js';
import { STORAGE } from '../../schema/storage.js';
import { maxOf } from '../../schema/collections.js';
import { NOWHERE } from '../backing.js';
import { constant, ZERO, type Scalar } from '../ir/typed.js';
import { cellOf, eachForm } from './cell.js';
import { conditional, eachPresent } from './choice.js';
import { checkSize, readEntry, sizeOf, stepCounter } from './collection-values.js';
import type { Context } from './context.js';
import { eachIndex, iterationBy, makeIterator, type IteratorMethod } from './iterators.js';
import { findKey } from './key-search.js';
import { noteChange } from './local-arrays.js';
import { requireFunction } from './ordinary.js';
import { multiplyAdd } from './places.js';
import { compare, isWhole, toStorable } from './scalars.js';
import { wordsAs } from './strings.js';
import { textEquals, toText } from './text.js';
import { collectionOf, describeValue, isNullish, isScalar, missing, native, typeOf, UNDEFINED } from './values.js';
import type { Collection, Definite, Iteration, LocalObject, Text, Value } from './values.js';

type Method = (context: Context, object: LocalObject, args: Value[]) => Value;

function use(object: LocalObject): Collection {
  object.noteUse?.();
  return object.collection!;
}

const keyShapeOf = ({ shape }: Collection): MapShape['key'] => (shape as MapShape).key;

/** Whether a value is one that keys of a type can have. */
function isKey(context: Context, value: Definite, shape: MapShape['key']): Scalar {
  const { ir } = context;
  if (isNullish(value)) return constant(false);
  const kind = shape.kind === 'scalar' ? STORAGE[shape.storage].kind : 'string';
  if (typeOf(value) !== kind) {
    context.error(
      `These keys are ${typeName(shape)}, so ${describeValue(value)} would never be found.`,
      `Look for a ${kind}.`,
    );
  }
  if (shape.kind === 'scalar') {
    const [key, { min, max }] = [value as Scalar, boundsOf(shape)!];
    return ir.all(
      kind === 'bigint' ? constant(true) : isWhole(context, key),
      compare(context, 'le', constant(min), key),
      compare(context, 'le', key, constant(max)),
    );
  }
  if (value.is === 'host') return constant(wordsAs(shape, value.value as string) !== undefined);
  const text = value as Text;
  if (typeName(text.shape) === typeName(shape)) return constant(true);
  if (shape.kind === 'oneOf') return compare(context, 'le', ZERO.number, findKey(context, shape.names, text));
  return textEquals(context, asKey(context, text, shape) as Text, text);
}

/** A value as a key, with no check. */
const asKey = (context: Context, value: Value, shape: MapShape['key']): Value =>
  context.within({ mode: { ...context.mode, checked: false } }, () => toKey(context, value, shape));

const toKey = (context: Context, value: Value, shape: MapShape['key']): Value =>
  shape.kind === 'scalar' ? toStorable(context, value, shape) : toText(context, value, shape);

/** Compiles `found` with a value as a key, or gives `otherwise` if no key can equal it. */
function withKey(
  context: Context,
  collection: Collection,
  given: Value,
  found: (key: Value) => Value,
  otherwise: Value,
) {
  const shape = keyShapeOf(collection);
  return eachForm(context, given, (value) =>
    conditional(
      context,
      isKey(context, value, shape),
      () => found(asKey(context, value, shape)),
      () => otherwise,
    ),
  );
}

const find = (context: Context, { call }: Collection, key: Value): Scalar =>
  call('find', key, stepCounter(context)) as Scalar;

function positionOf(context: Context, object: LocalObject, key: Value): Scalar {
  const collection = use(object);
  return withKey(
    context,
    collection,
    key,
    (fitting) => find(context, collection, fitting),
    constant(NOWHERE),
  ) as Scalar;
}

const isFound = (context: Context, position: Scalar): Scalar => compare(context, 'le', ZERO.number, position);

/** Adds a key unless it is there, and in a map assigns its value. */
export function putEntry(context: Context, collection: Collection, given: Value, value: Value): void {
  const { shape, call, edits } = collection;
  const key = toKey(context, given, keyShapeOf(collection));
  const found = find(context, collection, key);
  const add = (): Value => {
    checkSize(context, shape, multiplyAdd(context, sizeOf(collection), 1, constant(1)));
    return call('add', key);
  };
  const position = conditional(context, isFound(context, found), () => found, add) as Scalar;
  if (shape.kind === 'map') edits!.write(position, value);
}

/** As in JavaScript, it reaches the entries that are added on the way, and skips those that are deleted. */
function entriesOf(context: Context, object: LocalObject): { values: Iteration; keyAt: () => Value } {
  const { shape } = object.collection!;
  const cursor = cellOf(context, constant(NOWHERE));
  const readerOf = (part: 'key' | 'value') => (): Value => readEntry(context, object, cursor.read() as Scalar, part);
  const values = {
    length: () => sizeOf(use(object)),
    at: readerOf(shape.kind === 'map' ? 'value' : 'key'),
    advance(): Scalar {
      const position = use(object).call('seek', multiplyAdd(context, cursor.read() as Scalar, 1, constant(1)));
      cursor.write(position);
      return isFound(context, position as Scalar);
    },
    resizable: true,
    capacity: maxOf(shape),
  };
  return { values, keyAt: readerOf('key') };
}

function iterationOf(context: Context, object: LocalObject, method: IteratorMethod): Iteration {
  const { values, keyAt } = entriesOf(context, object);
  return iterationBy(context, method, values, keyAt);
}

/** What `for…of` gives. */
export const keyedIteration = (context: Context, object: LocalObject): Iteration =>
  iterationOf(context, object, object.collection!.shape.kind === 'map' ? 'entries' : 'values');

const iterating =
  (method: IteratorMethod): Method =>
  (context, object) =>
    makeIterator(context, iterationOf(context, object, method));

const changing =
  (change: (context: Context, collection: Collection, args: Value[]) => Value | void, givesItself = false): Method =>
  (context, object, args) => {
    noteChange(context, object);
    return change(context, use(object), args) ?? (givesItself ? object : UNDEFINED);
  };

const put = changing(
  (context, collection, [key = UNDEFINED, value = UNDEFINED]) => putEntry(context, collection, key, value),
  true,
);

const OF_BOTH: Record<string, Method> = {
  has: (context, object, [key = UNDEFINED]) => isFound(context, positionOf(context, object, key)),
  keys: iterating('keys'),
  values: iterating('values'),
  entries: iterating('entries'),
  forEach(context, object, [visit = UNDEFINED, self]) {
    requireFunction(context, visit);
    const { values, keyAt } = entriesOf(context, object);
    eachIndex(context, values, (index) => {
      context.countStep();
      context.call(visit, [values.at(index), keyAt(), object], self);
    });
    return UNDEFINED;
  },
  // A deleted entry keeps its place until the turn ends, so references to it need no care.
  delete: changing((context, collection, [key = UNDEFINED]) =>
    withKey(context, collection, key, (fitting) => collection.call('remove', fitting), constant(false)),
  ),
  clear: changing((_, { call, edits }) => {
    edits!.forgetReferences();
    call('clear');
  }),
};

const get: Method = (context, map, [key = UNDEFINED]) => {
  const position = positionOf(context, map, key);
  const read = (): Value => readEntry(context, map, position, 'value');
  const isShown = key.is === 'text' || (isScalar(key) && key.kind !== 'boolean');
  const miss = isShown ? { region: context.ir.region, problemOf: missingKey, shown: [key] } : undefined;
  return conditional(context, isFound(context, position), read, () => ({
    ...missing('the Map has no such key'),
    miss,
  }));
};

const METHODS: Record<string, Record<string, Method>> = {
  map: { ...OF_BOTH, get, set: put },
  set: { ...OF_BOTH, add: put },
};

export function keyedMember(context: Context, object: LocalObject, name: string): Value {
  const { kind } = object.collection!.shape;
  if (name === 'size') return sizeOf(use(object));
  if (!Object.hasOwn(METHODS[kind], name)) {
    const names = [...Object.keys(METHODS[kind]), 'size'].sort().join(', ');
    context.error(`A ${kind} has no .${name} on the device.`, `Write a loop, or use one of: ${names}.`);
  }
  return native((args, self = UNDEFINED) =>
    eachPresent(context, self, (receiver) => {
      if (collectionOf(receiver)?.shape.kind === kind)
        return METHODS[kind][name](context, receiver as LocalObject, args);
      context.error(`This calls a ${kind}'s .${name} on ${describeValue(receiver)}.`, `Call it on the ${kind}.`);
    }),
  );
}
