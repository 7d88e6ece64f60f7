import type * as acorn from 'acorn';
import { constant, type Scalar } from '../ir/typed.js';
import { makeArray, makeObject } from './cell.js';
import { conditional, eachForm, eachPresent } from './choice.js';
import { evaluate, propertyName, referenceTo, spreadEntries } from './expressions.js';
import { at, initialize, type Frame } from './frame.js';
import { elementsOf, getMember, lengthOf } from './members.js';
import { compare } from './operators.js';
import { describeValue, fromHost, isUndefined, UNDEFINED, type Value } from './values.js';

/** Destructures a value into new names, or into existing names and members. */
export function bind(frame: Frame, pattern: acorn.Pattern, value: Value, how: 'declare' | 'assign'): void {
  const { context } = frame;
  at(frame, pattern, () => {
    switch (pattern.type) {
      case 'AssignmentPattern': {
        const given = eachForm(context, value, (form) => (isUndefined(form) ? evaluate(frame, pattern.right) : form));
        return bind(frame, pattern.left, given, how);
      }
      case 'ObjectPattern':
        return bindObject(frame, pattern, value, how);
      case 'ArrayPattern':
        return bindList(frame, pattern.elements, how, {
          // All are read before any is assigned, which a swap of an array's own elements would otherwise see.
          elements: pattern.elements.map((_, index) => elementOrUndefined(frame, value, index)),
          all: () => elementsOf(context, value),
        });
      default:
        if (how === 'declare' && pattern.type === 'Identifier') return initialize(frame, pattern.name, value);
        return referenceTo(frame, pattern).write(value);
    }
  });
}

export function bindList(
  frame: Frame,
  patterns: readonly (acorn.Pattern | null)[],
  how: 'declare' | 'assign',
  { elements, all }: { elements: readonly Value[]; all: () => readonly Value[] },
): void {
  patterns.forEach((pattern, index) => {
    if (pattern?.type === 'RestElement')
      bind(frame, pattern.argument, makeArray(frame.context, all().slice(index)), how);
    else if (pattern) bind(frame, pattern, elements[index] ?? UNDEFINED, how);
  });
}

function elementOrUndefined(frame: Frame, value: Value, index: number): Value {
  const { context } = frame;
  return eachPresent(context, value, (array) => {
    const length: Scalar =
      lengthOf(array) ??
      context.error(`This destructures ${describeValue(array)} as an array.`, 'Use { … } for fields.');
    return conditional(
      context,
      compare(context, 'lt', constant(index), length),
      () => getMember(context, array, constant(index)),
      () => UNDEFINED,
    );
  });
}

function bindObject(frame: Frame, pattern: acorn.ObjectPattern, value: Value, how: 'declare' | 'assign'): void {
  const { context } = frame;
  const taken = new Set<string>();
  for (const property of pattern.properties) {
    if (property.type === 'RestElement') {
      const rest = spreadEntries(context, value).filter(([name]) => !taken.has(name));
      bind(frame, property.argument, makeObject(context, rest), how);
    } else {
      const name = propertyName(frame, property);
      taken.add(name);
      const field = at(frame, property, () => getMember(context, value, fromHost(name)));
      bind(frame, property.value, field, how);
    }
  }
}
