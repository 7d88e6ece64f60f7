// The first actors in order of key, or of value and then key.

import { GpuActorsError } from '../../base/errors.js';
import { rowBytesOf } from '../../schema/columns.js';
import { layoutOf } from '../../schema/layout.js';
import type { StructShape } from '../../schema/shape.js';
import { bytesOf, type TypedArray } from '../../schema/storage.js';
import { EMPTY_WORD } from '../code/slot.js';
import type { Population } from '../population.js';
import { countMarked, listMarked } from './compact.js';
import { gather, gatherState, leafSource, type Source } from './gather.js';
import { concatenate, firstInOrder, newResult, type PickedRows } from './picked-rows.js';
import { digitsOf, keyLeafOf, leadOf, NO_BAR } from './rank.js';
import { BELOW, MAX_CHUNK_ROWS } from './rows.js';
import { sieve, SPARE_ROWS } from './sieve.js';
import { QueryPass } from './query-pass.js';
import { chunkRowsOf, sweep, type Chunk, type QueryRun } from './sweep.js';
import { Workspace } from './workspace.js';

/** Each chunk may send the host `limit` rows, so under a large limit it is made this many times as long. */
const CHUNK_PER_LIMIT = 16;

export interface Selection {
  /** The one leaf of the key type. */
  readonly keys: TypedArray;
  /** Empty unless the pass has values. */
  readonly values: Float64Array | BigInt64Array | BigUint64Array;
  /** An array for each leaf of the fields. */
  readonly state: TypedArray[];
}

/** `fields` has some of the fields of the type's state. */
export function selectActors(job: QueryRun, limit: number, fields: StructShape): Promise<Selection> {
  const { type, order } = job.population;
  return Workspace.of(order.backend).use(async () => {
    const inSlot = new Map(layoutOf(type.slot).leaves.map((leaf) => [JSON.stringify(leaf.path), leaf]));
    const leaves = layoutOf(fields).leaves.map(({ path }) => inSlot.get(JSON.stringify(['state', ...path]))!);
    const picks = await pick(job, limit, leaves.length > 0);
    const values = valuesOf(picks, job.pass.holdsBigints);
    const state = newResult(fields, picks.count);
    await gatherState(job, picks.positions, leaves, state);
    return { keys: picks.keys, values, state };
  });
}

/** The keys of all the actors that exist, in ascending order, as the one leaf of the key type. */
export async function liveKeys(population: Population): Promise<TypedArray> {
  const job = { population, pass: QueryPass.ofLiving(population.type) };
  const { keys } = await Workspace.of(population.order.backend).use(() => pick(job, Infinity, false));
  // Handlers get these keys, and text is equal only if its padding is.
  if (population.type.actor.key.kind === 'text') {
    for (let i = 0; i < keys.length; i++) if (keys[i] === EMPTY_WORD) keys[i] = 0;
  }
  return keys;
}

async function pick(job: QueryRun, limit: number, needsPositions: boolean): Promise<PickedRows> {
  const { type } = job.population;
  const { hasValues, holdsBigints } = job.pass;
  const comesInOrder = !type.hashed && !hasValues;
  const digits = digitsOf(type, hasValues);
  const sieves = !comesInOrder && limit < MAX_CHUNK_ROWS;
  const chunkRows =
    job.chunkRows ?? Math.min(MAX_CHUNK_ROWS, Math.max(chunkRowsOf(job), sieves ? limit * CHUNK_PER_LIMIT : 0));
  let parts: PickedRows[] = [];
  let held = 0;
  let bar = NO_BAR;
  const merged = (): PickedRows =>
    comesInOrder ? concatenate(parts) : firstInOrder(concatenate(parts), digits, holdsBigints, limit);

  async function visit(chunk: Chunk): Promise<void> {
    if (sieves && chunk.count > limit + SPARE_ROWS) await sieve(chunk, type, digits, limit, bar);
    const { total, starts } = await countMarked(chunk);
    const count = comesInOrder ? Math.min(total, limit - held) : total;
    if (count === 0) return;
    parts.push(await readPicks(job, chunk, starts, count, needsPositions));
    held += count;
    if (held < 2 * limit) return;
    [parts, held] = [[merged()], limit];
    if (hasValues) bar = leadOf({ ...parts[0], holdsBigints }, limit - 1);
  }

  await sweep({ ...job, chunkRows }, visit, () => limit === 0 || (comesInOrder && held === limit));
  return held === 0 ? blankPicks(job, 0, false) : merged();
}

function blankPicks({ population, pass }: QueryRun, count: number, needsPositions: boolean): PickedRows {
  const valued = pass.hasValues ? count : 0;
  return {
    count,
    keys: newResult(population.type.actor.key, count)[0],
    positions: new Float64Array(needsPositions ? count : 0),
    marks: new Uint8Array(valued),
    values: new Uint32Array(2 * valued),
  };
}

async function readPicks(
  job: QueryRun,
  chunk: Chunk,
  starts: Uint32Array,
  count: number,
  needsPositions: boolean,
): Promise<PickedRows> {
  const { type, order } = job.population;
  const { queue, at } = chunk;
  const workspace = Workspace.of(order.backend);
  const key = { ...keyLeafOf(type), offset: type.keyOffset };
  const stagedBytes = Math.max(type.hashed ? rowBytesOf(key) : 0, job.pass.hasValues ? 8 : 0);
  await order.backend.whenLaunching?.();
  const memory = workspace.carve('picks', (take) => ({ indices: take(count * 4), staging: take(count * stagedBytes) }));
  const read = (target: TypedArray, source: Source) => gather(workspace, queue, memory, source, bytesOf(target));
  const picks = blankPicks(job, count, needsPositions);
  await listMarked(chunk, starts, memory.indices, count);

  const indices = type.hashed ? new Uint32Array(picks.positions.length) : (picks.keys as Uint32Array);
  if (indices.length > 0) queue.read(bytesOf(indices), memory.indices);
  if (type.hashed) await read(picks.keys, leafSource(type, at.slots, key));
  if (job.pass.hasValues) {
    const rowsOf = (source: number, bytes: number) =>
      ({ source, first: at.first, strideBytes: bytes, elementBytes: bytes, elementsPerRow: 1 }) as const;
    await read(picks.marks, rowsOf(at.marks, 1));
    await read(picks.values, rowsOf(at.values, 8));
  }
  await queue.finished();
  for (let row = 0; row < picks.positions.length; row++) picks.positions[row] = chunk.origin + indices[row];
  return picks;
}

/** Bigints are signed unless the greatest, which comes first, is too large for that. */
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
