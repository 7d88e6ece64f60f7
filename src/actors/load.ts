// Checks the arguments of `load()`, and makes a bulk call of them.

import { describe } from '../base/describe.js';
import { invalidArgument } from '../base/errors.js';
import { loadMethodOf } from '../engine/load.js';
import { MAX_MESSAGE_FIELDS, type TypePlan } from '../engine/plan.js';
import { collectionsIn, fieldOf, isArrow } from '../schema/arrow-column.js';
import { decoderOf } from '../schema/codec.js';
import { isCollectionColumn, packCollections, repeatRow } from '../schema/collection-column.js';
import type { CollectionColumn } from '../schema/collection-column.js';
import { splitState } from '../schema/collections.js';
import { layoutOf } from '../schema/layout.js';
import { limitExceeded, type CollectionShape, type Shape } from '../schema/shape.js';
import type { BorrowedColumns } from './borrowed-columns.js';
import { checkMany, type ManyCall } from './bulk-call.js';
import { onHost } from './host-column.js';
import { requireRowForEachKey } from './plain-columns.js';

export function checkLoad(
  columns: BorrowedColumns,
  type: TypePlan,
  actors: unknown,
  idempotencyKey: string | undefined,
): ManyCall {
  const method = loadMethodOf(type);
  const [{ label }, { fields }] = [method, type.actor.state];
  if (typeof actors !== 'object' || actors === null || Array.isArray(actors))
    throw invalidArgument(
      `${label} got ${describe(actors)}. Pass { keys, state }, with a column of keys and one for each field, as scan() gives them.`,
    );
  const { keys, state } = actors as { keys: unknown; state: unknown };
  if (
    typeof state !== 'object' ||
    state === null ||
    (Symbol.iterator in state && !isArrow(state)) ||
    columns.arrays.isArray(state)
  )
    throw invalidArgument(
      `${label}: state is ${describe(state)}. Pass an object with a column for each field, as in { n: rows.map((row) => row.n) }.`,
    );
  // A misspelt field would otherwise be loaded as zeros.
  const unknown = isArrow(state) ? undefined : Object.keys(state).find((name) => !Object.hasOwn(fields, name));
  if (unknown !== undefined)
    throw invalidArgument(
      `${label}: the state has no field ${describe(unknown)}. Pass columns from: ${Object.keys(fields).join(', ')}.`,
    );
  const givenAs = (name: string): unknown =>
    isArrow(state) || Object.hasOwn(state, name) ? fieldOf(state, name) : undefined;
  // `apart` has what was given for the fields that are left out, and for the collections.
  const [args, apart]: Record<string, unknown>[] = [{}, {}];
  for (const [name, shape] of Object.entries(method.message.args.fields)) {
    if (layoutOf(shape).leaves.length > MAX_MESSAGE_FIELDS)
      throw limitExceeded(`${label}: state.${name} has over ${MAX_MESSAGE_FIELDS} fields. Split it into several.`);
    args[name] = givenAs(name);
    if (args[name] === undefined) [args[name], apart[name]] = [zeroOf(shape), undefined];
  }
  const call = checkMany(columns, method, { keys, args }, idempotencyKey, 'state');
  const collections = splitState(type.actor.state).collections.map(([name, shape]) => [
    name,
    checkCollections(shape, (apart[name] = givenAs(name)), call.rows, `${label}: state.${name}`),
  ]);
  return {
    ...call,
    collections: collections.length > 0 ? Object.fromEntries(collections) : undefined,
    given: { ...call.given, args: { ...(call.given.args as object), ...apart } },
  };
}

/** Packs a collection for each row, or one for all. Those of a field that is left out are empty. */
function checkCollections(shape: CollectionShape, given: unknown, rows: number, what: string): CollectionColumn {
  if (!isArrow(given) && !isCollectionColumn(shape, given)) {
    const one = packCollections(shape, [given === undefined ? [] : given], what, () => what);
    return onHost(what, () => repeatRow(one, rows));
  }
  const values = isArrow(given) ? collectionsIn(given, shape, what) : (given as unknown[]);
  requireRowForEachKey(values.length, rows, what);
  return packCollections(shape, values, what);
}

const zeroOf = (shape: Shape): unknown => decoderOf(shape)(new DataView(new ArrayBuffer(layoutOf(shape).bytes)), 0);
