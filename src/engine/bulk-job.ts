import type { GpuActorsError } from '../base/errors.js';
import { requireBelowCount, rowBytesOf } from '../schema/columns.js';
import { layoutOf } from '../schema/layout.js';
import type { ScalarShape, Shape } from '../schema/shape.js';
import type { Analysis } from './analysis.js';
import { bulkSource, type RowSource } from './code/row-source.js';
import type { BulkCall, BulkRows, ColumnPart, RowFailure } from './engine.js';
import type { EngineDevice } from './engine-device.js';
import type { Method } from './plan.js';
import { reused } from './reuse.js';
import { hostBytes, type Chunk, type ColumnLeaf, type RowJob } from './row-job.js';
import { storedKeys } from './store/stored-keys.js';

const leavesOf = (shape: Shape, parts: readonly ColumnPart[], perRow = true): ColumnLeaf[] =>
  layoutOf(shape).leaves.map((leaf, i) => ({ part: parts[i], rowBytes: rowBytesOf(leaf), perRow }));

/** `method` may be from before a replacement, so only its id counts, unless it is a load's. */
export function sourceOf(analysis: Analysis, method: Method): RowSource {
  const current = analysis.plan.methods[method.id] ?? method;
  return reused([analysis, bulkSource, current], () => bulkSource(analysis, current));
}

/** A bulk source's `columns` argument, from the addresses of the keys, of each argument's leaves and of the replies'. */
export function columnsArgument({ method, args }: BulkRows, [keys, ...left]: readonly number[]): object {
  const columns = method.argNames.map((name, i) => [
    name,
    { column: left.splice(0, args[i].parts.length), step: Number(args[i].perRow) },
  ]);
  return { keys, args: Object.fromEntries(columns), replies: left };
}

/** Turns a bulk call into a job of rows, which adds the rows that fail to `errors`. */
export function bulkJob(call: BulkCall, source: RowSource, device: EngineDevice, errors: RowFailure[]): RowJob {
  const { method, rows, now, signal } = call;
  const { type, message, argNames } = method;
  const [keys] = leavesOf(type.actor.key, [call.keys]);
  const args = argNames.map((name, i) => leavesOf(message.args.fields[name], call.args[i].parts, call.args[i].perRow));
  const keyBytes = async (chunk: Chunk): Promise<Uint8Array> =>
    typeof keys.part === 'number'
      ? device.read(keys.part + chunk.first * keys.rowBytes, chunk.rows * keys.rowBytes)
      : hostBytes(keys, chunk);
  // Rows that fail in the same way share one error, since there may be millions.
  const shared = new Map<number, GpuActorsError>();

  return {
    source,
    rows,
    now,
    signal,
    keys,
    hasDistinctKeys: call.isToAll,
    args: args.flat(),
    replies: message.returns ? leavesOf(message.returns, call.replies) : [],
    columns: (addresses) => columnsArgument(call, addresses),
    async keysOf(_, chunk) {
      const offsets = new Float64Array(chunk.rows).map((_, row) => row * keys.rowBytes);
      return storedKeys(type, await keyBytes(chunk), offsets);
    },
    async checkKeys() {
      if (type.denseCount === undefined) return;
      const { buffer, byteOffset } = await keyBytes({ first: 0, rows });
      const column = new Uint32Array(buffer, byteOffset, rows);
      requireBelowCount(type.actor.key as ScalarShape, column, `${method.label}: keys`);
    },
    onFailures(entries, errorOf) {
      for (let i = 0; i < entries.length; i += 2) {
        const failure = entries[i + 1];
        if (!shared.has(failure)) shared.set(failure, errorOf(failure));
        errors.push({ index: entries[i], error: shared.get(failure)! });
      }
    },
  };
}
