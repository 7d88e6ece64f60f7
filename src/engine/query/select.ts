// Selects the first actors in order of key, or of value and then key.

import { GpuActorsError } from '../../base/errors.js';
import { rowBytesOf } from '../../schema/columns.js';
import { layoutOf } from '../../schema/layout.js';
import type { StructShape } from '../../schema/shape.js';
import { bytesOf, type TypedArray } from '../../schema/storage.js';
import { EMPTY_WORD } from '../code/slot.js';
import type { Population } from '../population.js';
import { countMarked, listMarked } from './compact.js';
import { gather, gatherState, leafSource, type Source } from './gather.js';
import { applyLimitFilter, SPARE_ROWS } from './limit-filter.js';
import { concatenate, firstInOrder, newResult, type PickedRows } from './picked-rows.js';
import { QueryPass } from './query-pass.js';
import { digitsOf, keyLeafOf, rankPrefixOf, NO_CUTOFF } from './rank.js';
import { BELOW, MAX_CHUNK_ROWS } from './rows.js';
import { chunkRowsOf, scanSlots, type Chunk, type QueryRun } from './scan.js';
import { Workspace } from './workspace.js';

/** Each chunk may send the host `limit` rows, so under a large limit a chunk is made this many times that long. */
const CHUNK_PER_LIMIT = 16;

export interface Selection {
  /** The one leaf of the key type. */
  readonly keys: TypedArray;
  /** Empty unless the pass has values. */
  readonly values: Float64Array | BigInt64Array | BigUint64Array;
  /** An array for each leaf of the fields. */
  readonly state: TypedArray[];
}

/** Gives up to `limit` actors, with those fields of their state that `fields` has. */
export function selectActors(run: QueryRun, limit: number, fields: StructShape): Promise<Selection> {
  const { type, order } = run.population;
  return Workspace.of(order.backend).use(async () => {
    const inSlot = new Map(layoutOf(type.slot).leaves.map((leaf) => [JSON.stringify(leaf.path), leaf]));
    const leaves = layoutOf(fields).leaves.map(({ path }) => inSlot.get(JSON.stringify(['state', ...path]))!);
    const picked = await pick(run, limit, leaves.length > 0);
    const values = valuesOf(picked, run.pass.holdsBigints);
    const state = newResult(fields, picked.count);
    await gatherState(run, picked.positions, leaves, state);
    return { keys: picked.keys, values, state };
  });
}

/** The keys of all the actors that exist, in ascending order, as the one leaf of the key type. */
export async function liveKeys(population: Population): Promise<TypedArray> {
  const run = { population, pass: QueryPass.ofLiving(population.type) };
  const { keys } = await Workspace.of(population.order.backend).use(() => pick(run, Infinity, false));
  // Restore the zero padding: handlers get these keys, and texts are equal only if their padding is.
  if (population.type.actor.key.kind === 'text') {
    for (let i = 0; i < keys.length; i++) if (keys[i] === EMPTY_WORD) keys[i] = 0;
  }
  return keys;
}

async function pick(run: QueryRun, limit: number, needsPositions: boolean): Promise<PickedRows> {
  const { type } = run.population;
  const { hasValues, holdsBigints } = run.pass;
  const comesInOrder = !type.hashed && !hasValues;
  const digits = digitsOf(type, hasValues);
  const filters = !comesInOrder && limit < MAX_CHUNK_ROWS;
  const chunkRows =
    run.chunkRows ?? Math.min(MAX_CHUNK_ROWS, Math.max(chunkRowsOf(run), filters ? limit * CHUNK_PER_LIMIT : 0));
  let parts: PickedRows[] = [];
  let held = 0;
  let cutoff = NO_CUTOFF;
  const merged = (): PickedRows =>
    comesInOrder ? concatenate(parts) : firstInOrder(concatenate(parts), digits, holdsBigints, limit);

  async function visit(chunk: Chunk): Promise<void> {
    if (filters && chunk.count > limit + SPARE_ROWS) await applyLimitFilter(chunk, type, digits, limit, cutoff);
    const { total, starts } = await countMarked(chunk);
    const count = comesInOrder ? Math.min(total, limit - held) : total;
    if (count === 0) return;
    parts.push(await readPicked(run, chunk, starts, count, needsPositions));
    held += count;
    if (held < 2 * limit) return;
    [parts, held] = [[merged()], limit];
    if (hasValues) cutoff = rankPrefixOf({ ...parts[0], holdsBigints }, limit - 1);
  }

  await scanSlots({ ...run, chunkRows }, visit, () => limit === 0 || (comesInOrder && held === limit));
  return held === 0 ? blankPicked(run, 0, false) : merged();
}

function blankPicked({ population, pass }: QueryRun, count: number, needsPositions: boolean): PickedRows {
  const valued = pass.hasValues ? count : 0;
  return {
    count,
    keys: newResult(population.type.actor.key, count)[0],
    positions: new Float64Array(needsPositions ? count : 0),
    marks: new Uint8Array(valued),
    values: new Uint32Array(2 * valued),
  };
}

async function readPicked(
  run: QueryRun,
  chunk: Chunk,
  starts: Uint32Array,
  count: number,
  needsPositions: boolean,
): Promise<PickedRows> {
  const { type, order } = run.population;
  const { queue, at } = chunk;
  const workspace = Workspace.of(order.backend);
  const key = { ...keyLeafOf(type), offset: type.keyOffset };
  const stagedBytes = Math.max(type.hashed ? rowBytesOf(key) : 0, run.pass.hasValues ? 8 : 0);
  const memory = await workspace.carve('picked', (take) => ({
    indices: take(count * 4),
    staging: take(count * stagedBytes),
  }));
  const read = (target: TypedArray, source: Source) => gather(workspace, queue, memory, source, bytesOf(target));
  const picked = blankPicked(run, count, needsPositions);
  await listMarked(chunk, starts, memory.indices, count);

  const indices = type.hashed ? new Uint32Array(picked.positions.length) : (picked.keys as Uint32Array);
  if (indices.length > 0) queue.read(bytesOf(indices), memory.indices);
  if (type.hashed) await read(picked.keys, leafSource(type, at.slots, key));
  if (run.pass.hasValues) {
    const rowsOf = (source: number, bytes: number) =>
      ({ source, first: at.first, strideBytes: bytes, elementBytes: bytes, elementsPerRow: 1 }) as const;
    await read(picked.marks, rowsOf(at.marks, 1));
    await read(picked.values, rowsOf(at.values, 8));
  }
  await queue.finished();
  for (let row = 0; row < picked.positions.length; row++) picked.positions[row] = chunk.origin + indices[row];
  return picked;
}

/** The rows' values as a column. Bigints are signed unless the greatest, which comes first, is too large for that. */
export function valuesOf({ count, marks, values: { buffer } }: PickedRows, holdsBigints: boolean): Selection['values'] {
  if (!holdsBigints) return new Float64Array(buffer);
  const signed = new BigInt64Array(buffer);
  if (count === 0 || marks[0] & BELOW || signed[0] >= 0n) return signed;
  if (!(marks[count - 1] & BELOW)) return new BigUint64Array(buffer);
  throw new GpuActorsError(
    'VALUE_OUT_OF_RANGE',
    'The values of top() are both negative and past 2^63 - 1, which no column holds. Keep them within i64 or u64.',
  );
}
