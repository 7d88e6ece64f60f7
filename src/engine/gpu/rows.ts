import { GpuActorsError } from '../../base/errors.js';
import type { Marker } from '../../device/backend.js';
import type { Routine } from '../../device/routine.js';
import { queueSort, sortInput, sortScratchBytes } from '../../kernels/radix-sort.js';
import { bytesOf } from '../../schema/storage.js';
import { REPORT } from '../code/rows.js';
import { undoBytesOf } from '../plan.js';
import { reused } from '../reuse.js';
import { admitWindow, chunksOf, hostBytes, storeArguments, type Chunk, type RowJob } from '../row-job.js';
import type { Take } from '../scratch.js';
import { LONG_RUN_FAILURES } from './long-runs.js';
import { makeRoom, type GpuRowContext, type Placed } from './row-context.js';
import { GROUP_SIZE, rowRoutines, type RowRoutines } from './row-kernels.js';
import { stopOnAbort } from './stop.js';

/** How many warps a multiprocessor runs at once, when each is a group of its own. */
const WARPS_PER_UNIT = 32;

/** Where a job's columns and working memory are on the device, and how many lanes there are undo logs for. */
function layOut(job: RowJob, { settings }: GpuRowContext, { turns }: RowRoutines, take: Take) {
  const { rows } = job;
  const chunkRows = Math.min(rows, settings.chunkRows);
  const undoBytes = turns.uses('undo') ? undoBytesOf(job.source.types) : 0;
  const lanes = Math.max(1, Math.min(chunkRows, Math.floor(settings.undoBytes / undoBytes)));
  return {
    lanes,
    report: take(REPORT.words * 4),
    failures: take(rows * 8),
    tickets: take(rows * 8),
    sortScratch: take(sortScratchBytes(chunkRows)),
    longRuns: take(8 * Math.ceil(chunkRows / settings.longRun)),
    undo: take(lanes * undoBytes),
    /** The keys, the arguments and the replies. */
    leaves: [job.keys, ...job.args, ...job.replies].map((leaf) => ({
      ...leaf,
      address: typeof leaf.part === 'number' ? leaf.part : take(leaf.rowBytes * (leaf.perRow ? rows : 1)),
    })),
  };
}
type Layout = ReturnType<typeof layOut>;

export async function runLargeJob(job: RowJob, context: GpuRowContext): Promise<void> {
  const [{ source }, { analysis, routines, scratch, settings }] = [job, context];
  const shared = reused([source, rowRoutines, settings.longRun], () => rowRoutines(analysis, source, settings.longRun));
  const own = {
    tickets: routines.copyOf(shared.tickets),
    turns: routines.copyOf(shared.turns),
    longRuns: shared.longRuns && routines.copyOf(shared.longRuns),
  };
  await new GpuRowRun(job, context, own, await scratch.carve((take) => layOut(job, context, own, take))).run();
}

/**
 * One large job of rows, in two sweeps over its chunks. The first copies keys in while earlier ones are looked up and sorted,
 * and changes no actor, so a bad key refuses the whole call. The second runs the turns while later arguments come in and
 * earlier replies go out. The bus is busy throughout.
 */
class GpuRowRun {
  readonly #job: RowJob;
  readonly #context: GpuRowContext;
  readonly #routines: RowRoutines;
  readonly #layout: Layout;
  readonly #chunks: Chunk[];

  constructor(job: RowJob, context: GpuRowContext, routines: RowRoutines, layout: Layout) {
    this.#job = job;
    this.#context = context;
    this.#routines = routines;
    this.#layout = layout;
    this.#chunks = chunksOf({ first: 0, rows: job.rows }, context.settings.chunkRows);
  }

  /** Runs the job. If it throws, work may be left in the queues. */
  async run(): Promise<void> {
    const { queues, backend } = this.#context;
    const { compute } = queues;
    const job = this.#job;
    // Load these first, since loading waits for running kernels.
    for (const routine of [this.#routines.turns, this.#routines.longRuns]) routine?.programOn(backend);
    compute.fill(this.#layout.report, 0, REPORT.words * 4);
    for (const chunk of this.#chunks) {
      compute.waitFor(this.#copyIn(this.#layout.leaves.slice(0, 1), chunk));
      if (this.#allResident) this.#issueTickets(chunk, true);
    }
    const argumentsIn = this.#chunks.map((chunk) =>
      this.#copyIn(this.#layout.leaves.slice(1, 1 + job.args.length), chunk),
    );
    if (this.#allResident) await this.#findSlots();
    else await job.checkKeys?.();

    using _ = stopOnAbort(job.signal, queues, this.#layout.report);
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
    const replies = this.#layout.leaves.slice(1 + this.#job.args.length).filter(({ part }) => typeof part !== 'number');
    if (replies.length > 0) copyOut.waitFor(compute.mark());
    for (const leaf of replies) copyOut.read(hostBytes(leaf, chunk), addressIn(leaf, chunk));
  }

  /** The arguments that every kernel takes for a chunk, and the number of bits in an actor's number. */
  #valuesFor(chunk: Chunk) {
    const { stores, stopWord } = this.#context;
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
    // Named one by one: spreading the layout would take a fifth of the host's time for a call.
    const { report, failures, tickets, longRuns, undo } = this.#layout;
    return {
      report,
      failures,
      longRuns,
      undo,
      lanes: Math.min(this.#layout.lanes, chunk.rows),
      stores: storeArguments(source, stores),
      columns: this.#job.columns(this.#layout.leaves.map((leaf) => addressIn(leaf, chunk))),
      tickets: tickets + 8 * chunk.first,
      firstActors,
      stopWord: stopWord?.address,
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

  /** Queues the kernel that makes a chunk's tickets, and sorts them if they are `final`. Otherwise they only claim slots. */
  #issueTickets(chunk: Chunk, final: boolean): void {
    const { backend, queues } = this.#context;
    const values = this.#valuesFor(chunk);
    const sort = { count: chunk.rows, bits: values.bits, target: values.tickets, scratch: this.#layout.sortScratch };
    const sorts = final && !this.#job.hasDistinctKeys;
    if (sorts) values.tickets = sortInput(sort);
    this.#launch(this.#routines.tickets, Math.ceil(chunk.rows / GROUP_SIZE), values);
    if (sorts) queueSort(backend, queues.compute, sort);
  }

  /** Makes room if some row got no slot, and gives whether one did. */
  async #makeRoom(tried: Set<number>): Promise<boolean> {
    const report = await this.#readReport();
    if (!report[REPORT.noSlot]) return false;
    await makeRoom(this.#job, this.#context, report, tried);
    this.#context.queues.compute.fill(this.#layout.report + 4 * REPORT.noSlot, 0, 4);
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

  /** Queues a chunk's turns. If they send or emit, it also waits for them and collects their records. */
  async #runTurns(chunk: Chunk): Promise<void> {
    const { backend, queues, outboxes, settings } = this.#context;
    const { source } = this.#job;
    const lanes = Math.min(this.#layout.lanes, chunk.rows);
    const mostLongRuns = Math.min(
      Math.floor(chunk.rows / (settings.longRun + 1)),
      lanes,
      WARPS_PER_UNIT * backend.computeUnits,
    );
    for (;;) {
      const values = Object.assign(this.#valuesFor(chunk), await outboxes.buffersFor(source, chunk.rows));
      this.#job.onBegin?.();
      this.#launch(this.#routines.turns, Math.ceil(lanes / GROUP_SIZE), values);
      if (this.#routines.longRuns && mostLongRuns > 0) {
        this.#launch(this.#routines.longRuns, mostLongRuns, values);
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
    const { turns, longRuns } = this.#routines;
    if (report[REPORT.failed] === 0) return;
    await this.#job.onFailures(await this.#read(this.#layout.failures, 2 * report[REPORT.failed]), (failure) =>
      failure < LONG_RUN_FAILURES ? turns.error(failure) : longRuns!.error(failure - LONG_RUN_FAILURES),
    );
  }

  #readReport(): Promise<Uint32Array> {
    return this.#read(this.#layout.report, REPORT.words);
  }

  /** Reads words from the device, after all the kernels queued so far. */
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
