// Tracks the references that users' code takes to structs and arrays. `old-values.ts` says why.

import { getOrAdd } from '../../maps.js';
import type { Context } from '../context.js';
import { holderOf, type Cell, type Definite, type Holder, type Position, type Value } from '../values.js';

export function currentPosition({ firstPosition, callers, site }: Context): Position {
  const sites = [...callers.slice(1).map((caller) => caller.site), site];
  return sites.reduce((position, { node }) => getOrAdd(position.next, node, newPosition), firstPosition);
}

/** Creates the owner of a reference. It gets a cell only if an earlier pass found that it may have to move. */
export function makeHolder(context: Context, createdAt: number, makeCell: () => Cell | undefined): Holder {
  const position = currentPosition(context);
  const cell = position.outlives.size > 0 ? makeCell() : undefined;
  const holder = { createdAt, position, targets: [], cell, copies: new Map(), writes: 0, usedUntil: -1 };
  if (cell) context.movable.push(holder);
  return holder;
}

export function noteUse(context: Context, holder: Holder): void {
  holder.usedUntil = context.ir.loopBetween(holder.createdAt)
    ? Infinity
    : Math.max(holder.usedUntil, context.ir.tick());
  context.note({ is: 'use', holder, reportError: context.deferredError() });
}

/** The current target of a reference. Any other value is returned as it is. */
export function follow(context: Context, value: Definite): Value {
  const holder = holderOf(value);
  if (!holder) return value;
  noteUse(context, holder);
  return holder.cell?.readTargets() ?? holder.targets[0];
}

export const newPosition = (): Position => ({ next: new Map(), outlives: new Set() });
