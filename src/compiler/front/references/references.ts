// In JavaScript, assigning an object to a field leaves the old object to whatever still refers to it. On the device the
// assignment overwrites it. So first the old value is saved in local memory, and those references are moved there.
//
// Few references need that. A kernel is read with none moved, `stale.ts` finds those that are used after such an
// assignment, and only if there are any is the kernel read again.

import { layoutOf } from '../../../schema/layout.js';
import { typeName } from '../../../schema/shape.js';
import { constant, ZERO, type Scalar } from '../../ir/typed.js';
import { cellOf, type Cell } from '../cell.js';
import { eachForm } from '../choice.js';
import { LIMIT_BYTES, TRUSTED, type Context } from '../context.js';
import { storeValue } from '../copy.js';
import { compare } from '../operators.js';
import { fixedLength, multiplyAdd, packedPlace } from '../places.js';
import { formsOf, isUndefined, UNDEFINED, type Definite, type Place, type Value } from '../values.js';
import { newPosition, type Holder, type Position } from './notes.js';
import { isTarget, leavesAt, partsOf, resembles, type Part, type Target } from './parts.js';

export const holderOf = (value: Definite): Holder | undefined => ('holder' in value ? value.holder : undefined);

function currentPosition({ firstPosition, callers, site }: Context): Position {
  let position = firstPosition;
  for (const { node } of [...callers.slice(1).map((caller) => caller.site), site]) {
    if (!position.next.has(node)) position.next.set(node, newPosition());
    position = position.next.get(node)!;
  }
  return position;
}

/** `makeCell` is called only if an earlier reading has found that the reference may have to be moved. */
export function makeHolder(context: Context, born: number, makeCell: () => Cell): Holder {
  const position = currentPosition(context);
  const cell = position.outlives.size > 0 ? makeCell() : undefined;
  const holder = { born, position, targets: [], cell, copies: new Map(), writes: 0, usedUntil: -1 };
  if (cell) context.movable.push(holder);
  return holder;
}

/** Makes a reference of each struct or array that the value may be, unless it cannot be assigned. */
export function take(context: Context, value: Value): Value {
  const takeOne = (form: Definite): Definite => {
    if (!isTarget(form) || form.frozen || form.holder) return form;
    const holder = makeHolder(context, context.ir.tick(), () => cellOf(context, form));
    holder.targets.push(form);
    return { ...form, holder };
  };
  return value.is === 'choice' ? { ...value, options: value.options.map(takeOne) } : takeOne(value);
}

export function noteUse(context: Context, holder: Holder): void {
  holder.usedUntil = context.ir.loopBetween(holder.born) ? Infinity : Math.max(holder.usedUntil, context.ir.tick());
  context.note({ is: 'use', holder, complain: context.laterError() });
}

/** Where a reference leads now. Any other value comes back as it is. */
export function follow(context: Context, value: Definite): Value {
  const holder = holderOf(value);
  if (!holder) return value;
  noteUse(context, holder);
  return holder.cell?.readTargets() ?? holder.targets[0];
}

export const eachTarget = (context: Context, value: Definite, use: (target: Definite) => Value): Value =>
  eachForm(context, follow(context, value), use);

/** As `eachTarget`, for a use that writes the named field, or an element. */
export function eachWrittenTarget(
  context: Context,
  value: Definite,
  name: string | undefined,
  use: (target: Definite) => Value,
): Value {
  const targets = follow(context, value);
  for (const target of holderOf(value) ? formsOf(targets).filter(isTarget) : []) {
    context.note({ is: 'write', target, name, complain: context.laterError() });
  }
  return eachForm(context, targets, use);
}

/**
 * Comes before a whole struct or array is assigned. All references into it move to one copy, so they still share it.
 * The oldest provides the room, since it lasts the longest and can leave the target only once.
 */
export function keepOldValue(context: Context, target: Target): void {
  const position = currentPosition(context);
  const moved = context.movable
    .filter((holder) => holder.position.outlives.has(position) && holder.born > (context.phaseBorn ?? Infinity))
    .sort((a, b) => a.born - b.born)
    .filter((holder) => roomOf(context, holder, position, target));
  context.note({ is: 'assign', target, position, at: context.ir.tick(), moved: new Set(moved) });
  if (moved.length === 0) return;

  const saved = cellOf(context, UNDEFINED);
  const parts = partsOf(target);
  const copyFor = (owner: Holder): Value =>
    eachForm(context, saved.read(), (earlier) => {
      if (!isUndefined(earlier)) return earlier;
      const room = roomOf(context, owner, position, target)!;
      context.note({ is: 'save', target: room, owner, at: context.ir.tick() });
      storeValue(context, room, target, 'output');
      saved.write(room);
      return room;
    });
  context.within({ mode: TRUSTED }, () => moved.forEach((holder) => move(context, holder, parts, copyFor)));
}

/** Gives nothing if there is too little local memory. */
function roomOf(context: Context, holder: Holder, position: Position, { shape }: Target): Place | undefined {
  if (!holder.copies.has(position)) holder.copies.set(position, new Map());
  const [rooms, type] = [holder.copies.get(position)!, typeName(shape)];
  const { bytes } = layoutOf(shape);
  if (!rooms.has(type) && context.usedBytes.local + bytes + 8 <= LIMIT_BYTES.local) {
    rooms.set(type, { ...packedPlace(shape, 'local', context.reserveLasting(bytes)), born: holder.born, saved: true });
  }
  return rooms.get(type);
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
          const inCopy = {
            ...copy,
            shape,
            leaves: leavesAt(copy.leaves, part.path),
            index,
            length: fixedLength(shape),
          };
          holder.targets.push(inCopy);
          holder.cell!.redirect(inCopy);
          return UNDEFINED;
        });
      });
    }
    return UNDEFINED;
  });
}

/** Whether a target that resembles the part is one of its own, and if so which. */
function locate(context: Context, { target, count }: Part, other: Target): { isInside: Scalar; offset: Scalar } {
  if (target.is === 'object' || other.is === 'object') return { isInside: constant(true), offset: ZERO.number };
  const startOf = ({ leaves, offset }: Place): Scalar =>
    'displacement' in leaves ? multiplyAdd(context, offset, 1, constant(leaves.displacement)) : ZERO.number;
  const offset = context.ir.op('sub', [other.index, multiplyAdd(context, target.index, count, ZERO.number)]);
  const isInside = context.ir.all(
    compare(context, 'eq', startOf(target), startOf(other)),
    compare(context, 'le', ZERO.number, offset),
    compare(context, 'lt', offset, constant(count)),
  );
  return { isInside, offset };
}
