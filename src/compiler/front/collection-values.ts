// A list, a map or a set as a value, and the reading of its entries.

import { maxOf } from '../../schema/collections.js';
import { entriesOffsetOf, entryOf, strideOf } from '../../schema/layout.js';
import { badNewLength, overMax } from '../../schema/problems.js';
import { isCollection, type CollectionShape, type Shape } from '../../schema/shape.js';
import { u32 } from '../../schema/types.js';
import { constant, ZERO, type Scalar } from '../ir/typed.js';
import { makeObject, readField, take } from './cell.js';
import type { Context } from './context.js';
import { isUsers, TRUSTED, type Refusal } from './mode.js';
import { fieldPlace, multiplyAdd, packedPlace, readPlace, wordPlaces, type Leaf } from './places.js';
import { flatBacking } from './prelude/flat.js';
import { compare, isWhole } from './scalars.js';
import { fromHost, native, UNDEFINED } from './values.js';
import type { ArrayMemory, Collection, LocalObject, Place, Value } from './values.js';

const FLAT = {
  problem: "A list, a map or a set in a message's arguments cannot be changed.",
  remedy: 'Change a copy, as in [...items].',
};

/** The parts of a collection that come from its `Backing` alone. */
export function collectionOn(context: Context, shape: CollectionShape, backing: LocalObject): Collection {
  const { space, displacement } = (readField(context, backing, 'memory') as Place).leaves as Leaf;
  return {
    shape,
    entry: { ...packedPlace(entryOf(shape), space, displacement), createdAt: context.ir.tick() },
    call: (operation, ...args) => context.call(readField(context, backing, operation), args),
  };
}

export const sizeOf = ({ call }: Collection): Scalar => call('length') as Scalar;

/** A function that counts a step of the code that is being compiled now. */
export function stepCounter(context: Context): Value {
  const { mode, site } = context;
  return native(() => (context.within({ mode, site }, () => context.countStep()), UNDEFINED));
}

export const partOfEntry = (collection: Collection, position: Scalar, part: 'key' | 'value'): Place =>
  fieldPlace({ ...collection.entry, within: { collection, position } }, part);

export function readEntry(context: Context, object: LocalObject, position: Scalar, part: 'key' | 'value'): Value {
  const value = readPlace(context, { ...partOfEntry(object.collection!, position, part), frozen: object.frozen });
  return isUsers(context.mode) ? take(context, value) : value;
}

/** Fails unless a collection may have this many elements. */
export function checkSize(context: Context, shape: CollectionShape, size: Scalar): void {
  context.checkValues(compare(context, 'le', size, constant(maxOf(shape))), overMax, size, fromHost(shape));
}

function growByOne(context: Context, { shape, call }: Collection, length: Scalar): void {
  checkSize(context, shape, multiplyAdd(context, length, 1, constant(1)));
  call('grow', constant(1), constant(false));
}

/** Makes room for `list[index] = …` where that appends. */
export function growIfAtEnd(context: Context, list: Collection, index: Scalar): void {
  const length = sizeOf(list);
  context.ir.branch(compare(context, 'eq', index, length), () => growByOne(context, list, length));
}

export function collectionValue(
  context: Context,
  collection: Collection,
  { frozen, noteUse }: { frozen?: Refusal; noteUse?: () => void } = {},
): LocalObject {
  const object = { ...makeObject(context, [], collection.shape.kind === 'list'), collection, frozen, noteUse };
  return object.isArray ? Object.assign(object, { memory: listMemory(context, object) }) : object;
}

function listMemory(context: Context, list: LocalObject): ArrayMemory {
  const { ir } = context;
  const collection = list.collection!;
  const { shape, call, edits } = collection;
  const length = (): Scalar => (list.noteUse?.(), sizeOf(collection));
  return {
    capacity: maxOf(shape),
    resizable: edits !== undefined,
    length,
    read: (index) => readEntry(context, list, index, 'value'),
    write: (index, value) => edits!.write(index, value),
    append(value) {
      const index = length();
      growByOne(context, collection, index);
      edits!.write(index, value);
    },
    resize(shorter) {
      const isValid = ir.all(isWhole(context, shorter), compare(context, 'le', ZERO.number, shorter));
      const present = length();
      context.checkValues(isValid, badNewLength, shorter, present);
      edits!.forgetReferences();
      call('drop', ir.op('sub', [present, shorter]), constant(false));
    },
  };
}

/** The `Backing` of entries that lie end to end from a byte of some memory. */
export const flatBackingAt = (context: Context, shape: CollectionShape, memory: Place, offset: Value, length: Value) =>
  context.within({ mode: TRUSTED }, () => {
    const layout = [fromHost(entryOf(shape)), constant(strideOf(shape)), constant(maxOf(shape))];
    return context.callPrelude(flatBacking, [memory, offset, length, ...layout]) as LocalObject;
  });

/** As `readPlace`, for a place that may be a flat collection. */
export function readValue(context: Context, place: Place): Value {
  const { shape } = place;
  if (!isCollection(shape)) return readPlace(context, place);
  const first = wordPlaces(context, place)(0);
  const length = readPlace(context, { ...first, shape: u32 as Shape });
  const offset = multiplyAdd(context, first.offset, 1, constant(entriesOffsetOf(shape)));
  const backing = flatBackingAt(context, shape, { ...first, offset: ZERO.number }, offset, length);
  const value = collectionValue(context, collectionOn(context, shape, backing), { frozen: place.frozen ?? FLAT });
  // Each read of the place gives another value.
  return Object.assign(value, { untraceable: true });
}
