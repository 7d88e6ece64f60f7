import { GpuActorsError } from '../../base/errors.js';
import type { Marker } from '../../device/backend.js';
import type { Routine } from '../../device/routine.js';
import { queueSort, sortInput, sortScratchBytes } from '../../kernels/radix-sort.js';
import { bytesOf } from '../../schema/storage.js';
import { REPORT } from '../code/rows.js';
import { undoBytesOf } from '../plan.js';
import { admitWindow, chunksOf, hostBytes, storeArguments, type Chunk, type RowJob } from '../row-job.js';
import { LONG_RUN_FAILURES } from './long-runs.js';
import { makeRoom, type GpuRowContext, type Placed } from './row-context.js';
import { GROUP_SIZE, type RowRoutines } from './row-kernels.js';
import { stopOnAbort } from './stop.js';

type Context = GpuRowContext & { readonly routines: RowRoutines };

/** As many warps as a multiprocessor runs at once, as groups of their own. */
const WARPS_PER_UNIT = 32;

/**
 * One large job of rows, in two sweeps over its chunks. The first copies keys in while earlier ones are looked up and sorted,
 * and changes no actor, so a bad key refuses the whole call. The second runs the turns while later arguments come in and
 * earlier replies go out. The bus is busy throughout.
 */
export class GpuRowRun {
  readonly #job: RowJob;
  readonly #context: Context;
  readonly #chunks: Chunk[];
  readonly #lanes: number;
  /** The keys, the arguments and the replies. */
  readonly #leaves: Placed[];
  readonly #addresses: {
    report: number;
    failures: number;
    tickets: number;
    sortScratch: number;
    longRuns: number;
    undo: number;
  };

  constructor(job: RowJob, context: Context) {
    const { scratch, settings, routines } = context;
    const { rows } = job;
    this.#job = job;
    this.#context = context;
    const chunkRows = Math.min(rows, settings.chunkRows);
    const undoBytes = routines.turns.uses('undo') ? undoBytesOf(job.source.types) : 0;
    this.#chunks = chunksOf({ first: 0, rows }, chunkRows);
    this.#lanes = Math.max(1, Math.min(chunkRows, Math.floor(settings.undoBytes / undoBytes)));
    [this.#addresses, this.#leaves] = scratch.carve(
      (take) =>
        [
          {
            report: take(REPORT.words * 4),
            failures: take(rows * 8),
            tickets: take(rows * 8),
            sortScratch: take(sortScratchBytes(chunkRows)),
            longRuns: take(8 * Math.ceil(chunkRows / settings.longRun)),
            undo: take(this.#lanes * undoBytes),
          },
          [job.keys, ...job.args, ...job.replies].map((leaf) => ({
            ...leaf,
            address: typeof leaf.part === 'number' ? leaf.part : take(leaf.rowBytes * (leaf.perRow ? rows : 1)),
          })),
        ] as const,
    );
  }

  /** It may leave work in the queues when it throws. */
  async run(): Promise<void> {
    const { queues, backend, routines } = this.#context;
    const { compute } = queues;
    const job = this.#job;
    // Loading waits for running kernels, so it comes before them.
    for (const routine of [routines.turns, routines.longRuns]) routine?.programOn(backend);
    compute.fill(this.#addresses.report, 0, REPORT.words * 4);
    for (const chunk of this.#chunks) {
      compute.waitFor(this.#copyIn(this.#leaves.slice(0, 1), chunk));
      if (this.#allResident) this.#issueTickets(chunk, true);
    }
    const argumentsIn = this.#chunks.map((chunk) => this.#copyIn(this.#leaves.slice(1, 1 + job.args.length), chunk));
    if (this.#allResident) await this.#findSlots();
    else await job.checkKeys?.();

    using _ = stopOnAbort(job.signal, queues, this.#addresses.report);
    for (const [i, chunk] of this.#chunks.entries()) {
      if (job.signal.aborted) break;
      compute.waitFor(argumentsIn[i]);
      await (this.#allResident ? this.#runTurns(chunk) : this.#runInWindows(chunk));
      this.#copyOut(chunk);
    }
    if (!job.source.sends && !job.source.emits) await this.#takeFailures(await this.#readReport());
  }

  get #allResident(): boolean {
    return this.#job.source.types.every(({ id }) => this.#context.stores[id].window === Infinity);
  }

  #copyIn(leaves: readonly Placed[], chunk: Chunk): Marker {
    const { copyIn } = this.#context.queues;
    for (const leaf of leaves) {
      if (typeof leaf.part !== 'number' && (leaf.perRow || chunk.first === 0))
        copyIn.write(addressIn(leaf, chunk), hostBytes(leaf, chunk));
    }
    return copyIn.mark();
  }

  #copyOut(chunk: Chunk): void {
    const { compute, copyOut } = this.#context.queues;
    const replies = this.#leaves.slice(1 + this.#job.args.length).filter(({ part }) => typeof part !== 'number');
    if (replies.length > 0) copyOut.waitFor(compute.mark());
    for (const leaf of replies) copyOut.read(hostBytes(leaf, chunk), addressIn(leaf, chunk));
  }

  /** What every kernel takes for a chunk, and how many bits an actor's number has. */
  #valuesFor(chunk: Chunk) {
    const { stores } = this.#context;
    const { source, now } = this.#job;
    let actors = 0;
    const firstActors = Object.fromEntries(
      source.types.map(({ id }) => [id, (actors += stores[id].slots.slotCount) - stores[id].slots.slotCount]),
    );
    if (actors > 2 ** 32)
      throw new GpuActorsError(
        'LIMIT_EXCEEDED',
        'The types that get messages have over 2³² slots in all. Use fewer dense keys.',
      );
    // Spreading the addresses into this would be a fifth of the host's time for a call.
    const { report, failures, tickets, longRuns, undo } = this.#addresses;
    return {
      report,
      failures,
      longRuns,
      undo,
      lanes: Math.min(this.#lanes, chunk.rows),
      stores: storeArguments(source, stores),
      columns: this.#job.columns(this.#leaves.map((leaf) => addressIn(leaf, chunk))),
      tickets: tickets + 8 * chunk.first,
      firstActors,
      firstRow: chunk.first,
      rows: chunk.rows,
      now,
      bits: 32 - Math.clz32(actors - 1),
    };
  }

  #launch(routine: Routine, groups: number, values: object): void {
    const { backend, queues } = this.#context;
    queues.compute.launch(routine.programOn(backend), groups, routine.arguments(values));
  }

  /** Tickets that are not `final` serve only to claim slots. */
  #issueTickets(chunk: Chunk, final: boolean): void {
    const { backend, queues, routines } = this.#context;
    const values = this.#valuesFor(chunk);
    const sort = { count: chunk.rows, bits: values.bits, target: values.tickets, scratch: this.#addresses.sortScratch };
    const sorts = final && !this.#job.hasDistinctKeys;
    if (sorts) values.tickets = sortInput(sort);
    this.#launch(routines.tickets, Math.ceil(chunk.rows / GROUP_SIZE), values);
    if (sorts) queueSort(backend, queues.compute, sort);
  }

  /** Makes room if some row got no slot, and gives whether one did. */
  async #makeRoom(tried: Set<number>): Promise<boolean> {
    const report = await this.#readReport();
    if (!report[REPORT.noSlot]) return false;
    await makeRoom(this.#job, this.#context, report, tried);
    this.#context.queues.compute.fill(this.#addresses.report + 4 * REPORT.noSlot, 0, 4);
    return true;
  }

  /** Grows tables until every row has a final ticket, or until one starts to move actors to the host. */
  async #findSlots(): Promise<void> {
    const tried = new Set<number>();
    for (let final = true; ;) {
      const lacked = await this.#makeRoom(tried);
      if ((final && !lacked) || !this.#allResident || this.#job.signal.aborted) return;
      final = !lacked;
      for (const chunk of this.#chunks) this.#issueTickets(chunk, final);
    }
  }

  async #runInWindows({ first, rows }: Chunk): Promise<void> {
    const tried = new Set<number>();
    for (let done = 0; done < rows && !this.#job.signal.aborted;) {
      await this.#context.queues.compute.finished();
      const window = await admitWindow(this.#job, this.#context.stores, { first: first + done, rows: rows - done });
      this.#issueTickets(window, true);
      if (await this.#makeRoom(tried)) continue;
      await this.#runTurns(window);
      done += window.rows;
      tried.clear();
    }
  }

  /** Unless its turns send or emit, it only queues them. */
  async #runTurns(chunk: Chunk): Promise<void> {
    const { backend, queues, outboxes, routines, settings } = this.#context;
    const { source } = this.#job;
    const lanes = Math.min(this.#lanes, chunk.rows);
    const mostLongRuns = Math.min(
      Math.floor(chunk.rows / (settings.longRun + 1)),
      lanes,
      WARPS_PER_UNIT * backend.computeUnits,
    );
    for (;;) {
      if (source.sends || source.emits) await backend.whenLaunching?.();
      const values = Object.assign(this.#valuesFor(chunk), outboxes.buffers(source, chunk.rows));
      this.#job.onBegin?.();
      this.#launch(routines.turns, Math.ceil(lanes / GROUP_SIZE), values);
      if (routines.longRuns && mostLongRuns > 0) {
        this.#launch(routines.longRuns, mostLongRuns, values);
        queues.compute.fill(values.report + 4 * REPORT.longRuns, 0, 4);
      }
      if (!source.sends && !source.emits) return;

      const report = await this.#readReport();
      if (report[REPORT.bufferFull]) {
        await outboxes.growBuffers(report);
        queues.compute.write(values.report, bytesOf(report.subarray(0, REPORT.longRuns)));
        continue;
      }
      await outboxes.collect(chunk.rows, report);
      await this.#takeFailures(report);
      return queues.compute.fill(values.report, 0, 4 * REPORT.longRuns);
    }
  }

  async #takeFailures(report: Uint32Array): Promise<void> {
    const { turns, longRuns } = this.#context.routines;
    if (report[REPORT.failed] === 0) return;
    await this.#job.onFailures(await this.#read(this.#addresses.failures, 2 * report[REPORT.failed]), (failure) =>
      failure < LONG_RUN_FAILURES ? turns.error(failure) : longRuns!.error(failure - LONG_RUN_FAILURES),
    );
  }

  #readReport(): Promise<Uint32Array> {
    return this.#read(this.#addresses.report, REPORT.words);
  }

  /** Words from the device, as they are once all the computing so far is done. */
  async #read(address: number, count: number): Promise<Uint32Array> {
    const { compute } = this.#context.queues;
    const words = new Uint32Array(count);
    compute.read(bytesOf(words), address);
    await compute.finished();
    return words;
  }
}

const addressIn = ({ address, rowBytes, perRow }: Placed, { first }: Chunk): number =>
  address + (perRow ? first * rowBytes : 0);
