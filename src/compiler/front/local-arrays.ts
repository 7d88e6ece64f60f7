// Arrays that device code makes for itself. A plain one starts in registers. If it then turns out to be sorted or to
// change its length, the code that made it is marked, and the next pass over the kernel puts it in memory.

import { layoutOf } from '../../schema/layout.js';
import { defineShape, type ArrayShape, type ScalarShape } from '../../schema/shape.js';
import type { Storage } from '../../schema/storage.js';
import { constant, type Scalar } from '../ir/typed.js';
import { arrayMemory, Count, heapMemory } from './array-memory.js';
import { makeArray } from './cell.js';
import type { Context } from './context.js';
import { requireListable } from './elements.js';
import { isUsers } from './mode.js';
import { elementPlace, packedPlace, storeScalar } from './places.js';
import { currentPosition } from './references/holders.js';
import { toConstantCount, toNumber, toStorable } from './scalars.js';
import { fitsRegisters } from './unroll.js';
import type { ArrayMemory, Definite, LocalObject, Place, Position, Value } from './values.js';

/** The most elements of an array whose length is known only at run time, unless it is copied from a longer one. */
export const CAPACITY = 256;
/** The most elements of such a copy. */
const MAX_CAPACITY = 1024;

/** Thrown to end a pass over a kernel that has found what the next one must do otherwise. */
export const TRANSLATE_AGAIN = Symbol('translate again');

/** How many elements a new array has room for, and whether it is sure to get that many. */
export interface Size {
  readonly capacity: number;
  readonly isExact: boolean;
}

/** The size for at most so many elements, if that is known. */
export const atMost = (count = CAPACITY): Size => ({ capacity: Math.min(count, MAX_CAPACITY), isExact: false });

/** The size for an array of this length, which may be known to be within a capacity. */
export const sizeFor = (length: Scalar, capacity?: number): Size =>
  length.is === 'constant' ? { capacity: Number(length.value), isExact: true } : atMost(capacity);

export const localLength = (context: Context, length: Value): number =>
  toConstantCount(context, length, 'The length of a local array');

/** Has a query compiled again with its captured numbers as constants, since one of them may be an array's length. */
export function requireNoInputs(context: Context): void {
  if (context.mode.inputs) context.error('This length is not known when compiling.', 'Use a constant.');
}

/** A length that the program gives for a new array. */
export function givenCount(context: Context, count: Value): Scalar {
  if (count.is === 'constant') return constant(localLength(context, count));
  requireNoInputs(context);
  return toNumber(context, count);
}

function requirePhase(context: Context): void {
  if (context.phaseStart === undefined) context.error('Only a phase can have a local array.', 'Use a shared array.');
}

/** Allocates a typed array in the lane's own memory. Its contents start unknown. */
export function localArray(context: Context, storage: Storage, length: Value): Place {
  requirePhase(context);
  const of = defineShape({ kind: 'scalar', storage });
  const shape = defineShape({ kind: 'array', of, length: localLength(context, length) });
  const start = context.reserve('local', layoutOf(shape).bytes);
  const createdAt = context.ir.tick();
  const array = context.mode.unrolls && fitsRegisters(shape) ? { createdAt, persistent: false } : undefined;
  return { ...packedPlace(shape, 'local', start, array && { array }), createdAt, plain: false };
}

/** The code that is making a plain array. The library's own arrays never move to memory, and have none. */
export const originOf = (context: Context): Position | undefined =>
  isUsers(context.mode) ? currentPosition(context) : undefined;

/** Makes a plain array of values that are listed while compiling. */
export function listedArray(context: Context, elements: readonly Value[]): Definite {
  const origin = originOf(context);
  if (!origin?.needs) return Object.assign(makeArray(context, elements), { origin });
  return buildArray(context, undefined, sizeFor(constant(elements.length)), (add) => elements.forEach(add));
}

/** The same from a function, whose code is written out for each element. */
export function arrayOfEach(context: Context, count: number, make: (index: number) => Value): Definite {
  requireListable(context, count);
  const elements = Array.from({ length: count }, (_, index) => make(index));
  return listedArray(context, elements);
}

/** Makes an array in memory, of the elements that `fill` adds. It is a typed array if it has a `storage`. */
export function buildArray(
  context: Context,
  storage: Storage | undefined,
  { capacity, isExact }: Size,
  fill: (add: (element: Value) => void) => void,
): Definite {
  if (storage) {
    const [array, count] = [localArray(context, storage, constant(capacity)), new Count(context, capacity)];
    const { of } = array.shape as ArrayShape;
    fill((element) => {
      const value = toStorable(context, element, of as ScalarShape);
      storeScalar(context, elementPlace(context, array, count.next()), value);
    });
    const unsized = defineShape({ kind: 'array', of, length: undefined });
    return isExact ? array : { ...array, shape: unsized, length: count.read(), capacity };
  }
  requirePhase(context);
  const origin = originOf(context);
  const isResized = origin?.needs === 'resizing';
  const memory =
    origin && context.heap && (isResized || (!isExact && capacity > CAPACITY))
      ? heapMemory(context, context.heap, isResized)
      : isResized
        ? arrayMemory(context, Math.max(capacity, CAPACITY), 'resizable')
        : arrayMemory(context, capacity, isExact ? 'full' : 'partial');
  const array = { ...makeArray(context, []), memory, origin };
  fill(memory.append);
  return array;
}

/** Has the kernel translated again, with the array that this code makes in memory. */
export function moveToMemory(origin: Position, needs: NonNullable<Position['needs']>): never {
  origin.needs = needs;
  throw TRANSLATE_AGAIN;
}

/** Notes that a local array is about to change, which a read-only one may not. */
export function noteChange(context: Context, array: LocalObject): void {
  if (array.frozen) context.error(array.frozen.problem, array.frozen.remedy);
  array.changedAt = context.ir.tick();
  array.selectedFrom = undefined;
}

/** The memory of an array whose length is about to change. */
export function resizableMemory(context: Context, array: Definite): ArrayMemory {
  if (array.is === 'object') noteChange(context, array);
  if (array.is === 'object' && array.memory?.resizable) return array.memory;
  const origin = 'origin' in array ? array.origin : undefined;
  if (origin && origin.needs !== 'resizing') moveToMemory(origin, 'resizing');
  context.error(
    'This array has a fixed length.',
    'In a state, declare it as a list. Or change a temporary copy, as in [...xs].',
  );
}
