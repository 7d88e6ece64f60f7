import { requireBelowCount, rowBytesOf } from '../schema/columns.js';
import { layoutOf } from '../schema/layout.js';
import type { ScalarShape, Shape } from '../schema/shape.js';
import { bytesOf, viewOf } from '../schema/storage.js';
import type { Analysis } from './analysis.js';
import { bulkSource, type RowSource } from './code/row-source.js';
import type { BulkCall, BulkRows, ColumnPart, RowFailure } from './engine.js';
import type { EngineDevice } from './engine-device.js';
import type { Method } from './plan.js';
import { reused } from './reuse.js';
import { cutLeaf, hostBytes, inRowOrder, type Chunk, type ColumnLeaf, type RowJob } from './row-job.js';
import { storedKeys } from './store/stored-keys.js';
import { TurnErrors } from './turn-errors.js';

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

/** Some rows of a call that has no replies. */
export function rowsOf(call: BulkCall, chunk: Chunk): BulkCall {
  const { method, now, replies, signal } = call;
  const { type, message, argNames } = method;
  const cut = (shape: Shape, parts: readonly ColumnPart[], perRow?: boolean): ColumnPart[] =>
    leavesOf(shape, parts, perRow).map((leaf) => cutLeaf(leaf, chunk).part);
  const args = call.args.map(({ parts, perRow }, i) => ({
    parts: cut(message.args.fields[argNames[i]], parts, perRow),
    perRow,
  }));
  return { method, now, replies, signal, rows: chunk.rows, keys: cut(type.actor.key, [call.keys])[0], args };
}

async function keyBytesOf({ method, keys }: BulkRows, device: EngineDevice, chunk: Chunk): Promise<Uint8Array> {
  const [leaf] = leavesOf(method.type.actor.key, [keys]);
  if (typeof keys !== 'number') return hostBytes(leaf, chunk);
  return device.read(keys + chunk.first * leaf.rowBytes, chunk.rows * leaf.rowBytes);
}

/** The keys of some of a call's rows, as its type's table stores them. */
export async function storedKeysOf(call: BulkRows, device: EngineDevice, chunk: Chunk): Promise<Uint32Array> {
  const bytes = await keyBytesOf(call, device, chunk);
  const offsets = new Float64Array(chunk.rows).map((_, row) => (row * bytes.length) / chunk.rows);
  return storedKeys(call.method.type, bytes, offsets);
}

/** Throws if a dense key is out of range. */
export async function checkKeysOf(call: BulkRows, device: EngineDevice): Promise<void> {
  const { type, label } = call.method;
  if (type.denseCount === undefined) return;
  const { buffer, byteOffset } = await keyBytesOf(call, device, { first: 0, rows: call.rows });
  requireBelowCount(type.actor.key as ScalarShape, new Uint32Array(buffer, byteOffset, call.rows), `${label}: keys`);
}

/** Turns a bulk call into a job of rows, which adds the rows that fail to `errors`. */
export function bulkJob(call: BulkCall, source: RowSource, device: EngineDevice, errors: RowFailure[]): RowJob {
  const { method, rows, now, signal } = call;
  const { type, message, argNames } = method;
  const [keys] = leavesOf(type.actor.key, [call.keys]);
  const args = argNames.map((name, i) => leavesOf(message.args.fields[name], call.args[i].parts, call.args[i].perRow));
  const made = new TurnErrors();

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
    keysOf: (_, chunk) => storedKeysOf(call, device, chunk),
    checkKeys: () => checkKeysOf(call, device),
    onFailures(unordered, failureOf) {
      const entries = inRowOrder(unordered);
      const add = (bytes: Uint8Array, first: number): void => {
        const view = viewOf(bytes);
        for (let i = 0; i < entries.length; i += 2) {
          const index = entries[i];
          errors.push({
            index,
            error: made.of(failureOf(entries[i + 1]), method, view, (index - first) * keys.rowBytes),
          });
        }
      };
      const { backend } = device;
      // The caller may have detached its keys, and the errors then have none.
      if (typeof keys.part !== 'number') return add(keys.part.length > 0 ? bytesOf(keys.part) : new Uint8Array(0), 0);
      if (backend.kind === 'cpu') return add(backend.view(keys.part, rows * keys.rowBytes), 0);
      const [first, last] = [entries[0], entries.at(-2)!];
      return keyBytesOf(call, device, { first, rows: last + 1 - first }).then((bytes) => add(bytes, first));
    },
  };
}
