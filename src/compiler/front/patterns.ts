// Destructuring, in declarations, parameters and assignments.

import type * as acorn from 'acorn';
import { constant, type Scalar } from '../ir/typed.js';
import { cellOf, eachForm, makeArray, makeObject } from './cell.js';
import { conditional, eachPresent } from './choice.js';
import { capturedKindOf } from './collections.js';
import type { Context } from './context.js';
import { evaluate, propertyName, referenceTo } from './expressions.js';
import { at, initialize, type Frame } from './frame.js';
import { iterationOf } from './iteration.js';
import { eachIndex, reaches } from './iterators.js';
import { atMost, buildArray, listedArray } from './local-arrays.js';
import { elementsOf, fixedLengthOf, getMember, spreadEntries } from './members.js';
import { requireOrdinaryIterator } from './ordinary.js';
import { multiplyAdd } from './places.js';
import { compare } from './scalars.js';
import { describeValue, formsOf, fromHost, isNullish, isUndefined, lengthOf, UNDEFINED } from './values.js';
import type { Definite, Iteration, Value } from './values.js';

type How = 'declare' | 'assign';

/** Destructures a value into new names, or into existing names and members. */
export function bind(frame: Frame, pattern: acorn.Pattern, value: Value, how: How): void {
  receiver(frame, pattern, how)(value);
}

/** Returns a function that assigns to a pattern. A target's parts, such as `i++` in `[xs[i++]] = ys`, run first. */
function receiver(frame: Frame, pattern: acorn.Pattern, how: How): (value: Value) => void {
  const { context } = frame;
  const receive = at(frame, pattern, (): ((value: Value) => void) => {
    switch (pattern.type) {
      case 'AssignmentPattern': {
        const inner = receiver(frame, pattern.left, how);
        return (value) =>
          inner(eachForm(context, value, (form) => (isUndefined(form) ? evaluate(frame, pattern.right) : form)));
      }
      case 'RestElement':
        return receiver(frame, pattern.argument, how);
      case 'ObjectPattern':
        return (value) => bindObject(frame, pattern, value, how);
      case 'ArrayPattern':
        return (value) => {
          // A pattern that takes no element needs an array all the same.
          if (!pattern.elements.some(Boolean)) eachPresent(context, value, (form) => iteratedLength(context, form));
          if (needsIteration(context, pattern, value))
            return bindIteration(frame, pattern.elements, how, iterationOf(context, value, 'This destructures'));
          bindList(frame, pattern.elements, how, {
            at: (index) => elementOrUndefined(frame, value, index),
            all: () => elementsOf(context, value),
          });
        };
      default:
        if (how === 'declare' && pattern.type === 'Identifier')
          return (value) => initialize(frame, pattern.name, value);
        return referenceTo(frame, pattern).write;
    }
  });
  return (value) => at(frame, pattern, () => receive(value));
}

/** Binds an array pattern or parameters. Each element is read after those before it are assigned, as in JavaScript. */
export function bindList(
  frame: Frame,
  patterns: readonly (acorn.Pattern | null)[],
  how: How,
  list: { at(index: number): Value; all(): readonly Value[] },
): void {
  patterns.forEach((pattern, index) => {
    if (!pattern) return;
    const receive = receiver(frame, pattern, how);
    if (pattern.type !== 'RestElement') return receive(list.at(index));
    receive((frame.inPrelude ? makeArray : listedArray)(frame.context, list.all().slice(index)));
  });
}

/** Whether a pattern has to step through a value, which is so unless each element that it takes has a known index. */
function needsIteration(context: Context, { elements }: acorn.ArrayPattern, value: Value): boolean {
  const takesUnknownRest = elements.at(-1)?.type === 'RestElement' && fixedLengthOf(value) === undefined;
  return formsOf(value).some((form) => {
    if (lengthOf(form)) return takesUnknownRest;
    return form.is === 'object' ? (form.iterator ?? form.collection) : capturedKindOf(context, form);
  });
}

/** Binds an array pattern to the values of an iteration. Once that has ended it gives no more, whatever is added. */
function bindIteration(frame: Frame, patterns: readonly (acorn.Pattern | null)[], how: How, values: Iteration): void {
  const { context } = frame;
  const isGoing = cellOf(context, constant(true));
  const ifGoing = (then: () => Value, otherwise: Value): Value =>
    conditional(context, isGoing.read() as Scalar, then, () => otherwise);

  function restFrom(first: Scalar): Value {
    const indexOf = (count: Scalar): Scalar => multiplyAdd(context, count, 1, first);
    const advance = (count: Scalar) =>
      ifGoing(() => reaches(context, values, indexOf(count)), constant(false)) as Scalar;
    return buildArray(context, undefined, atMost(values.capacity), (add) =>
      eachIndex(context, { ...values, advance, resizable: true }, (count) => {
        context.countStep();
        add(values.at(indexOf(count)));
      }),
    );
  }

  patterns.forEach((pattern, position) => {
    const [index, receive] = [constant(position), pattern && receiver(frame, pattern, how)];
    if (pattern?.type === 'RestElement') return receive!(restFrom(index));
    isGoing.write(ifGoing(() => reaches(context, values, index), constant(false)));
    receive?.(ifGoing(() => values.at(index), UNDEFINED));
  });
}

function iteratedLength(context: Context, array: Definite): Scalar {
  const length = lengthOf(array);
  if (!length) context.error(`This destructures ${describeValue(array)} as an array.`, 'Use { … } for fields.');
  requireOrdinaryIterator(context, array);
  return length;
}

function elementOrUndefined(frame: Frame, value: Value, index: number): Value {
  const { context } = frame;
  return eachPresent(context, value, (array) => {
    const length = iteratedLength(context, array);
    return conditional(
      context,
      compare(context, 'lt', constant(index), length),
      () => getMember(context, array, constant(index)),
      () => UNDEFINED,
    );
  });
}

function bindObject(frame: Frame, pattern: acorn.ObjectPattern, value: Value, how: How): void {
  const { context } = frame;
  const taken = new Set<string>();
  // A pattern that names no field needs a value all the same.
  if (pattern.properties[0]?.type !== 'Property') {
    eachPresent(context, value, (form) => {
      if (isNullish(form)) context.error(`This destructures ${describeValue(form)}.`, 'Give it an object.');
      return UNDEFINED;
    });
  }
  for (const property of pattern.properties) {
    if (property.type === 'RestElement') {
      const receive = receiver(frame, property, how);
      const rest = spreadEntries(context, value).filter(([name]) => !taken.has(name));
      receive(makeObject(context, rest));
    } else {
      const name = propertyName(frame, property);
      taken.add(name);
      const receive = receiver(frame, property.value, how);
      receive(at(frame, property, () => getMember(context, value, fromHost(name))));
    }
  }
}
