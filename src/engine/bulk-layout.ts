import type { Routine } from '../device/routine.js';
import { rowBytesOf } from '../schema/columns.js';
import type { GpuActorsError } from '../schema/errors.js';
import { layoutOf } from '../schema/layout.js';
import type { Shape } from '../schema/shape.js';
import { bytesOf, type TypedArray } from '../schema/storage.js';
import type { BulkCall, ColumnPart, RowFailure } from './engine.js';

/** One leaf of one of a bulk call's columns. */
export interface Strand {
  readonly part: ColumnPart;
  readonly rowBytes: number;
  /** Otherwise it has one row, which serves for all. */
  readonly perRow: boolean;
}

export interface Strands<S> {
  readonly keys: S;
  readonly args: readonly (readonly S[])[];
  readonly replies: readonly S[];
}

export function mapStrands<S>({ method, keys, args, replies }: BulkCall, make: (strand: Strand) => S): Strands<S> {
  const strands = (shape: Shape, parts: readonly ColumnPart[], perRow = true): S[] =>
    layoutOf(shape).leaves.map((leaf, i) => make({ part: parts[i], rowBytes: rowBytesOf(leaf), perRow }));
  const { type, message } = method;
  return {
    keys: strands(type.actor.key, [keys])[0],
    args: Object.values(message.args.fields).map((shape, i) => strands(shape, args[i].parts, args[i].perRow)),
    replies: message.returns ? strands(message.returns, replies) : [],
  };
}

/** The columns of `BulkRows`, as a kernel's arguments. */
export function columnArguments<S>(call: BulkCall, strands: Strands<S>, addressOf: (strand: S) => number): object {
  const args = call.method.argNames.map((name, i) => [
    name,
    { column: strands.args[i].map(addressOf), step: Number(call.args[i].perRow) },
  ]);
  return {
    keys: addressOf(strands.keys),
    args: Object.fromEntries(args),
    replies: strands.replies.map(addressOf),
    now: call.now,
  };
}

/** A stretch of a call's rows. */
export interface Chunk {
  readonly first: number;
  readonly rows: number;
}

export function chunksOf(rows: number, chunkRows: number): Chunk[] {
  return Array.from({ length: Math.ceil(rows / chunkRows) }, (_, i) => ({
    first: i * chunkRows,
    rows: Math.min(chunkRows, rows - i * chunkRows),
  }));
}

/** The bytes that a chunk has in a strand on the host. */
export function hostBytes({ part, rowBytes, perRow }: Strand, { first, rows }: Chunk): Uint8Array {
  const bytes = bytesOf(part as TypedArray);
  return perRow ? bytes.subarray(first * rowBytes, (first + rows) * rowBytes) : bytes;
}

/** Collects failed rows. Rows that fail in the same way share one error, since a million of them may. */
export class FailureList {
  readonly rows: RowFailure[] = [];
  readonly #routine: Routine;
  readonly #errors = new Map<number, GpuActorsError>();

  constructor(routine: Routine) {
    this.#routine = routine;
  }

  /** Takes pairs of a row and its failure. */
  add(entries: Uint32Array, firstRow: number): void {
    for (let i = 0; i < entries.length; i += 2) {
      const failure = entries[i + 1];
      if (!this.#errors.has(failure)) this.#errors.set(failure, this.#routine.error(failure));
      this.rows.push({ index: firstRow + entries[i], error: this.#errors.get(failure)! });
    }
  }
}
