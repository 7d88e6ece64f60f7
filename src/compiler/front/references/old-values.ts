// In JavaScript, assigning an object to a field leaves the old object to whatever still refers to it. On the device the
// assignment overwrites it. So the old value is first saved in local memory, and those references are moved there. Few
// need that: a kernel is translated with none moved, and again only if `stale.ts` finds some that do.

import { layoutOf } from '../../../schema/layout.js';
import { typeName } from '../../../schema/shape.js';
import { constant, ZERO, type Scalar } from '../../ir/typed.js';
import { cellOf, eachForm } from '../cell.js';
import { LIMIT_BYTES, type Context } from '../context.js';
import { storeValue } from '../copy.js';
import { TRUSTED } from '../mode.js';
import { fixedLength, multiplyAdd, packedPlace } from '../places.js';
import { compare } from '../scalars.js';
import { isTarget, isUndefined, UNDEFINED } from '../values.js';
import type { Collection, Holder, Place, Position, Target, Value } from '../values.js';
import { currentPosition } from './holders.js';
import { leavesAt, partsOf, resembles, type Part } from './parts.js';

/**
 * Saves a struct or an array that is about to be assigned. All references into it move to one copy, so they still share
 * it. The oldest owns the copy's memory, since it lives the longest and can leave the target only once. For an element of
 * a list, `relocate` gives the new position of each other.
 */
export function keepOldValue(context: Context, target: Target, relocate?: (position: Scalar) => Scalar): void {
  const position = currentPosition(context);
  const moved = context.movable
    .filter((holder) => holder.position.outlives.has(position) && holder.createdAt > (context.phaseStart ?? Infinity))
    .sort((a, b) => a.createdAt - b.createdAt)
    .filter((holder) => copyMemoryOf(context, holder, position, target));
  context.note({ is: 'assign', target, position, at: context.ir.tick(), moved: new Set(moved) });
  if (moved.length === 0) return;

  const saved = cellOf(context, UNDEFINED);
  const parts = partsOf(target);
  const copyFor = (owner: Holder): Value =>
    eachForm(context, saved.read(), (earlier) => {
      if (!isUndefined(earlier)) return earlier;
      const memory = copyMemoryOf(context, owner, position, target)!;
      context.note({ is: 'save', target: memory, owner, at: context.ir.tick() });
      storeValue(context, memory, target, 'output');
      saved.write(memory);
      return memory;
    });
  context.within({ mode: TRUSTED }, () => {
    for (const holder of moved) {
      move(context, holder, parts, copyFor);
      if (relocate) follow(context, holder, (target as Place).within!.collection, relocate);
    }
  });
}

/** Keeps a reference on its element, if that is in a list whose elements move. */
function follow(context: Context, { cell }: Holder, list: Collection, relocate: (position: Scalar) => Scalar): void {
  eachForm(context, cell!.readTargets(), (current) => {
    if (current.is === 'place' && current.within?.collection === list)
      cell!.redirect({ ...current, within: { collection: list, position: relocate(current.within.position) } });
    return UNDEFINED;
  });
}

/** The memory in which a holder keeps an old value, or undefined if there is too little local memory. */
function copyMemoryOf(context: Context, holder: Holder, position: Position, { shape }: Target): Place | undefined {
  if (!holder.copies.has(position)) holder.copies.set(position, new Map());
  const [byType, type] = [holder.copies.get(position)!, typeName(shape)];
  const { bytes } = layoutOf(shape);
  if (!byType.has(type) && context.usedBytes.local - context.libraryBytes + bytes + 8 <= LIMIT_BYTES.local) {
    byType.set(type, {
      ...packedPlace(shape, 'local', context.reservePersistent(bytes)),
      createdAt: holder.createdAt,
      saved: true,
    });
  }
  return byType.get(type);
}

/** Points the reference at its part of the copy, if at run time it leads to one of the parts. */
function move(context: Context, holder: Holder, parts: readonly Part[], copyFor: (owner: Holder) => Value): void {
  const { ir } = context;
  eachForm(context, holder.cell!.readTargets(), (current) => {
    for (const part of isTarget(current) ? parts.filter((each) => resembles(each, current)) : []) {
      const { isInside, offset } = locate(context, part, current as Target);
      ir.branch(isInside, () => {
        const index = part.count === 1 ? ZERO.number : ir.op('assume', [offset, ZERO.number, constant(part.count - 1)]);
        eachForm(context, copyFor(holder), (form) => {
          const [copy, { shape }] = [form as Place, part.target];
          const leaves = leavesAt(copy.leaves, part.path);
          const inCopy = { ...copy, shape, leaves, index, length: fixedLength(shape) };
          holder.targets.push(inCopy);
          holder.cell!.redirect(inCopy);
          return UNDEFINED;
        });
      });
    }
    return UNDEFINED;
  });
}

/** Emits the run-time test of whether a target of the part's type lies inside the part, and its position if so. */
function locate(context: Context, { target, count }: Part, other: Target): { isInside: Scalar; offset: Scalar } {
  if (target.is === 'object' || other.is === 'object') return { isInside: constant(true), offset: ZERO.number };
  if (target.within?.collection !== other.within?.collection) return { isInside: constant(false), offset: ZERO.number };
  const startOf = ({ leaves, offset }: Place): Scalar =>
    'displacement' in leaves ? multiplyAdd(context, offset, 1, constant(leaves.displacement)) : ZERO.number;
  const offset = context.ir.op('sub', [other.index, multiplyAdd(context, target.index, count, ZERO.number)]);
  const isInside = context.ir.all(
    target.within ? compare(context, 'eq', target.within.position, other.within!.position) : constant(true),
    compare(context, 'eq', startOf(target), startOf(other)),
    compare(context, 'le', ZERO.number, offset),
    compare(context, 'lt', offset, constant(count)),
  );
  return { isInside, offset };
}
