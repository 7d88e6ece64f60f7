// The methods in which a list differs from a temporary array: it changes at either end in constant time, and its
// elements are places, which references have to follow.

import { missingElement } from '../../schema/problems.js';
import { isAtom, type ListShape } from '../../schema/shape.js';
import { constant, ZERO, type Scalar } from '../ir/typed.js';
import { makeArray } from './cell.js';
import { conditional } from './choice.js';
import { checkSize, partOfEntry, stepCounter } from './collection-values.js';
import type { Context } from './context.js';
import { atMost, buildArray, resizableMemory } from './local-arrays.js';
import { copyOf, multiplyAdd } from './places.js';
import { clampCount, clampIndex, indexFor } from './prelude/arrays.js';
import { compare, isWhole, toNumber } from './scalars.js';
import { repeat } from './unroll.js';
import { isUndefined, missing, UNDEFINED, type LocalObject, type Value } from './values.js';

type Method = (context: Context, list: LocalObject, args: Value[]) => Value;

const [ONE, NONE] = [constant(1), constant(-1)];

const sum = (context: Context, a: Scalar, b: Scalar): Scalar => multiplyAdd(context, a, 1, b);
const difference = (context: Context, a: Scalar, b: Scalar): Scalar => multiplyAdd(context, b, -1, a);

/** Compiles `list[index]`, which as in JavaScript is `undefined` past the end. */
export function elementOrUndefined(context: Context, { memory }: LocalObject, index: Scalar): Value {
  const { ir } = context;
  const length = memory!.length();
  const isInside = ir.all(
    isWhole(context, index),
    compare(context, 'le', ZERO.number, index),
    compare(context, 'lt', index, length),
  );
  const read = (): Value =>
    memory!.read(
      index.is === 'constant'
        ? constant(Number(index.value) >>> 0)
        : ir.op('assume', [index, ZERO.number, constant(memory!.capacity)]),
    );
  const miss = { region: ir.region, problemOf: missingElement, shown: [index, length] };
  return conditional(context, isInside, read, () => ({ ...missing('the list has no such element'), miss }));
}

const removing =
  (atFront: boolean): Method =>
  (context, list) => {
    const [memory, { call, edits }] = [resizableMemory(context, list), list.collection!];
    const length = memory.length();
    const remove = (): Value => {
      const index = atFront ? ZERO.number : sum(context, length, NONE);
      const element = memory.read(index);
      edits!.vacate(index, atFront ? (position) => sum(context, position, NONE) : undefined);
      call('drop', ONE, constant(atFront));
      return element;
    };
    return conditional(context, compare(context, 'lt', ZERO.number, length), remove, () =>
      missing('the list is empty'),
    );
  };

/** Puts the items in place of `count` elements. With `keepsOne`, that is 0 or 1, and references follow their elements. */
function replace(context: Context, list: LocalObject, start: Scalar, count: Scalar, items: Value[], keepsOne: boolean) {
  const { shape, call, edits } = list.collection!;
  const added = constant(items.length);
  const change = difference(context, added, count);
  if (items.length > 0) checkSize(context, shape, sum(context, list.memory!.length(), change));
  if (keepsOne) {
    const removed = conditional(
      context,
      compare(context, 'eq', count, ONE),
      () => start,
      () => NONE,
    ) as Scalar;
    const relocate = (position: Scalar): Value =>
      conditional(
        context,
        compare(context, 'lt', position, start),
        () => position,
        () => sum(context, position, change),
      );
    edits!.vacate(removed, relocate as (position: Scalar) => Scalar);
  } else {
    edits!.forgetReferences();
  }
  call('resizeRange', start, count, added, stepCounter(context));
  items.forEach((item, i) => edits!.write(sum(context, start, constant(i)), item));
}

const splice: Method = (context, list, args) => {
  const memory = resizableMemory(context, list);
  const [from = UNDEFINED, most = constant(args.length === 1 ? Infinity : 0), ...items] = args;
  const numberOf = (value: Value): Scalar => (isUndefined(value) ? ZERO.number : toNumber(context, value));
  const [first, wanted, length] = [numberOf(from), numberOf(most), memory.length()];
  const start = context.callPrelude(clampIndex, [first, length]) as Scalar;
  const count = context.callPrelude(clampCount, [wanted, difference(context, length, start)]) as Scalar;
  const bound = Math.min(
    memory.capacity,
    wanted.is === 'constant' ? clampCount(Number(wanted.value), Infinity) : Infinity,
  );
  const holdsAtoms = isAtom((list.collection!.shape as ListShape).of);
  const keepsOne = !holdsAtoms && bound <= 1;

  const removeOne = (): Value => makeArray(context, [memory.read(start)]);
  const removed = keepsOne
    ? conditional(context, compare(context, 'eq', count, ONE), removeOne, () => makeArray(context, []))
    : buildArray(context, undefined, atMost(bound), (add) =>
        repeat(context, count, (index) => {
          context.countStep();
          add(copyOf(context, partOfEntry(list.collection!, sum(context, start, index), 'value')));
        }),
      );
  replace(context, list, start, count, items, keepsOne);
  return removed;
};

export const LIST_METHODS: Record<string, Method> = {
  at: (context, list, [index = ZERO.number]) =>
    elementOrUndefined(context, list, context.callPrelude(indexFor, [index, list.memory!.length()]) as Scalar),
  pop: removing(false),
  shift: removing(true),
  unshift(context, list, items) {
    const [memory, { shape, call, edits }, added] = [
      resizableMemory(context, list),
      list.collection!,
      constant(items.length),
    ];
    checkSize(context, shape, sum(context, memory.length(), added));
    edits!.vacate(NONE, (position) => sum(context, position, added));
    call('grow', added, constant(true));
    items.forEach((item, i) => edits!.write(constant(i), item));
    return memory.length();
  },
  splice,
};
