// Assigns `object.name` and `array[index]`.

import { badNewLength } from '../../schema/problems.js';
import { isAtom, type StructShape } from '../../schema/shape.js';
import type { Scalar } from '../ir/typed.js';
import { cellOf } from './cell.js';
import { eachWrittenTarget } from './choice.js';
import { setClassMember } from './classes.js';
import { growIfAtEnd } from './collection-values.js';
import type { Context } from './context.js';
import { storeField, storeValue } from './copy.js';
import { branchToElement } from './elements.js';
import { noteChange, resizableMemory } from './local-arrays.js';
import { eachMember } from './members.js';
import { isUsers } from './mode.js';
import { checkIndex, elementPlace, fieldPlace } from './places.js';
import { keepOldValue } from './references/old-values.js';
import { spellingRemedy, undefinedRemedy } from './remedies.js';
import { compare, toNumber } from './scalars.js';
import { CAPTURED } from './tables.js';
import { refuse } from './unsupported.js';
import { describeValue, isTarget, isUnfilled, lengthOf, ownKeys, UNDEFINED } from './values.js';
import type { Definite, LocalObject, Place, Target, Value } from './values.js';

export function setMember(context: Context, target: Value, key: Value, value: Value): void {
  const has = (form: Definite, name: string): boolean => form.is === 'object' && form.fields.has(name);
  eachMember(context, target, key, {
    element: (array, index) =>
      eachWrittenTarget(context, array, undefined, (form) => (setElement(context, form, index, value), UNDEFINED)),
    lookUp: () => context.error(CAPTURED.problem, CAPTURED.remedy),
    property(object, name) {
      if (object.is === 'object' && !has(object, name) && setClassMember(context, object, name, value))
        return UNDEFINED;
      // If only some of the possible objects have the field, the others fail at run time.
      if (target.is === 'choice' && object.is === 'object' && !has(object, name)) {
        if (target.options.some((form) => has(form, name))) {
          context.fail('UNDEFINED_VALUE', `the object has no field .${name}`, 'Give it the field where it is made.');
        }
      }
      return eachWrittenTarget(context, object, name, (form) => (setProperty(context, form, name, value), UNDEFINED));
    },
  });
}

function setElement(context: Context, array: Definite, index: Scalar, value: Value): void {
  if (array.is === 'place') return assignPlace(context, elementPlace(context, array, index), value);
  if (array.is === 'host') context.error(CAPTURED.problem, CAPTURED.remedy);
  if (array.is === 'object' && array.memory) {
    noteChange(context, array);
    if (array.collection && isUsers(context.mode)) growIfAtEnd(context, array.collection, index);
    return array.memory.write(checkIndex(context, index, array.memory.length()), value);
  }
  const setAt = (position: number): Value => (setProperty(context, array, String(position), value), UNDEFINED);
  branchToElement(context, array, index, setAt);
}

function setProperty(context: Context, object: Definite, name: string, value: Value): void {
  if (isUnfilled(object)) refuse(context, 'hole');
  if (object.is === 'host' && object.value != null) context.error(CAPTURED.problem, CAPTURED.remedy);
  if (name === 'length' && lengthOf(object)) return shorten(context, object, toNumber(context, value));
  if (object.is === 'object') return setLocalProperty(context, object, name, value);
  if (object.is !== 'place' || !ownKeys(object)?.includes(name)) noSuchField(context, object, name);
  assignPlace(context, fieldPlace(object, name), value);
}

/** Compiles `array.length = length`. */
function shorten(context: Context, array: Definite, length: Scalar): void {
  const memory = resizableMemory(context, array);
  const present = memory.length();
  context.checkValues(compare(context, 'le', length, present), badNewLength, length, present);
  memory.resize(length);
}

function setLocalProperty(context: Context, object: LocalObject, name: string, value: Value): void {
  if (object.frozen) context.error(object.frozen.problem, object.frozen.remedy);
  if (object.collection) noSuchField(context, object, name);
  const cell = object.fields.get(name);
  object.changedAt = context.ir.tick();
  if (cell) return object.shape ? assignField(context, object, name, value) : cell.write(value);
  if (name === '__proto__') refuse(context, '__proto__');
  // An object gains a field only where that is sure to happen, since its fields are fixed while compiling.
  const sure = context.ir.continues(object.region) && !context.hasLeftSince(object.createdAt);
  // A message that an error gained would be enumerable, unlike one that it was made with.
  if (object.shape || object.isArray || !sure || (object.errorName && name === 'message'))
    noSuchField(context, object, name);
  context.requireWritable(object.createdAt);
  object.fields.set(name, cellOf(context, value));
}

function noSuchField(context: Context, object: Definite, name: string): never {
  const isStruct = isTarget(object) && object.shape.kind === 'struct';
  context.error(
    `This assigns .${name} of ${describeValue(object)}, which has no such field.`,
    isStruct
      ? spellingRemedy(ownKeys(object)!)
      : (undefinedRemedy(object) ?? 'Check the spelling, or give it the field where it is declared.'),
  );
}

/** Compiles `place = value`, first saving the old value for any reference that still needs it. */
function assignPlace(context: Context, place: Place, value: Value): void {
  if (isTarget(place) && isUsers(context.mode)) keepOldValue(context, place);
  storeValue(context, place, value, 'assignment');
}

/** The same for one field of a struct that is held in registers. */
function assignField(context: Context, object: LocalObject, name: string, value: Value): void {
  if (!isAtom((object.shape as StructShape).fields[name]) && isUsers(context.mode)) {
    keepOldValue(context, object.fields.get(name)!.onlyValue as Target);
  }
  storeField(context, object, name, value);
}
