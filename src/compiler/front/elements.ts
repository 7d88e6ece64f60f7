// Reads an element of any kind of array: in memory, in registers or captured.

import type { Scalar } from '../ir/typed.js';
import { capturedValue } from './captured.js';
import { join, noteRead, readField } from './cell.js';
import { eachTarget } from './choice.js';
import { readValue } from './collection-values.js';
import type { Context } from './context.js';
import { requireOrdinaryElements } from './ordinary.js';
import { checkIndex, elementPlace } from './places.js';
import { tableOf } from './tables.js';
import { holderOf, lengthOf, type Definite, type Host, type Value } from './values.js';

/** The most elements of an array that is written out as code, with a branch or a value for each. */
export const MAX_LISTED_ELEMENTS = 1024;

export function requireListable(context: Context, length: number): void {
  if (length <= MAX_LISTED_ELEMENTS) return;
  context.error(
    `This array has ${length} elements, and only ${MAX_LISTED_ELEMENTS} can be handled one by one.`,
    'Keep the data in typed arrays, and loop over them.',
  );
}

export function getElement(context: Context, array: Definite, index: Scalar): Value {
  if (holderOf(array)) return eachTarget(context, array, (target) => getElement(context, target, index));
  if (array.is === 'object' && array.memory) {
    noteRead(context, array);
    return array.memory.read(checkIndex(context, index, array.memory.length()));
  }
  requireOrdinaryElements(context, array);
  const table = array.is === 'host' && index.is === 'temp' ? tableOf(context, array.value as unknown[]) : undefined;
  const place = array.is === 'place' ? array : table;
  if (place) return readValue(context, elementPlace(context, place, index));
  const at = (position: number): Value => {
    if (array.is === 'object') return readField(context, array, String(position));
    const { value } = array as Host;
    return capturedValue(context, value, 'field', String(position), context.captures.read(value, position));
  };
  return branchToElement(context, array, index, at);
}

/** Reaches an element of an array that is not in memory, with a branch for each that the index could mean. */
export function branchToElement(
  context: Context,
  array: Definite,
  index: Scalar,
  use: (position: number) => Value,
): Value {
  const length = lengthOf(array) as Scalar & { value: number };
  const position = checkIndex(context, index, length);
  if (position.is === 'constant' && Number(position.value) < length.value) return use(Number(position.value));
  if (position.is === 'constant' || length.value === 0) {
    context.fail('INDEX_OUT_OF_RANGE', "the index is past the array's end", 'Test it against the length first.');
  }
  requireListable(context, length.value);
  return join(context, (arrive) => context.ir.dispatch(position, length.value, (i) => arrive(use(i))));
}
