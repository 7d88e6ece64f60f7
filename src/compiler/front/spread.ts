// The elements of an array literal and the arguments of a call, which a spread can make too many to list when compiling.

import type * as acorn from 'acorn';
import { tooManyArguments } from '../../schema/problems.js';
import { constant } from '../ir/typed.js';
import { builtinFor } from './builtins/index.js';
import { cellOf, makeArray } from './cell.js';
import { eachPresent } from './choice.js';
import type { Context } from './context.js';
import { MAX_LISTED_ELEMENTS } from './elements.js';
import { at, type Frame } from './frame.js';
import { iterationOf } from './iteration.js';
import { eachIndex } from './iterators.js';
import { atMost, buildArray, CAPACITY, listedArray, sizeFor } from './local-arrays.js';
import { elementsOf, fixedLengthOf } from './members.js';
import { compare } from './scalars.js';
import { refuse } from './unsupported.js';
import { formsOf, isNullish, lengthOf, UNDEFINED, type Iteration, type Value } from './values.js';

type Item = acorn.Expression | acorn.SpreadElement | null;
type Evaluate = (node: acorn.Expression) => Value;

/** Node's stack has room for about twice as many arguments. */
const MAX_ARGUMENTS = 65_536;

/** Some values, and then perhaps those of a spread that has to be looped over. */
interface Items {
  readonly listed: Value[];
  readonly rest?: Iteration;
  /** The items after that spread, which have not been evaluated. */
  readonly later: readonly Item[];
}

function spread(context: Context, value: Value): Value[] | Iteration {
  const areArrays = formsOf(value).every((form) => lengthOf(form) ?? isNullish(form));
  if (areArrays && (fixedLengthOf(value) ?? Infinity) <= MAX_LISTED_ELEMENTS) return elementsOf(context, value);
  const iteration = iterationOf(context, value, value.is === 'choice' ? 'This may spread' : 'This spread gets');
  const length = iteration.length();
  if (iteration.advance || length.is === 'temp' || Number(length.value) > MAX_LISTED_ELEMENTS) return iteration;
  return Array.from({ length: Number(length.value) }, (_, index) => iteration.at(constant(index)));
}

function evaluateItems(frame: Frame, items: readonly Item[], evaluate: Evaluate): Items {
  const listed: Value[] = [];
  for (const [i, item] of items.entries()) {
    if (item?.type !== 'SpreadElement') {
      listed.push(item ? evaluate(item) : refuse(frame.context, 'hole'));
      continue;
    }
    const values = at(frame, item, () => spread(frame.context, evaluate(item.argument)));
    if (!Array.isArray(values)) return { listed, rest: values, later: items.slice(i + 1) };
    listed.push(...values);
  }
  return { listed, later: [] };
}

function arrayOfItems(frame: Frame, first: Items, evaluate: Evaluate): Value {
  const { context } = frame;
  const { listed, rest, later } = first;
  if (!rest) return frame.inPrelude ? makeArray(context, listed) : listedArray(context, listed);
  const spreadSize = rest.advance ? atMost(rest.capacity) : sizeFor(rest.length(), rest.capacity);
  const capacity = listed.length + spreadSize.capacity + later.length;
  const size = later.some((item) => item?.type === 'SpreadElement')
    ? { capacity: Math.max(capacity, CAPACITY + Number(Boolean(context.heap))), isExact: false }
    : { ...spreadSize, capacity };
  return buildArray(context, undefined, size, (add) => {
    for (let items = first; ; items = evaluateItems(frame, items.later, evaluate)) {
      const { rest } = items;
      items.listed.forEach(add);
      if (!rest) return;
      eachIndex(context, rest, (index) => (context.countStep(), add(rest.at(index))));
    }
  });
}

export const arrayLiteral = (frame: Frame, items: readonly Item[], evaluate: Evaluate): Value =>
  arrayOfItems(frame, evaluateItems(frame, items, evaluate), evaluate);

function refuseSpread(context: Context): never {
  context.error(
    'This spread needs an array of fixed length. Only Math.max, Math.min and push take any other.',
    'Pass the array itself.',
  );
}

/** The arguments of `new`. */
export function listedArguments(frame: Frame, items: readonly Item[], evaluate: Evaluate): Value[] {
  const { listed, rest } = evaluateItems(frame, items, evaluate);
  return rest ? refuseSpread(frame.context) : listed;
}

/** Evaluates the arguments of a call, and compiles the call. */
export function callWith(
  frame: Frame,
  callee: Value,
  self: Value | undefined,
  items: readonly Item[],
  evaluate: Evaluate,
): Value {
  const { context } = frame;
  const evaluated = evaluateItems(frame, items, evaluate);
  const { listed, later } = evaluated;
  if (!evaluated.rest) return context.call(callee, listed, self);
  // Later arguments could change what was spread, so it is copied first.
  const copy = later.length > 0 && arrayOfItems(frame, { ...evaluated, listed: [] }, evaluate);
  const rest = copy ? iterationOf(context, copy) : evaluated.rest;
  const [count, most] = [rest.length(), constant(MAX_ARGUMENTS)];
  context.checkValues(compare(context, 'le', count, most), tooManyArguments, count, most);

  return eachPresent(context, callee, (target) => {
    if (target.is === 'native' && target.callSpreading) return target.callSpreading(listed, rest, self ?? UNDEFINED);
    const builtin = target.is === 'host' ? builtinFor(target.value) : undefined;
    if (!builtin || ![builtinFor(Math.max), builtinFor(Math.min)].includes(builtin)) return refuseSpread(context);
    const best = cellOf(context, builtin(context, listed));
    eachIndex(context, rest, (index) => {
      context.countStep();
      best.write(builtin(context, [best.read(), rest.at(index)]));
    });
    return best.read();
  });
}
