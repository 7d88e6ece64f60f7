import { bytesOf, type TypedArray } from '../schema/storage.js';
import type { RowSource } from './code/row-source.js';
import type { ColumnPart } from './columns.js';
import type { TypePlan } from './plan.js';
import type { ActorStore } from './store/actor-store.js';
import type { FailureOf } from './turn-reports.js';

/** One leaf of a column. */
export interface ColumnLeaf {
  readonly part: ColumnPart;
  readonly rowBytes: number;
  /** If false, it has one row, which serves for all. */
  readonly perRow: boolean;
}

/** A range of rows. */
export interface Chunk {
  readonly first: number;
  readonly rows: number;
}

/** Messages to run in parallel: a bulk call's, or a large round's. */
export interface RowJob {
  readonly source: RowSource;
  readonly rows: number;
  readonly now: number;
  /** Once it is aborted, the remaining rows are skipped. */
  readonly signal: AbortSignal;
  /** No two rows are for the same actor. */
  readonly hasDistinctKeys?: boolean;
  /** Whether they are timers that have just been gathered, which a CPU runs on the calling thread up to a larger size. */
  readonly areTimers?: boolean;
  /** The leaves of the keys, of the other inputs, and of the outputs. */
  readonly keys: ColumnLeaf;
  readonly args: readonly ColumnLeaf[];
  readonly replies: readonly ColumnLeaf[];
  /** The source's `columns` argument, given the address of a chunk in each of those leaves, in that order. */
  columns(addresses: readonly number[]): unknown;
  /** The keys that a chunk has for one type, as its table stores them. */
  keysOf(type: TypePlan, chunk: Chunk): Promise<Uint32Array>;
  /** Throws if a dense key is out of range. Keys that handlers made need no check. */
  checkKeys?(): Promise<void>;
  /** Called before the first turn runs. */
  onBegin?(): void;
  /** Receives pairs of a row and its failure, in any order. Each call has later rows than the one before. */
  onFailures(entries: Uint32Array, failureOf: FailureOf): void | Promise<void>;
}

/** Sorts the entries that `onFailures` gets by their rows, into a copy. */
export function inRowOrder(entries: Uint32Array): Uint32Array {
  // With its halves swapped, each pair is a 64-bit number that sorts by row.
  const swapped = entries.map((_, i) => entries[i ^ 1]);
  new BigUint64Array(swapped.buffer).sort();
  return swapped.map((_, i) => swapped[i ^ 1]);
}

export function chunksOf({ first, rows }: Chunk, chunkRows: number): Chunk[] {
  return Array.from({ length: Math.ceil(rows / chunkRows) }, (_, i) => ({
    first: first + i * chunkRows,
    rows: Math.min(chunkRows, rows - i * chunkRows),
  }));
}

/** Some rows of a leaf. */
export function cutLeaf(leaf: ColumnLeaf, { first, rows }: Chunk): ColumnLeaf {
  const { part, rowBytes, perRow } = leaf;
  if (!perRow) return leaf;
  if (typeof part === 'number') return { ...leaf, part: part + first * rowBytes };
  const perRowElements = rowBytes / part.BYTES_PER_ELEMENT;
  return { ...leaf, part: part.subarray(first * perRowElements, (first + rows) * perRowElements) };
}

/** Some of a job's rows, as a job of their own. */
export function partOf(job: RowJob, { first, rows }: Chunk): RowJob {
  const cut = (leaf: ColumnLeaf): ColumnLeaf => cutLeaf(leaf, { first, rows });
  const toWholeJob = (word: number, i: number): number => (i % 2 ? word : first + word);
  return {
    ...job,
    rows,
    keys: cut(job.keys),
    args: job.args.map(cut),
    replies: job.replies.map(cut),
    keysOf: (type, chunk) => job.keysOf(type, { first: first + chunk.first, rows: chunk.rows }),
    onFailures: (entries, failureOf) => job.onFailures(entries.map(toWholeJob), failureOf),
  };
}

/** The bytes that a chunk has in a leaf on the host. */
export function hostBytes({ part, rowBytes, perRow }: ColumnLeaf, { first, rows }: Chunk): Uint8Array {
  const bytes = bytesOf(part as TypedArray);
  return perRow ? bytes.subarray(first * rowBytes, (first + rows) * rowBytes) : bytes;
}

/** Gives the first rows of a chunk that can run at once, after bringing their cold actors to the device. */
export async function admitWindow(job: RowJob, stores: readonly ActorStore[], chunk: Chunk): Promise<Chunk> {
  const involved = job.source.types.map(({ id }) => stores[id]);
  const window = { first: chunk.first, rows: Math.min(chunk.rows, ...involved.map((store) => store.window)) };
  for (const store of involved) await store.admit(() => job.keysOf(store.type, window));
  return window;
}

/** Makes room in each heap that some turn has stalled on. Only the first takes from others, or two could take turns for ever. */
export async function makeHeapRoom(stores: readonly ActorStore[]): Promise<void> {
  let isFirst = true;
  for (const { heap } of stores) if (await heap?.makeRoom(isFirst)) isFirst = false;
}

export const storeArguments = ({ types }: RowSource, stores: readonly ActorStore[]): object =>
  Object.fromEntries(types.map(({ id }) => [id, stores[id].argument()]));
