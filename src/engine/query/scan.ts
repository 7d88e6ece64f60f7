// The loop that all queries share: it takes a type's slots through the query pass, a chunk at a time.

import { onAbort } from '../../base/abort.js';
import { INPUT_BYTES, writeInputs } from '../../compiler/source/inputs.js';
import type { Queue } from '../../device/backend.js';
import type { Routine } from '../../device/routine.js';
import { bytesOf } from '../../schema/storage.js';
import { groupsFor } from '../code/item-kernel.js';
import type { Population } from '../population.js';
import { STOP } from '../stop-word.js';
import type { QueryPass } from './query-pass.js';
import { GROUP_SIZE, TILE, tilesOf } from './rows.js';
import { Workspace } from './workspace.js';

/** The rows in a chunk: on a CPU few enough to stay in its cache, and on a GPU enough to outweigh the launches. */
const CHUNK_ROWS = { cpu: 1 << 19, gpu: 1 << 24 };
/** Enough for a rank, or the bins of a sum. */
const SUMMARY_BYTES = 1024;

/** One run of a query. */
export interface QueryRun {
  readonly population: Population;
  readonly pass: QueryPass;
  readonly signal?: AbortSignal;
  /** A key as its table stores it. `selectActors` then leaves out the actors up to and including that one. */
  readonly after?: Uint32Array;
  /** `selectActors` tells it of each part of its result before copying that, and it may throw. */
  readonly size?: { setRows(rows: number): void; addBytes(bytes: number): void };
  /** Overrides the size of a chunk. Results do not depend on it. */
  readonly chunkRows?: number;
}

/** Some consecutive slots of a segment, after the query pass has marked them. It is valid until its visit ends. */
export interface Chunk {
  readonly queue: Queue;
  /** How many slots the earlier segments have. */
  readonly origin: number;
  readonly count: number;
  /** Arguments that kernels take by these names. */
  readonly at: {
    readonly slots: number;
    readonly first: number;
    readonly marks: number;
    readonly values: number;
    readonly holdsBigints: boolean;
    /** A word for each tile. */
    readonly tallies: number;
    readonly summary: number;
  };
  /** Runs a routine with a group for each tile. */
  launch(routine: Routine, more?: object): Promise<void>;
  /** Runs an `itemRoutine` with an item for each row. */
  launchRows(routine: Routine, more?: object): Promise<void>;
  /** Runs a routine that accumulates into `summary`, which starts as zeros, and reads that into `target`. */
  summarise<T extends ArrayBufferView>(routine: Routine, target: T, more?: object): Promise<T>;
}

export const chunkRowsOf = ({ chunkRows, population }: QueryRun): number =>
  chunkRows ?? CHUNK_ROWS[population.order.backend.kind];

/** Runs the query pass on every slot, and visits each chunk in order. It rejects if users' code fails, or on an abort. */
export async function scanSlots(
  run: QueryRun,
  visit: (chunk: Chunk) => Promise<void>,
  isDone = () => false,
): Promise<void> {
  const { population, pass, signal } = run;
  const { holdsBigints } = pass;
  const workspace = Workspace.of(population.order.backend);
  const chunkRows = chunkRowsOf(run);
  const stop = pass.hasUserCode ? await workspace.stopWord() : undefined;
  const { reportBytes } = pass;
  const reported = new BigUint64Array(reportBytes / 8);
  // The header has the report so far, and then the inputs.
  const header = new DataView(new ArrayBuffer(reportBytes + pass.inputs.length * INPUT_BYTES));
  writeInputs(header, reportBytes, pass.inputs);
  let origin = 0;

  async function runChunk(queue: Queue, slots: number, first: number, count: number): Promise<void> {
    const tiles = tilesOf(count);
    const { report, ...memory } = await workspace.carve('rows', (take) => ({
      report: take(header.byteLength),
      summary: take(SUMMARY_BYTES),
      tallies: take(tiles * 4),
      marks: take(tiles * TILE),
      values: take(pass.hasValues ? count * 8 : 0),
    }));
    const at = { ...memory, slots, first, holdsBigints };
    const values = {
      ...at,
      count,
      tables: population.tables.argument(),
      heap: population.heap?.address,
      report,
      inputs: report + reportBytes,
      stop: stop?.address ?? 0,
      numbers: at.values,
      bigints: at.values,
    };
    const work = pass.hasUserCode ? Infinity : count;
    bytesOf(header).set(bytesOf(reported));
    if (pass.hasUserCode) queue.write(report, bytesOf(header));
    await workspace.launch(queue, pass.kernel.routine, (tiles * TILE) / GROUP_SIZE, values, work);
    if (pass.hasUserCode) queue.read(bytesOf(reported), report);
    if (isDone()) return;

    const launch: Chunk['launch'] = (routine, more) =>
      workspace.launch(queue, routine, tiles, { ...at, ...more }, count);
    const launchRows: Chunk['launchRows'] = (routine, more) =>
      workspace.launch(queue, routine, groupsFor(count), { ...at, count, ...more }, count);
    const summarise: Chunk['summarise'] = async (routine, target, more) => {
      queue.fill(at.summary, 0, target.byteLength);
      await launch(routine, more);
      queue.read(bytesOf(target), at.summary);
      await queue.finished();
      return target;
    };
    await visit({ queue, origin, count, at, launch, launchRows, summarise });
  }

  using _ = signal && stop && { [Symbol.dispose]: onAbort(signal, () => stop.set(STOP.everything)) };
  const lender = population.heap?.hasColdBlocks && pass.kernel.routine.uses('heap') ? population.heap : undefined;
  await lender?.prepareToLend();
  for await (const segment of population.segments()) {
    // Users' code sees every actor even once `isDone`: whether it fails must not depend on where a chunk ends.
    for (let first = 0; first < segment.count && (pass.hasUserCode || !isDone());) {
      signal?.throwIfAborted();
      const run = (count: number) => population.order.run((queue) => runChunk(queue, segment.slots, first, count));
      const most = Math.min(chunkRows, segment.count - first);
      first += await (lender?.lend(segment, first, most, run) ?? run(most).then(() => most));
    }
    origin += segment.count;
  }
  signal?.throwIfAborted();
  pass.check(reported);
}

/** As `scanSlots`, for a query that needs nothing else. It waits for the device's earlier queries to end. */
export const scanAll = (run: QueryRun, visit: (chunk: Chunk) => Promise<void>): Promise<void> =>
  Workspace.of(run.population.order.backend).use(() => scanSlots(run, visit));
