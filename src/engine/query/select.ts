// Selects the first actors in order of key, or of value and then key.

import { GpuActorsError } from '../../base/errors.js';
import type { CollectionColumn } from '../../schema/collection-column.js';
import { HEADER_SHAPE, splitState } from '../../schema/collections.js';
import { rowBytesOf } from '../../schema/columns.js';
import { layoutOf, type Leaf } from '../../schema/layout.js';
import type { StructShape } from '../../schema/shape.js';
import { bytesOf, type TypedArray } from '../../schema/storage.js';
import { EMPTY_WORD } from '../code/slot.js';
import { HEADER_WORDS, headerIn } from '../heap/host-blocks.js';
import type { TypePlan } from '../plan.js';
import type { Population } from '../population.js';
import { reused } from '../reuse.js';
import { countMarked, listMarked, type Tally } from './compact.js';
import { gather, gatherState, leafSource, type Source } from './gather.js';
import { keepAfter, LimitFilter } from './limit-filter.js';
import { concatenate, firstInOrder, newResult, type PickedRows } from './picked-rows.js';
import { QueryPass } from './query-pass.js';
import { keyLeafOf } from './rank.js';
import { BELOW, MAX_CHUNK_ROWS } from './rows.js';
import { chunkRowsOf, scanSlots, type Chunk, type QueryRun } from './scan.js';
import { inSlices } from './slices.js';
import { Workspace } from './workspace.js';

/** Each chunk may send the host `limit` rows, so under a large limit a chunk is made this many times that long. */
const CHUNK_PER_LIMIT = 16;

export interface Selection {
  /** The one leaf of the key type. */
  readonly keys: TypedArray;
  /** Empty unless the pass has values. */
  readonly values: Float64Array | BigInt64Array | BigUint64Array;
  /** An array for each leaf of the fields that are not collections, and a column for each of those that are. */
  readonly state: TypedArray[];
  readonly collections: Record<string, CollectionColumn>;
}

/** Where a slot has each leaf of some fields of its state. */
export const leavesInSlot = (type: TypePlan, fields: StructShape): Leaf[] =>
  reused([leavesInSlot, fields, type], () => {
    const inSlot = new Map(layoutOf(type.slot).leaves.map((leaf) => [JSON.stringify(leaf.path), leaf]));
    return layoutOf(fields).leaves.map(({ path }) => inSlot.get(JSON.stringify(['state', ...path]))!);
  });

/** Gives up to `limit` actors, with those fields of their state that `fields` has. */
export function selectActors(run: QueryRun, limit: number, fields: StructShape): Promise<Selection> {
  const { type, order } = run.population;
  return Workspace.of(order.backend).use(async () => {
    const { fixed } = splitState(fields);
    const picked = await pick(run, limit, Object.keys(fields.fields).length > 0);
    run.size?.setRows(picked.count);
    const values = valuesOf(picked);
    const state = newResult(fixed, picked.count);
    await gatherState(run, picked.positions, leavesInSlot(type, fixed), state);
    const collections: Selection['collections'] = {};
    for (const plan of type.collections.filter(({ name }) => Object.hasOwn(fields.fields, name))) {
      const headers = new Uint32Array(picked.count * HEADER_WORDS);
      const leaf = { ...layoutOf(HEADER_SHAPE).leaves[0], offset: plan.headerOffset, count: HEADER_WORDS };
      await gatherState(run, picked.positions, [leaf], [headers]);
      run.size?.addBytes(4 * picked.count + entriesIn(headers) * plan.stride);
      collections[plan.name] = await run.population.heap!.read(plan, headers);
    }
    return { keys: picked.keys, values, state, collections };
  });
}

function entriesIn(headers: Uint32Array): number {
  let entries = 0;
  for (let at = 0; at < headers.length; at += HEADER_WORDS) entries += headerIn(headers, at).length;
  return entries;
}

/** The keys of all the actors that exist, in ascending order, as the one leaf of the key type. */
export const liveKeys = async (population: Population): Promise<TypedArray> =>
  (await listLiving(population, false)).keys;

/** Unmarks the rows of a chunk that are not wanted. */
type Narrow = (chunk: Chunk) => Promise<void>;

/** The same as rows, with their positions if those are asked for. */
export async function listLiving(
  population: Population,
  needsPositions: boolean,
  narrow?: Narrow,
): Promise<PickedRows> {
  const run = { population, pass: QueryPass.ofLiving(population.type) };
  const rows = await Workspace.of(population.order.backend).use(() => pick(run, Infinity, needsPositions, narrow));
  const { keys } = rows;
  // Restore the zero padding: handlers get these keys, and texts are equal only if their padding is.
  if (population.type.actor.key.kind !== 'scalar') {
    await inSlices(keys.length, 1, (first, end) => {
      for (let i = first; i < end; i++) if (keys[i] === EMPTY_WORD) keys[i] = 0;
    });
  }
  return rows;
}

async function pick(run: QueryRun, limit: number, needsPositions: boolean, narrow?: Narrow): Promise<PickedRows> {
  const { type } = run.population;
  const comesInOrder = !type.hashed && !run.pass.hasValues;
  const filter = !comesInOrder && limit < MAX_CHUNK_ROWS ? new LimitFilter(run, limit) : undefined;
  const chunkRows =
    run.chunkRows ?? Math.min(MAX_CHUNK_ROWS, Math.max(chunkRowsOf(run), filter ? limit * CHUNK_PER_LIMIT : 0));
  let parts: PickedRows[] = [];
  let held = 0;

  async function merged(): Promise<PickedRows> {
    const rows = await concatenate(parts.splice(0));
    return comesInOrder ? rows : firstInOrder(type, rows, limit);
  }

  async function visit(chunk: Chunk): Promise<void> {
    await narrow?.(chunk);
    if (run.after) await keepAfter(type, chunk, run.after);
    const tally = await (filter?.apply(chunk, (...sample) => readPicked(run, chunk, false, ...sample)) ??
      countMarked(chunk));
    const count = comesInOrder ? Math.min(tally.total, limit - held) : tally.total;
    if (count === 0) return;
    parts.push(await readPicked(run, chunk, needsPositions, tally, count));
    held += count;
    if (held < 2 * limit) return;
    [parts, held] = [[await merged()], limit];
    filter?.tighten(parts[0]);
  }

  await scanSlots({ ...run, chunkRows }, visit, () => limit === 0 || (comesInOrder && held === limit));
  return held === 0 ? blankPicked(run, 0, false) : merged();
}

function blankPicked({ population, pass }: QueryRun, count: number, needsPositions: boolean): PickedRows {
  const valued = pass.hasValues ? count : 0;
  return {
    count,
    holdsBigints: pass.holdsBigints,
    keys: newResult(population.type.actor.key, count)[0],
    positions: new Float64Array(needsPositions ? count : 0),
    marks: new Uint8Array(valued),
    values: new Uint32Array(2 * valued),
  };
}

async function readPicked(
  run: QueryRun,
  chunk: Chunk,
  needsPositions: boolean,
  { starts }: Tally,
  count: number,
  shift = 0,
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
  await listMarked(chunk, starts, memory.indices, count, shift);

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
  await inSlices(picked.positions.length, 1, (first, end) => {
    for (let row = first; row < end; row++) picked.positions[row] = chunk.origin + indices[row];
  });
  return picked;
}

/** The rows' values as a column. Bigints are signed unless the greatest, which comes first, is too large for that. */
export function valuesOf({ count, holdsBigints, marks, values: { buffer } }: PickedRows): Selection['values'] {
  if (!holdsBigints) return new Float64Array(buffer);
  const signed = new BigInt64Array(buffer);
  if (count === 0 || marks[0] & BELOW || signed[0] >= 0n) return signed;
  if (!(marks[count - 1] & BELOW)) return new BigUint64Array(buffer);
  throw new GpuActorsError(
    'VALUE_OUT_OF_RANGE',
    'The values of top() are both negative and past 2^63 - 1, which no column holds. Keep them within i64 or u64.',
  );
}
