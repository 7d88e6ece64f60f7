import { draftOf, objectOf, relaxed } from '../../compiler/intrinsics.js';
import { pointerTo } from '../../device/routine.js';
import { structShape, type Shape } from '../../schema/shape.js';
import { f64, u32, u8 } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import type { Method } from '../plan.js';
import { ARGUMENTS, type activate } from './activation.js';
import { STORE, type Key, type Store } from './key-table.js';

/** What every engine's bulk kernel takes. */
export interface BulkRows {
  store: Store;
  keys: View<Key>;
  /** `step` is 1 for a column, and 0 for one value that every row gets. */
  args: Record<string, { column: View<{ value: unknown }>; step: number }>;
  replies?: View<unknown>;
  /** A count, a spare word, and then a row and its failure for each row that failed. */
  failures: View<number>;
  undo: View<number>;
  now: number;
}

export const FAILURES_HEADER_WORDS = 2;

export function bulkParameters({ type, message }: Method): object {
  const argument = (value: Shape): Shape =>
    structShape({ column: pointerTo(structShape({ value }, 'column')), step: u32 }, 'argument');
  const args = Object.entries(message.args.fields).map(([name, shape]) => [name, argument(shape)]);
  return {
    store: STORE,
    keys: pointerTo(type.actor.key),
    args: structShape(Object.fromEntries(args), 'args'),
    ...(message.returns && { replies: pointerTo(message.returns) }),
    failures: pointerTo(u32),
    undo: pointerTo(u8),
    now: f64,
  };
}

/** Runs one row's turn. Gives the work that it took: one for the turn, and one for each iteration of its loops. */
export function runRow(
  method: Method,
  { args, replies, failures }: BulkRows,
  actor: ReturnType<typeof activate>,
  row: number,
): number {
  const values = objectOf(
    method.argNames,
    (name) => draftOf(args[name].column[Math.imul(row, args[name].step)], ARGUMENTS).value,
  );
  const { failure, steps } = actor.turn(values, replies, row);
  if (failure !== 0) {
    const entry = FAILURES_HEADER_WORDS + 2 * relaxed.add(failures, 0, 1);
    failures[entry] = row;
    failures[entry + 1] = failure;
  }
  return 1 + steps;
}
