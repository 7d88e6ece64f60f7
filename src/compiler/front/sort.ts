// `sort`. JavaScript leaves it to the engine which elements are compared, so its answer is defined only for a compare
// function that is consistent, changes nothing and does not look at the array. The rest is refused here.

import { isAtom } from '../../schema/shape.js';
import { constant, type Scalar } from '../ir/typed.js';
import { eachForm } from './cell.js';
import { eachWrittenTarget } from './choice.js';
import { partOfEntry } from './collection-values.js';
import type { Context } from './context.js';
import { localArray, moveToMemory, noteChange } from './local-arrays.js';
import { requireFunction } from './ordinary.js';
import { checkIndex, elementPlace, fieldPlace, loadUnits, located, openedForWrite, storeUnits } from './places.js';
import * as prelude from './prelude/sort.js';
import { currentPosition } from './references/holders.js';
import { mayBeAmong, partsOf } from './references/parts.js';
import { toNumber } from './scalars.js';
import { repeat } from './unroll.js';
import {
  capacityOf,
  collectionOf,
  formsOf,
  isNullish,
  isUndefined,
  lengthOf,
  native,
  typeOf,
  UNDEFINED,
} from './values.js';
import type { Definite, Place, Value } from './values.js';

/** A longer array is moved out of registers, where each access would take a branch for each element. */
const MAX_SORTED_IN_REGISTERS = 4;

/** Sorts an array in place. With no function, a typed array is sorted by value and a plain one as text. */
export function sortArray(context: Context, array: Definite, given: Value, isTyped: boolean): void {
  const capacity = capacityOf(array) ?? 2 ** 32;
  if (array.is === 'object') {
    noteChange(context, array);
    if (!array.memory && array.origin && capacity > MAX_SORTED_IN_REGISTERS) moveToMemory(array.origin, 'indexing');
  }
  eachForm(context, given, (order) => {
    const compare = isUndefined(order) ? defaultOrder(context, isTyped) : usersOrder(context, array, order);
    const swap = swapperOf(context, array);
    context.callPrelude(prelude.sortRuns, [array, compare, swap]);
    // A typed array's capacity is only what it is likely to be within.
    const most = array.is === 'place' && array.length.is === 'temp' ? 2 ** 32 : capacity;
    if (most > prelude.RUN) {
      const pending = localArray(context, 'u32', constant(3 * (Math.ceil(Math.log2(most)) + 1)));
      context.callPrelude(prelude.mergeRuns, [array, compare, swap, pending]);
    }
    if (!isUndefined(order) && context.mode.checked) requireConsistent(context, array, compare);
    return UNDEFINED;
  });
}

const defaultOrder = (context: Context, isTyped: boolean): Value =>
  native((pair) => {
    if (isTyped) return context.callPrelude(prelude.compareNumbers, pair);
    if (pair.flatMap(formsOf).some((form) => !isUndefined(form) && typeOf(form) !== 'string')) {
      context.error(
        'With no function, JavaScript sorts this array as text, and would put 10 before 9.',
        'Pass a function, as in sort((a, b) => a - b).',
      );
    }
    return context.callPrelude(prelude.compareTexts, pair);
  });

function usersOrder(context: Context, array: Definite, order: Definite): Value {
  requireFunction(context, order);
  return native((pair) => {
    const outer = context.comparison;
    const onRead = (other: Definite): void => {
      outer?.onRead(other);
      const reportError = context.deferredError();
      context.finalChecks.push(() => {
        const areBothPlaces = array.is === 'place' && other.is === 'place';
        const isSame = other === array || (collectionOf(array) && collectionOf(array) === collectionOf(other));
        if (areBothPlaces ? !mayBeAmong({ target: array, count: 1, path: [] }, other) : !isSame) return;
        reportError('A compare function cannot read the array that is being sorted.', 'Use toSorted, or read a copy.');
      });
    };
    const result = context.whileComparing({ since: context.ir.tick(), onRead }, () => context.call(order, pair));
    if (formsOf(result).some((form) => typeOf(form) === 'boolean')) {
      context.error('A compare function must give a number, and this gives a boolean.', 'Write (a, b) => a - b.');
    }
    return toNumber(context, result);
  });
}

function requireConsistent(context: Context, array: Definite, compare: Value): void {
  const isObject = (form: Definite): boolean => !isNullish(form) && ['object', 'function'].includes(typeOf(form));
  // The order of equal values cannot be seen.
  const isSame = native(([first, second]) =>
    [first, second].flatMap(formsOf).some(isObject)
      ? constant(false)
      : eachForm(context, first, (a) =>
          eachForm(context, second, (b) => context.callPrelude(prelude.isSameValue, [a, b])),
        ),
  );
  context.check(
    context.callPrelude(prelude.isConsistent, [array, compare, isSame]) as Scalar,
    'VALUE_OUT_OF_RANGE',
    'the compare function contradicts itself or gives NaN, so JavaScript defines no order',
    'Give 0 for elements that tie, and opposite signs for (a, b) and (b, a).',
  );
}

/** A function that exchanges two elements. Structs and arrays in memory move, so no reference to one may outlive it. */
function swapperOf(context: Context, array: Definite): Value {
  const list = collectionOf(array);
  if (list) {
    list.edits!.forgetReferences();
    return native((indices) => {
      const positions = indices.map((index) => checkIndex(context, index as Scalar, lengthOf(array)!));
      const [a, b] = positions.map((position) => partOfEntry(list, position, 'value'));
      // Opening one can move the list, and so the other.
      openedForWrite(context, a);
      const second = openedForWrite(context, b);
      swapPlaces(context, located(context, a), second);
      return UNDEFINED;
    });
  }
  if (array.is !== 'place' || array.shape.kind !== 'array' || isAtom(array.shape.of)) {
    return native((indices) => context.callPrelude(prelude.swapElements, [array, ...indices]));
  }
  eachWrittenTarget(context, array, undefined, (form) => {
    const [, { target }] = partsOf(form as Place);
    context.note({ is: 'assign', target, position: currentPosition(context), at: context.ir.tick(), moved: new Set() });
    context.note({ is: 'reorder' });
    return UNDEFINED;
  });
  return native((indices) =>
    eachWrittenTarget(context, array, undefined, (form) => {
      const [a, b] = indices.map((index) => elementPlace(context, form as Place, index as Scalar));
      swapPlaces(context, a, b);
      return UNDEFINED;
    }),
  );
}

function swapPlaces(context: Context, a: Place, b: Place): void {
  const { shape } = a;
  if (shape.kind === 'struct') {
    for (const name of Object.keys(shape.fields)) swapPlaces(context, fieldPlace(a, name), fieldPlace(b, name));
  } else if (shape.kind === 'array') {
    repeat(context, a.length, (index) => {
      context.countStep();
      swapPlaces(context, elementPlace(context, a, index), elementPlace(context, b, index));
    });
  } else {
    const values = [b, a].map((place) => loadUnits(context, place));
    [a, b].forEach((place, i) => storeUnits(context, place, values[i]));
  }
}
