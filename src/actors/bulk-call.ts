// Checks the columns of `many()` and the arguments of `all()`.

import { describe } from '../base/describe.js';
import { GpuActorsError, invalidArgument } from '../base/errors.js';
import type { BulkCall, BulkRows, ColumnPart } from '../engine/engine.js';
import type { Method } from '../engine/plan.js';
import { isArrow } from '../schema/arrow-column.js';
import { encode, mismatch } from '../schema/codec.js';
import { isCollectionColumn } from '../schema/collection-column.js';
import { assembleColumn, copyTextBack, newArrays, overlap, partAt } from '../schema/columns.js';
import { layoutOf } from '../schema/layout.js';
import { isAtom, isCollection, isEncoded, isString, type Shape } from '../schema/shape.js';
import { columnClass, storageOf, type TypedArray } from '../schema/storage.js';
import type { BorrowedColumns, CheckedColumn, DeviceArrays } from './borrowed-columns.js';
import { isLive, onHost } from './host-column.js';
import { keyColumnOf, requireRowForEachKey, withColumns } from './plain-columns.js';

const MAX_ROWS = 2 ** 30;

/** One message for each row of `keys`. */
export interface ManyCall extends BulkRows, Pick<BulkCall, 'collections'> {
  readonly op: 'many';
  /** Where the caller wants the replies. It overlaps no input. */
  readonly into: readonly ColumnPart[] | undefined;
  /** The same columns as the caller passed them, but for plain arrays, which have been made into columns. */
  readonly given: { readonly keys: unknown; readonly args: unknown; readonly into: unknown };
  readonly idempotencyKey: string | undefined;
  /** What a shortcut has run of it. */
  done?: BulkCall['done'] & Pick<BulkCall, 'replies'>;
}

/** One message for each actor that exists when the call's turn comes. */
export interface AllCall extends Pick<BulkCall, 'method' | 'args'> {
  readonly op: 'all';
  readonly given: { readonly args: unknown };
  readonly idempotencyKey: string | undefined;
  /** How many actors it reached. A port sets it if reading the result's keys would copy them. */
  rows?: number;
}

/** Checks a call to one message, and throws if a column is wrong. */
export type ManyChecker = (
  columns: BorrowedColumns,
  keys: unknown,
  args: unknown,
  output: unknown,
  idempotencyKey: string | undefined,
) => ManyCall;

/** The class of a scalar's column, unless its values need a check of their own. */
const plainClassOf = (shape: Shape): unknown =>
  shape.kind === 'scalar' && shape.count === undefined && columnClass(shape.storage);

const isPlain = (given: unknown, Class: unknown): given is TypedArray =>
  ArrayBuffer.isView(given) && given.constructor === Class && isLive(given as TypedArray);

/** Most calls have a typed array or an array of strings for each column, and no `into`. Those are seen to be right in a few steps. */
export function manyCheckerOf(method: Method): ManyChecker {
  const { argNames, type, message, label } = method;
  const Keys = type.actor.key.kind === 'scalar' && columnClass(type.actor.key.storage);
  const shapes = argNames.map((name) => message.args.fields[name]);
  const [classes, areStrings] = [shapes.map(plainClassOf), shapes.map(isString)];
  const strings = shapes.flatMap((shape, i) =>
    isString(shape) ? { i, shape, what: `${label}: args.${argNames[i]}` } : [],
  );
  return (columns, keys, args, output, idempotencyKey) => {
    const inputs: { parts: ColumnPart[]; perRow: boolean }[] = [];
    if (output === undefined && isPlain(keys, Keys) && keys.length <= MAX_ROWS) {
      const rows = keys.length;
      for (let i = 0; i < argNames.length; i++) {
        const column = (args as Record<string, TypedArray> | undefined)?.[argNames[i]];
        if (!(areStrings[i] ? Array.isArray(column) : isPlain(column, classes[i])) || column!.length !== rows) break;
        inputs.push({ parts: [column!], perRow: true });
      }
      const given = { keys, args, into: undefined };
      if (inputs.length === argNames.length) {
        for (const { i, shape, what } of strings)
          inputs[i].parts[0] = columns.pack({ shape, values: inputs[i].parts[0] as never, what });
        return { op: 'many', method, rows, keys, args: inputs, into: undefined, given, idempotencyKey };
      }
    }
    return checkMany(columns, method, { keys, args, output }, idempotencyKey);
  };
}

export function checkMany(
  columns: BorrowedColumns,
  method: Method,
  passed: { keys: unknown; args: unknown; output?: unknown },
  idempotencyKey: string | undefined,
  argsName = 'args',
): ManyCall {
  const { label, message } = method;
  const [{ output }, argsLabel] = [passed, `${label}: ${argsName}`];
  const keys = keyColumnOf(method.type.actor.key, passed.keys, `${label}: keys`);
  const { parts, rows } = columns.borrow(method.type.actor.key, keys, `${label}: keys`);
  if (rows > MAX_ROWS)
    throw new GpuActorsError('LIMIT_EXCEEDED', `${label} has ${rows} rows, and a call may have ${MAX_ROWS}. Split it.`);
  if (method.argNames.length > 0 && (typeof passed.args !== 'object' || passed.args === null))
    throw mismatch(message.args, argsLabel, passed.args);
  const args = withColumns(columns.arrays, message.args, passed.args, rows, argsLabel);

  const inputs = Object.entries(message.args.fields).map(([name, shape]) => {
    const [given, what] = [partAt(args, [name]), `${argsLabel}.${name}`];
    if (!isColumn(columns.arrays, shape, given)) return oneForAll(shape, given, what);
    const column = requireRows(columns.borrow(shape, given, what), rows, what);
    columns.requireInRange(shape, column, what);
    return { parts: column.parts, perRow: true };
  });
  const given = { keys, args, into: output === undefined ? undefined : requireInto(method, output) };
  const into = given.into === undefined ? undefined : checkInto(columns, method, given.into, rows);
  const apart = (part: ColumnPart): ColumnPart => (into ? apartFrom(into, part, label) : part);
  return {
    op: 'many',
    method,
    rows,
    keys: apart(parts[0]),
    args: inputs.map(({ parts, perRow }) => ({ parts: parts.map(apart), perRow })),
    into,
    given,
    idempotencyKey,
  };
}

export function checkAll(method: Method, given: unknown, idempotencyKey: string | undefined): AllCall {
  const { message, label } = method;
  encode(message.args, given, `${label}: args`);
  const args = Object.entries(message.args.fields).map(([name, shape]) =>
    oneForAll(shape, partAt(given, [name]), name),
  );
  return { op: 'all', method, args, given: { args: given }, idempotencyKey };
}

/** Below this, an allocation fails only if the process is about to. */
const FEW_ROWS = 1 << 16;

export function newReplies({ label, message: { returns } }: Method, rows: number): TypedArray[] {
  if (returns?.kind === 'scalar' && rows < FEW_ROWS) return [new (columnClass(returns.storage))(rows)];
  return returns ? onHost(label, () => newArrays(returns, rows)) : [];
}

/** The replies as the caller gets them, once `replies`, which is `into` or else new, has been filled in. */
export function valuesOf({ method, into, given }: ManyCall, replies: readonly ColumnPart[]): unknown {
  const { returns } = method.message;
  if (!into)
    return returns?.kind === 'scalar' ? replies[0] : returns && assembleColumn(returns, replies as TypedArray[]);
  if (typeof into[0] !== 'number') copyTextBack(returns!, into as TypedArray[], given.into);
  return given.into;
}

function requireRows(column: CheckedColumn, rows: number, what: string): CheckedColumn {
  if (column.parts.length > 0) requireRowForEachKey(column.rows, rows, what);
  return column;
}

function requireInto({ label, message }: Method, output: unknown): unknown {
  const into = partAt(output, ['into']);
  if (into === undefined)
    throw invalidArgument(`${label}: the output is ${describe(output)}. Pass { into: column }, or nothing.`);
  if (!message.returns) throw invalidArgument(`${label} has no reply to put into a column. Leave \`into\` out.`);
  return into;
}

function checkInto(columns: BorrowedColumns, { label, message }: Method, into: unknown, rows: number) {
  const { parts } = requireRows(columns.borrow(message.returns!, into, `${label}: into`, true), rows, `${label}: into`);
  if (parts.some((part, i) => parts.slice(0, i).some((other) => shareMemory(part, other))))
    throw invalidArgument(`${label}: two fields of \`into\` share memory. Give each a column of its own.`);
  return parts;
}

/** Replies are written while other rows are still being read, so an input that they would overwrite is copied. */
function apartFrom(replies: readonly ColumnPart[], part: ColumnPart, label: string): ColumnPart {
  if (!replies.some((reply) => shareMemory(reply, part))) return part;
  if (typeof part !== 'number') return onHost(label, () => part.slice());
  throw invalidArgument(`${label}: \`into\` is a device array that is also an input. Use another for the replies.`);
}

/** An argument that every row gets. */
function oneForAll(shape: Shape, value: unknown, what: string): BulkCall['args'][number] {
  const { buffer } = encode(shape, value, what);
  const parts = layoutOf(shape).leaves.map(
    ({ scalar, offset, count }) => new (columnClass(scalar.storage))(buffer, offset, count),
  );
  return { parts, perRow: false };
}

const shareMemory = (a: ColumnPart, b: ColumnPart): boolean =>
  typeof a === 'number' || typeof b === 'number' ? a === b : overlap(a, b);

const innermostOf = (shape: Shape): Shape => (shape.kind === 'array' ? innermostOf(shape.of) : shape);

/** Tells a column from one value for every row. An array's own value may look like a column, and then has its length. */
function isColumn(arrays: DeviceArrays, shape: Shape, given: unknown): boolean {
  if (arrays.isArray(given) || isArrow(given)) return true;
  if (isCollection(shape)) return isCollectionColumn(shape, given);
  if (isAtom(shape)) return ArrayBuffer.isView(given) || Array.isArray(given);
  if (shape.kind === 'struct')
    return Object.entries(shape.fields).some(([name, field]) => isColumn(arrays, field, partAt(given, [name])));
  if (Array.isArray(given) && isEncoded(innermostOf(shape)))
    return isEncoded(shape.of)
      ? given.length !== shape.length
      : !Array.isArray(given[0]) && !ArrayBuffer.isView(given[0]);
  if (!storageOf(given))
    return typeof given === 'object' && given !== null && !('length' in given && typeof given.length === 'number');
  return shape.of.kind !== 'scalar' || shape.of.storage === 'bool' || (given as TypedArray).length !== shape.length;
}
