// Addresses of values in memory, and loads and stores of scalars and encoded values.

import { layoutOf, recordOf } from '../../schema/layout.js';
import { outsideArray } from '../../schema/problems.js';
import { isAtom, isCollection, isEncoded, mapFields, type OptionalShape } from '../../schema/shape.js';
import type { ArrayShape, ScalarShape, Shape, StructShape } from '../../schema/shape.js';
import { STORAGE } from '../../schema/storage.js';
import type { Space, Visibility } from '../ir/machine.js';
import { constant, ZERO, type Access, type Scalar } from '../ir/typed.js';
import { indexedSource } from '../source/errors.js';
import { COPIED, makeArray, makeObject } from './cell.js';
import { conditional } from './choice.js';
import type { Context } from './context.js';
import { isUsers } from './mode.js';
import { compare, isWhole } from './scalars.js';
import { fromHost, missing, type Leaves, type Place, type Text, type Value } from './values.js';

const MAX_LENGTH = 2 ** 32 - 1;
/** A longer text calls `beforeWrite` in a loop, and not once for each word in line. */
const MAX_UNROLLED_HOOKS = 8;

export type Leaf = Extract<Leaves, { space: Space }>;

/** Builds the tree of a shape's leaves, asking for each in the order declared. */
export function leavesOf(shape: Shape, next: () => Leaf): Leaves {
  if (isAtom(shape)) return next();
  if (shape.kind === 'array') return leavesOf(shape.of, next);
  return new Map(mapFields(shape, (field) => leavesOf(field, next)));
}

export const fixedLength = (shape: Shape): Scalar =>
  constant(shape.kind === 'array' ? (shape.length ?? MAX_LENGTH) : 0);

export function makePlace(shape: Shape, leaves: Leaves, length = fixedLength(shape)): Place {
  const [offset, index] = [ZERO.number, ZERO.number];
  return { is: 'place', shape, leaves, offset, index, knownIndices: undefined, length, createdAt: -1 };
}

/** A packed record that starts at a fixed byte of a space. */
export function packedPlace(
  shape: Shape,
  space: Space,
  start: number,
  traits: Pick<Leaf, 'array' | 'hidesBits'> = {},
): Place {
  const { leaves } = layoutOf(shape);
  let position = 0;
  const next = (): Leaf => ({ space, displacement: start + leaves[position++].offset, ...traits });
  return makePlace(shape, leavesOf(shape, next));
}

export function fieldPlace(place: Place, name: string): Place {
  const shape = (place.shape as StructShape).fields[name];
  const leaves = (place.leaves as ReadonlyMap<string, Leaves>).get(name)!;
  return { ...place, shape, leaves, length: fixedLength(shape) };
}

export function elementPlace(context: Context, place: Place, index: Scalar): Place {
  context.comparison?.onRead(place);
  if (place.perLane) return ownElement(context, place, index);
  const { of, length } = place.shape as ArrayShape;
  const inRange = checkIndex(context, index, place.length);
  // Unrolling can leave an index out of bounds in a branch that never runs. It must not name another array's element.
  const isOutOfBounds = context.mode.wraps && inRange.is === 'constant' && Number(inRange.value) >= (length ?? 2 ** 31);
  const position = multiplyAdd(context, place.index, length ?? 0, isOutOfBounds ? ZERO.number : inRange);
  const knownIndices = [...(place.knownIndices ?? []), inRange.is === 'constant' ? Number(inRange.value) : undefined];
  return { ...place, shape: of, index: position, knownIndices, length: fixedLength(of) };
}

/** Checks an index, and returns it as an integer that is known to be below the length. */
export function checkIndex(context: Context, index: Scalar, length: Scalar): Scalar {
  const { ir } = context;
  const known = index.is === 'constant';
  if (context.mode.checked) {
    context.checkValues(
      ir.all(
        isWhole(context, index),
        compare(context, 'le', ZERO.number, index),
        compare(context, 'lt', index, length),
      ),
      outsideArray,
      index,
      length,
      fromHost(indexedSource(context.site)),
    );
  }
  if (known) return constant(Number(index.value) >>> 0);
  const last = Math.max(0, (length.is === 'constant' ? Number(length.value) : MAX_LENGTH) - 1);
  return ir.op('assume', [index, ZERO.number, constant(last)]);
}

/** `value × factor + addend`, with no instruction for the parts that do nothing. */
export function multiplyAdd({ ir }: Context, value: Scalar, factor: number, addend: Scalar): Scalar {
  const isZero = (scalar: Scalar): boolean => scalar.is === 'constant' && scalar.value === 0;
  let product = value;
  if (value.is === 'constant') product = constant(Number(value.value) * factor);
  else if (factor !== 1) product = ir.op('mul', [value, constant(factor)]);
  if (isZero(product) || isZero(addend)) return isZero(product) ? addend : product;
  if (product.is === 'constant' && addend.is === 'constant')
    return constant(Number(product.value) + Number(addend.value));
  return ir.op('add', [product, addend]);
}

/** The present address of a place, which for part of a collection's entry holds only until that next changes. */
export function located(context: Context, place: Place): Place {
  if (!place.within) return place;
  const { collection, position } = place.within;
  const start = collection.call('offsetOf', position) as Scalar;
  return { ...place, offset: multiplyAdd(context, start, 1, place.offset), within: undefined };
}

/** The same for a place that is about to be written, all of it or any part. */
export function openedForWrite(context: Context, place: Place): Place {
  if (!place.within) return place;
  if (place.frozen) context.error(place.frozen.problem, place.frozen.remedy);
  const { collection, position } = place.within;
  // A struct's fields may lie anywhere in the entry.
  const part = 'displacement' in place.leaves ? place : collection.entry;
  const { bytes, align } = layoutOf(part.shape);
  const displacement = constant('displacement' in part.leaves ? part.leaves.displacement : 0);
  const offset = multiplyAdd(context, part.index, bytes, multiplyAdd(context, part.offset, 1, displacement));
  collection.call('beforeWrite', position, offset, constant(bytes), constant(align));
  return located(context, place);
}

export function accessTo(context: Context, given: Place, visibility: Visibility): Access {
  const place = located(context, given);
  const { storage } = place.shape as ScalarShape;
  const { bytes } = STORAGE[storage];
  const { space, array, hidesBits } = place.leaves as Leaf;
  let { displacement } = place.leaves as Leaf;
  let { offset } = place;
  if (place.index.is === 'constant') displacement += Number(place.index.value) * bytes;
  else offset = multiplyAdd(context, place.index, bytes, offset);
  if (array && place.index.is === 'temp') context.indexedAtRunTime++;
  return { space, array, hidesBits, displacement, offset, storage, visibility };
}

/** Loads a scalar or an encoded value. A struct, an array or a collection is returned as its place. */
export function readPlace(context: Context, place: Place, visibility: Visibility = 'plain'): Value {
  if (place.shape.kind === 'optional') return loadOptional(context, place);
  if (isCollection(place.shape)) return place;
  if (isEncoded(place.shape)) return { is: 'text', shape: place.shape, words: loadUnits(context, place) };
  if (place.shape.kind !== 'scalar') return place;
  const { ir } = context;
  let access = accessTo(context, place, visibility);
  context.readSpaces.add(access.space);
  if (context.phaseStart === undefined && typeof access.space === 'number' && isUsers(context.mode)) {
    access = loadForGroup(context, access);
  }
  const out = ir.load(access);
  // The barrier lets every lane read it before the next phase can write it.
  if (context.phaseStart === undefined && access.space !== 'constant') ir.emit({ kind: 'barrier' });
  return out;
}

/** Stores a value that is known to fit. */
export function storeScalar(context: Context, place: Place, value: Scalar, visibility: Visibility = 'plain'): void {
  if (place.dropsStores) return;
  context.ir.emit({ kind: 'store', access: accessToWrite(context, place, visibility), value });
}

export function accessToWrite(context: Context, place: Place, visibility: Visibility): Access {
  if (place.frozen) context.error(place.frozen.problem, place.frozen.remedy);
  if (context.phaseStart === undefined)
    context.error('Only a phase can write to memory.', 'Move this into group.each.');
  context.requireWritable(place.createdAt);
  const access = accessTo(context, openedForWrite(context, place), visibility);
  context.writtenSpaces.add(access.space);
  if (place.beforeWrite) {
    context.call(place.beforeWrite, [context.ir.op('add', [access.offset, constant(access.displacement)])]);
  }
  return access;
}

/** Returns the place of each of an encoded value's units, as displacements from the first, which cost no instructions. */
export function wordPlaces(context: Context, place: Place): (word: number) => Place {
  const leaf = place.leaves as Leaf;
  const { bytes, align, leaves } = layoutOf(place.shape);
  const offset = multiplyAdd(context, place.index, bytes, place.offset);
  const first = { ...place, shape: leaves[0].scalar, offset, index: ZERO.number };
  return (word) => ({ ...first, leaves: { ...leaf, displacement: leaf.displacement + align * word } });
}

/** Loads the scalars that an atom is stored as. */
export function loadUnits(context: Context, place: Place): Scalar[] {
  const wordAt = wordPlaces(context, located(context, place));
  return Array.from(
    { length: layoutOf(place.shape).leaves[0].count },
    (_, i) => readPlace(context, wordAt(i)) as Scalar,
  );
}

/** Stores a text of the place's own type. */
export const storeText = (context: Context, place: Place, { words }: Text): void => storeUnits(context, place, words);

export function storeUnits(context: Context, place: Place, words: readonly Scalar[]): void {
  const wordAt = wordPlaces(context, openedForWrite(context, place));
  const looped = place.beforeWrite && words.length > MAX_UNROLLED_HOOKS;
  if (looped) {
    context.ir.repeat(constant(words.length), (index) => accessToWrite(context, { ...wordAt(0), index }, 'plain'));
  }
  words.forEach((word, i) => storeScalar(context, looped ? { ...wordAt(i), beforeWrite: undefined } : wordAt(i), word));
}

/** The places of an optional's value and of its flag. */
export function partsOfOptional(context: Context, place: Place): { value: Place; isPresent: Place } {
  const shape = recordOf(place.shape as OptionalShape);
  const { bytes, leaves } = layoutOf(shape);
  const [whole, parts] = [place.leaves as Leaf, leaves.values()];
  const record: Place = {
    ...place,
    shape,
    leaves: leavesOf(shape, () => ({ ...whole, displacement: whole.displacement + parts.next().value!.offset })),
    offset: multiplyAdd(context, place.index, bytes, place.offset),
    index: ZERO.number,
    length: fixedLength(shape),
  };
  return { value: fieldPlace(record, 'value'), isPresent: fieldPlace(record, 'isPresent') };
}

/**
 * A struct or an array in an optional is read as a copy that cannot be changed. So no reference can outlive the value,
 * and no program can tell it from JavaScript's shared object.
 */
function loadOptional(context: Context, place: Place): Value {
  const { value, isPresent } = partsOfOptional(context, place);
  const absent = (): Value => missing('the optional has no value');
  return conditional(context, readPlace(context, isPresent) as Scalar, () => copyOf(context, value), absent);
}

/** A copy of a place's value in registers, which cannot be changed. */
export function copyOf(context: Context, place: Place): Value {
  const { shape } = place;
  if (shape.kind !== 'struct' && shape.kind !== 'array') return readPlace(context, place);
  const element = (_: unknown, i: number): Value => copyOf(context, elementPlace(context, place, constant(i)));
  const copy =
    shape.kind === 'struct'
      ? makeObject(
          context,
          mapFields(shape, (_, name) => copyOf(context, fieldPlace(place, name))),
        )
      : makeArray(context, Array.from({ length: shape.length! }, element));
  return { ...copy, frozen: COPIED, untraceable: true };
}

/** `values[lane]`, for an array from `perLane`. */
function ownElement(context: Context, values: Place, index: Scalar): Place {
  if (index !== context.lane) {
    context.error(
      'A lane can reach only its own element of a group.perLane() array, and only in a phase.',
      'Index it with the lane that group.each gives, unchanged. Use group.shared() for what other lanes need.',
    );
  }
  const shape = (values.shape as ArrayShape).of;
  return { ...values, shape, length: fixedLength(shape), perLane: false };
}

/**
 * Has one lane copy a parameter's element to shared memory, and returns the copy. Were each lane to read it, a write by
 * another group could send them down different paths.
 */
function loadForGroup(context: Context, source: Access): Access {
  const { ir } = context;
  const displacement = (context.broadcastOffset ??= context.reserve('shared', 8));
  const { storage } = source;
  const copy: Access = { space: 'shared', displacement, offset: ZERO.number, storage, visibility: 'plain' };
  const copyOver = (): void => ir.emit({ kind: 'store', access: copy, value: ir.load(source) });
  context.phase(() => ir.branch(ir.op('eq', [ir.op('lane'), ZERO.number]), copyOver));
  return copy;
}
