// Copies a value into a place or a struct in registers, field by field.

import { entriesOffsetOf, entryOf, layoutOf, strideOf } from '../../schema/layout.js';
import { otherLength } from '../../schema/problems.js';
import {
  isCollection,
  isEncoded,
  isString,
  typeName,
  type CollectionShape,
  type OptionalShape,
  type Shape,
  type StructShape,
} from '../../schema/shape.js';
import { STORAGE } from '../../schema/storage.js';
import { u32 } from '../../schema/types.js';
import { constant, ZERO, type Scalar } from '../ir/typed.js';
import { COPIED, eachForm, freezeAsCopied, readField } from './cell.js';
import { eachPresent } from './choice.js';
import { checkSize } from './collection-values.js';
import { capturedKindOf } from './collections.js';
import type { Context } from './context.js';
import { iterationOf } from './iteration.js';
import { eachIndex } from './iterators.js';
import { getMember, getProperty } from './members.js';
import { isUsers } from './mode.js';
import { toKey } from './packed-keys.js';
import {
  elementPlace,
  fieldPlace,
  multiplyAdd,
  openedForWrite,
  packedPlace,
  partsOfOptional,
  readPlace,
  storeScalar,
  storeText,
  storeUnits,
  wordPlaces,
  type Leaf,
} from './places.js';
import { follow } from './references/holders.js';
import { listed, undefinedRemedy } from './remedies.js';
import { compare, toStorable } from './scalars.js';
import { CAPTURED } from './tables.js';
import { toText } from './text.js';
import { repeat } from './unroll.js';
import {
  collectionOf,
  describeValue,
  formsOf,
  isNullish,
  isScalar,
  isTarget,
  isUndefined,
  lengthOf,
  ownKeys,
  UNDEFINED,
} from './values.js';
import type { Definite, LocalObject, Place, Target, Value } from './values.js';

/**
 * - `assignment`: JavaScript would share the object, so the program must spell out the copy that the device makes.
 * - `optional`: an assignment to an optional. It is read back as a plain copy, so it can have no fields beyond its type's.
 * - `output`: the value leaves the program, so nothing can tell a copy from the original.
 */
type CopyKind = 'assignment' | 'optional' | 'output';

/** Stores a value of any shape, with the checks that its scalars need. */
export function storeValue(context: Context, place: Place, value: Value, kind: CopyKind): void {
  const { shape } = place;
  if (shape.kind === 'scalar') return storeScalar(context, place, toStorable(context, value, shape));
  if (shape.kind === 'optional') return storeOptional(context, forWholeWrite(context, place), value, kind);
  if (shape.kind === 'key') return storeText(context, place, toKey(context, value, shape));
  if (isString(shape)) return storeText(context, place, toText(context, value, shape));
  if (isCollection(shape)) return storeFlat(context, place, shape, value);
  const opened = forWholeWrite(context, place);
  eachSource(context, opened, value, kind, (source) => {
    if (shape.kind === 'array') return storeElements(context, opened, source, kind);
    for (const name of Object.keys(shape.fields)) {
      storeValue(context, fieldPlace(opened, name), getProperty(context, source, name), kind);
    }
  });
}

/** Opens part of a collection's entry once, rather than for each of its scalars. */
const forWholeWrite = (context: Context, place: Place): Place =>
  place.within ? { ...openedForWrite(context, place), isInEntry: true } : place;

/** Stores a flat collection, with zeros after its entries. */
function storeFlat(context: Context, place: Place, shape: CollectionShape, value: Value): void {
  const first = wordPlaces(context, place)(0);
  const { space, displacement } = first.leaves as Leaf;
  const entry = {
    ...packedPlace(entryOf(shape), space, displacement + entriesOffsetOf(shape)),
    dropsStores: place.dropsStores,
  };
  clearPlace(context, place);
  eachPresent(context, value, (source) => {
    const kind = lengthOf(source)
      ? 'list'
      : (collectionOf(source)?.shape.kind ?? capturedKindOf(context, source)?.toLowerCase());
    if (kind !== shape.kind)
      context.error(
        `This needs ${typeName(shape)}, but gets ${describeValue(source)}.`,
        `Give it ${EXPECTED[shape.kind]}.`,
      );
    const values = iterationOf(context, source);
    const length = values.length();
    checkSize(context, shape, length);
    storeScalar(
      context,
      { ...first, shape: u32 as Shape },
      context.ir.op('assume', [length, ZERO.number, constant(shape.max!)]),
    );
    eachIndex(context, values, (index) => {
      const position = context.ir.op('assume', [index, ZERO.number, constant(shape.max!)]);
      const [own, item] = [
        { ...entry, offset: multiplyAdd(context, position, strideOf(shape), first.offset) },
        values.at(index),
      ];
      Object.keys(entryOf(shape).fields).forEach((name, i) =>
        storeValue(
          context,
          fieldPlace(own, name),
          kind === 'map' ? getMember(context, item, constant(i)) : item,
          'output',
        ),
      );
    });
    return UNDEFINED;
  });
}

const EXPECTED = { list: 'an array', map: 'a Map', set: 'a Set' };

function storeOptional(context: Context, place: Place, value: Value, kind: CopyKind): void {
  const parts = partsOfOptional(context, place);
  eachForm(context, value, (form) => {
    if (!isNullish(form)) {
      if (kind === 'output') clearPadding(context, place);
      storeValue(context, parts.value, form, kind === 'output' ? kind : 'optional');
      storeScalar(context, parts.isPresent, constant(true));
    } else if (kind === 'output' || isUndefined(form)) {
      clearPlace(context, place);
    } else {
      context.error('An optional that is given null would read as undefined.', 'Assign undefined.');
    }
    return UNDEFINED;
  });
}

/** Zeroes the last unit of an optional, whose padding would otherwise leave the device with whatever was there. */
function clearPadding(context: Context, place: Place): void {
  const [{ scalar, count }] = layoutOf(place.shape).leaves;
  storeScalar(context, wordPlaces(context, place)(count - 1), ZERO[STORAGE[scalar.storage].kind]);
}

/** The value as it is after being stored as an optional. */
function toOptional(context: Context, value: Value, shape: OptionalShape, kind: CopyKind): Value {
  const place = packedPlace(shape, 'local', context.reserve('local', layoutOf(shape).bytes));
  const scratch = { ...place, createdAt: context.ir.tick() };
  storeOptional(context, scratch, value, kind);
  return readPlace(context, scratch);
}

export function storeField(
  context: Context,
  object: LocalObject,
  name: string,
  value: Value,
  kind: CopyKind = 'assignment',
): void {
  const shape = (object.shape as StructShape).fields[name];
  const cell = object.fields.get(name)!;
  if (shape.kind === 'scalar') return cell.write(toStorable(context, value, shape));
  if (isCollection(shape)) return cell.write(value);
  const target = cell.read() as Target;
  if (target.is === 'place') return storeValue(context, target, value, kind);
  if (shape.kind === 'optional') return cell.write(toOptional(context, value, shape, kind));
  if (isString(shape)) return cell.write(toText(context, value, shape));
  eachSource(context, target, value, kind, (source) => {
    for (const inner of target.fields.keys())
      storeField(context, target, inner, getProperty(context, source, inner), kind);
  });
}

/** Compiles `use` for each form of a value, after checking that it has the target's type and may be copied. */
function eachSource(
  context: Context,
  target: Target,
  value: Value,
  kind: CopyKind,
  use: (source: Definite) => void,
): void {
  const { shape } = target;
  eachPresent(context, value, (source) => {
    const keys = shape.kind === 'struct' && !isScalar(source) ? ownKeys(source) : undefined;
    const lacking = Object.entries(shape.kind === 'struct' ? shape.fields : {})
      .filter(([name, field]) => !keys?.includes(name) && !(keys && kind === 'output' && field.kind === 'optional'))
      .map(([name]) => name);
    if (shape.kind === 'struct' ? lacking.length > 0 : !lengthOf(source))
      context.error(
        `This needs ${typeName(shape)}, but gets ${describeValue(source)}${keys ? ` with no .${lacking[0]}` : ''}.`,
        undefinedRemedy(source) ??
          (shape.kind === 'struct'
            ? `Give it an object with the fields ${listed(Object.keys(shape.fields))}.`
            : 'Give it an array.'),
      );
    const extra = kind === 'optional' && keys?.find((name) => !Object.hasOwn((shape as StructShape).fields, name));
    if (extra)
      context.error(`${typeName(shape)} has no field .${extra}, which would be lost.`, 'Give it only its own fields.');
    if (kind !== 'output') noteStore(context, target, source);
    use(source);
    return UNDEFINED;
  });
}

/** Whether a struct or an array may be assigned as it is, which it may to or from a collection. Neither can then be changed. */
function mayShare(target: Target, source: Place | LocalObject): boolean {
  const isToEntry = target.is === 'place' && target.isInEntry === true;
  return source.is === 'place'
    ? isToEntry || Boolean(source.within ?? source.saved)
    : isToEntry && source.isArgument === true;
}

/** Records that an object is assigned to a target, and refuses one whose copy the program has to spell out. */
function noteStore(context: Context, target: Target, source: Definite): void {
  if (collectionOf(source)?.edits) {
    context.error(
      'Assigning a list copies it on the device, where JavaScript would share it.',
      'Spell out the copy, as in xs = [...items].',
    );
  }
  if ((source.is === 'place' && source.frozen !== CAPTURED) || (source.is === 'object' && source.shape)) {
    if (!mayShare(target, source)) {
      context.error(
        'Assigning a struct or an array copies it on the device, where JavaScript would share it.',
        'Spell out the copy, at every level: a[0] = { ...a[1] }, or xs = [...ys], or xs.set(ys).',
      );
    }
    if (source.is === 'place' || source.holder) {
      for (const each of [target, ...formsOf(follow(context, source)).filter(isTarget)])
        context.note({ is: 'store', source, target: each, outlivesLane: true });
      return;
    }
  }
  if (source.is === 'object') {
    if (source.frozen && source.frozen !== COPIED) source.untraceable = true;
    freezeAsCopied(context, source);
  }
  const outlivesLane = 'createdAt' in source && source.createdAt < (context.phaseStart ?? 0);
  if (isUsers(context.mode)) context.note({ is: 'store', source, target, outlivesLane });
}

function storeElements(context: Context, place: Place, source: Definite, kind: CopyKind): void {
  const length = lengthOf(source)!;
  const sameLength = compare(context, 'eq', length, place.length);
  const problem = `an array's length differs from that of ${typeName(place.shape)}`;
  if (sameLength.is === 'constant' && !sameLength.value) context.error(`Here ${problem}.`, 'Make the lengths equal.');
  context.checkValues(sameLength, otherLength, length, place.length);

  if (source.is === 'object' && !source.memory) {
    for (const name of source.fields.keys()) {
      storeValue(context, elementPlace(context, place, constant(Number(name))), readField(context, source, name), kind);
    }
  } else {
    repeat(context, length, (index) => {
      if (kind !== 'output') context.countStep();
      storeValue(context, elementPlace(context, place, index), getMember(context, source, index), kind);
    });
  }
}

export function clearPlace(context: Context, place: Place): void {
  const { shape } = place;
  if (shape.kind === 'scalar') return storeScalar(context, place, ZERO[STORAGE[shape.storage].kind]);
  if (isCollection(shape)) {
    if (place.dropsStores) return;
    const [first, [{ scalar, count }]] = [wordPlaces(context, place)(0), layoutOf(shape).leaves];
    return context.ir.repeat(constant(count), (index) =>
      storeScalar(context, { ...first, index }, ZERO[STORAGE[scalar.storage].kind]),
    );
  }
  if (isEncoded(shape)) {
    const [{ scalar, count }] = layoutOf(shape).leaves;
    return storeUnits(context, place, Array<Scalar>(count).fill(ZERO[STORAGE[scalar.storage].kind]));
  }
  if (shape.kind === 'struct') {
    for (const name of Object.keys(shape.fields)) clearPlace(context, fieldPlace(place, name));
  } else if (shape.length! <= UNROLLED_ELEMENTS && shape.of.kind === 'scalar') {
    for (let i = 0; i < shape.length!; i++) clearPlace(context, elementPlace(context, place, constant(i)));
  } else {
    repeat(context, place.length, (index) => {
      context.countStep();
      clearPlace(context, elementPlace(context, place, index));
    });
  }
}

const UNROLLED_ELEMENTS = 16;
