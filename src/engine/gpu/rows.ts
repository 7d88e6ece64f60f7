import type { Marker } from '../../device/backend.js';
import type { Routine } from '../../device/routine.js';
import { queueSort, sortInput, sortScratchBytes } from '../../kernels/radix-sort.js';
import { limitExceeded } from '../../schema/shape.js';
import { bytesOf } from '../../schema/storage.js';
import { REPORT } from '../code/report.js';
import { mayLackRoom } from '../code/row-source.js';
import { undoBytesOf } from '../plan.js';
import { reused } from '../reuse.js';
import { admitWindow, chunksOf, hostBytes, makeHeapRoom, storeArguments, type Chunk, type RowJob } from '../row-job.js';
import type { Take } from '../scratch.js';
import { failuresOf } from '../turn-reports.js';
import { LONG_RUN_FAILURES } from './long-runs.js';
import { makeRoom, type GpuRowContext, type Placed } from './row-context.js';
import { GROUP_SIZE, rowRoutines } from './row-kernels.js';
import { stopOnAbort } from './stop.js';

/** How many warps a multiprocessor runs at once, when each is a group of its own. */
const WARPS_PER_UNIT = 32;

/** Where a job's columns and working memory are on the device, and how many lanes there are undo logs for. */
function layOut(job: RowJob, { settings }: GpuRowContext, turns: Routine, take: Take) {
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

/**
 * Runs a large job of rows, in two sweeps over its chunks. The first copies keys in while earlier ones are looked up and
 * sorted, and changes no actor, so a bad key refuses the whole call. The second runs the turns while later arguments come
 * in and earlier replies go out. The bus is busy throughout. If it throws, work may be left in the queues.
 */
export async function runLargeJob(job: RowJob, context: GpuRowContext): Promise<void> {
  const { analysis, backend, outboxes, queues, routines, scratch, settings, stopWord, stores } = context;
  const { compute } = queues;
  const { source } = job;
  const shared = reused([source, rowRoutines, settings.longRun], () => rowRoutines(analysis, source, settings.longRun));
  const [turns, longRuns] = [routines.copyOf(shared.turns), shared.longRuns && routines.copyOf(shared.longRuns)];
  const layout = await scratch.carve((take) => layOut(job, context, turns, take));
  const [keys, ...args] = layout.leaves.slice(0, 1 + job.args.length);
  const hostReplies = layout.leaves.slice(1 + job.args.length).filter(({ part }) => typeof part !== 'number');
  const chunks = chunksOf({ first: 0, rows: job.rows }, settings.chunkRows);

  const allResident = (): boolean => source.types.every(({ id }) => stores[id].window === Infinity);
  const readReport = (): Promise<Uint32Array> => read(layout.report, REPORT.words);

  function copyIn(leaves: readonly Placed[], chunk: Chunk): Marker {
    for (const leaf of leaves) {
      if (typeof leaf.part !== 'number' && (leaf.perRow || chunk.first === 0))
        queues.copyIn.write(addressIn(leaf, chunk), hostBytes(leaf, chunk));
    }
    return queues.copyIn.mark();
  }

  function copyOut(chunk: Chunk): void {
    if (hostReplies.length > 0) queues.copyOut.waitFor(compute.mark());
    for (const leaf of hostReplies) queues.copyOut.read(hostBytes(leaf, chunk), addressIn(leaf, chunk));
  }

  /** The arguments that every kernel takes for a chunk, and the number of bits in an actor's number. */
  function valuesFor(chunk: Chunk) {
    let actors = 0;
    const firstActors = Object.fromEntries(
      source.types.map(({ id }) => [id, (actors += stores[id].slots.slotCount) - stores[id].slots.slotCount]),
    );
    if (actors > 2 ** 32)
      throw limitExceeded('The types that get messages have over 2³² slots in all. Use fewer dense keys.');
    // Named one by one: spreading the layout would take a fifth of the host's time for a call.
    const { report, failures, tickets, longRuns, undo } = layout;
    const { failureValues, lines } = context.reports.addresses;
    return {
      report,
      failures,
      longRuns,
      undo,
      lanes: Math.min(layout.lanes, chunk.rows),
      stores: storeArguments(source, stores),
      columns: job.columns(layout.leaves.map((leaf) => addressIn(leaf, chunk))),
      tickets: tickets + 8 * chunk.first,
      firstActors,
      stopWord: stopWord?.address,
      failureValues,
      lines,
      firstRow: chunk.first,
      rows: chunk.rows,
      now: job.now,
      bits: 32 - Math.clz32(actors - 1),
    };
  }

  function launch(routine: Routine, groups: number, values: object): void {
    compute.launch(routine.programOn(backend), groups, routine.arguments(values));
  }

  /** Queues the kernel that makes a chunk's tickets, and sorts them if they are `final`. Otherwise they only claim slots. */
  function issueTickets(chunk: Chunk, final: boolean): void {
    const values = valuesFor(chunk);
    const sort = { count: chunk.rows, bits: values.bits, target: values.tickets, scratch: layout.sortScratch };
    const sorts = final && !job.hasDistinctKeys;
    if (sorts) values.tickets = sortInput(sort);
    launch(routines.copyOf(shared.tickets), Math.ceil(chunk.rows / GROUP_SIZE), values);
    if (sorts) queueSort(backend, compute, sort);
  }

  /** Makes room if some row got no slot, and gives whether one did. */
  async function makeRoomIfLacking(tried: Set<number>): Promise<boolean> {
    const report = await readReport();
    if (!report[REPORT.noSlot]) return false;
    await makeRoom(job, context, report, tried);
    compute.fill(layout.report + 4 * REPORT.noSlot, 0, 4);
    return true;
  }

  /** Grows tables until every row has a final ticket, or until one starts to move actors to the host. */
  async function findSlots(): Promise<void> {
    const tried = new Set<number>();
    for (let final = true; ;) {
      const lacked = await makeRoomIfLacking(tried);
      if ((final && !lacked) || !allResident() || job.signal.aborted) return;
      final = !lacked;
      for (const chunk of chunks) issueTickets(chunk, final);
    }
  }

  async function runInWindows({ first, rows }: Chunk): Promise<void> {
    const tried = new Set<number>();
    for (let done = 0; done < rows && !job.signal.aborted;) {
      await compute.finished();
      const window = await admitWindow(job, stores, { first: first + done, rows: rows - done });
      issueTickets(window, true);
      if (await makeRoomIfLacking(tried)) continue;
      await runTurns(window);
      done += window.rows;
      tried.clear();
    }
  }

  /** Queues a chunk's turns. If they may lack room, it also waits for them and collects their records. */
  async function runTurns(chunk: Chunk): Promise<void> {
    const lanes = Math.min(layout.lanes, chunk.rows);
    const mostLongRuns = Math.min(
      Math.floor(chunk.rows / (settings.longRun + 1)),
      lanes,
      WARPS_PER_UNIT * backend.computeUnits,
    );
    for (;;) {
      const values = Object.assign(valuesFor(chunk), await outboxes.buffersFor(source, chunk.rows));
      job.onBegin?.();
      launch(turns, Math.ceil(lanes / GROUP_SIZE), values);
      if (longRuns && mostLongRuns > 0) {
        launch(longRuns, mostLongRuns, values);
        compute.fill(values.report + 4 * REPORT.longRuns, 0, 4);
      }
      if (!mayLackRoom(source)) return;

      const report = await readReport();
      if (report[REPORT.bufferFull]) {
        await outboxes.growBuffers(report);
        await makeHeapRoom(stores);
        compute.write(values.report, bytesOf(report.subarray(0, REPORT.longRuns)));
        continue;
      }
      await outboxes.collect(chunk.rows, report);
      await takeFailures(report);
      return compute.fill(values.report, 0, 4 * REPORT.longRuns);
    }
  }

  async function takeFailures(report: Uint32Array): Promise<void> {
    if (report[REPORT.failed] === 0) return;
    const [entries, values] = [
      await read(layout.failures, 2 * report[REPORT.failed]),
      await context.reports.takeValues(),
    ];
    const [ofShortRuns, ofLongRuns] = [failuresOf(turns, values), failuresOf(longRuns!, values)];
    await job.onFailures(entries, (failure) =>
      failure & LONG_RUN_FAILURES ? ofLongRuns(failure - LONG_RUN_FAILURES) : ofShortRuns(failure),
    );
  }

  /** Reads words from the device, after all the kernels queued so far. */
  async function read(address: number, count: number): Promise<Uint32Array> {
    const words = new Uint32Array(count);
    compute.read(bytesOf(words), address);
    await compute.finished();
    return words;
  }

  // Load these first, since loading waits for running kernels.
  for (const routine of [turns, longRuns]) routine?.programOn(backend);
  compute.fill(layout.report, 0, REPORT.words * 4);
  for (const chunk of chunks) {
    compute.waitFor(copyIn([keys], chunk));
    if (allResident()) issueTickets(chunk, true);
  }
  const argumentsIn = chunks.map((chunk) => copyIn(args, chunk));
  if (allResident()) await findSlots();
  else await job.checkKeys?.();

  using _ = stopOnAbort(job.signal, queues, layout.report);
  for (const [i, chunk] of chunks.entries()) {
    if (job.signal.aborted) break;
    compute.waitFor(argumentsIn[i]);
    await (allResident() ? runTurns(chunk) : runInWindows(chunk));
    copyOut(chunk);
  }
  if (!mayLackRoom(source)) await takeFailures(await readReport());
}

const addressIn = ({ address, rowBytes, perRow }: Placed, { first }: Chunk): number =>
  address + (perRow ? first * rowBytes : 0);
