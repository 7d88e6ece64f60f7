import { GpuActorsError } from '../base/errors.js';
import { DisposableStack } from '../base/lifecycle.js';
import { hasCode } from '../device/checks.js';
import { AbandonmentWatch } from './abandonment.js';
import type { Analysis } from './analysis.js';
import { bulkJob, sourceOf } from './bulk-job.js';
import { KEY_OFFSET } from './call-record.js';
import { STATUS } from './code/delivery.js';
import type {
  BatchUsage,
  BulkCall,
  BulkOutcome,
  CallBatch,
  IncomingMessages,
  RowFailure,
  TimerOutcome,
  TimerSlice,
} from './engine.js';
import type { Executor, Halt, MakeExecutor, RunnerContext } from './executor.js';
import type { Heap } from './heap/heap.js';
import type { TurnHost } from './js/turn-host.js';
import { Outboxes } from './outbox/outboxes.js';
import { Rounds, type RoundsStart } from './outbox/rounds.js';
import type { Method } from './plan.js';
import { LoadedRoutines, reused } from './reuse.js';
import { partOf } from './row-job.js';
import { Scratch, unlessOutOfMemory } from './scratch.js';
import { failedSendsOf, sendsJob, type SendsJob } from './sends-job.js';
import { STALL } from './stall.js';
import { Stalls } from './stalls.js';
import { StopWord } from './stop-word.js';
import { TimerRunner, type Firing } from './timers/timer-runner.js';
import { turnError, type TurnErrors } from './turn-errors.js';
import { TurnReports } from './turn-reports.js';

const NO_USAGE: BatchUsage = { rounds: 0, sends: 0 };
const NO_RECORDS = new Int32Array(0);

/** Rows write their lines in any order, so those are printed once their job has ended. */
const printingLines = (executor: Executor, reports: TurnReports): Executor => ({
  ...executor,
  runRows: (job) => (job.source.logs ? executor.runRows(job).then(() => reports.printLines()) : executor.runRows(job)),
});

const interrupted = ({ label }: Method): GpuActorsError =>
  new GpuActorsError('TIMEOUT', `${label} was interrupted, and changed nothing. Allow more time with timeoutMs.`);

/** Runs each batch, from its calls to its last round of sent messages, with one set of handlers. */
export class BatchRunner {
  readonly analysis: Analysis;
  readonly executor: Executor;
  /** Present only on the `js` device. */
  host: TurnHost | undefined;
  readonly #context: RunnerContext;
  /** The undo log of the lane that runs small rounds. */
  readonly #undo: Scratch;
  #timers: TimerRunner | undefined;
  readonly #stalls: Stalls;
  readonly #heaps: readonly Heap[];

  static open(
    shared: Pick<RunnerContext, 'analysis' | 'device' | 'stores' | 'sink' | 'router'>,
    makeExecutor: MakeExecutor,
  ): Promise<BatchRunner> {
    const { analysis, device, stores, sink } = shared;
    const resources = new DisposableStack();
    return resources.closeOnError(async () => {
      for (const { type, slots } of stores) if (analysis.draws[type.id]) await slots.countDraws();
      const outboxes = await resources.use(new Outboxes(analysis, device, sink)).open();
      const stopWord = analysis.isInterruptible ? resources.use(await StopWord.allocate(device.backend)) : undefined;
      const reports = await TurnReports.open(analysis, device, resources);
      const turns = analysis.plan.runsInV8 ? await import('./js/turn-host.js') : undefined;
      const host = turns && resources.use(new turns.TurnHost({ ...shared, reports }));
      const routines = resources.use(new LoadedRoutines(device.backend, host?.hostOf.bind(host)));
      const context = { ...shared, outboxes, stopWord, reports, routines, resources };
      const runner = new BatchRunner(context, printingLines(await makeExecutor(context), reports));
      runner.host = host;
      if (stores.some(({ type }) => type.timers.length > 0))
        runner.#timers = await new TimerRunner(context, runner.executor).open();
      return runner;
    });
  }

  private constructor(context: RunnerContext, executor: Executor) {
    this.analysis = context.analysis;
    this.executor = executor;
    this.#context = context;
    this.#heaps = context.stores.flatMap(({ heap }) => heap ?? []);
    this.#stalls = new Stalls(context, executor);
    this.#undo = context.resources.use(new Scratch(context.device.backend));
  }

  runCalls(batch: CallBatch): Promise<void> | undefined {
    const halt = this.executor.calls.start(batch);
    return halt ? this.#finishCalls(batch, halt).then(() => this.#trimIfDue()) : this.#trimIfDue();
  }

  /** For the batches that are too small to be worth waiting for the device to say whether that is due. */
  #trimIfDue(): Promise<void> | undefined {
    const isDue = this.#heaps.length > 0 && this.#heaps.some(({ room }) => room.isTrimDue);
    return isDue ? this.executor.calls.pause().then(() => this.#trimHeaps()) : undefined;
  }

  async #trimHeaps(): Promise<void> {
    for (const heap of this.#heaps) await heap.trim();
  }

  runSends(batch: CallBatch): number | Promise<number> {
    const { sendsAsRows } = this.executor;
    // No record is under 16 bytes.
    if (batch.byteLength >= 16 * sendsAsRows) {
      const cancellation = new AbortController();
      const job = sendsJob(this.analysis, batch, sendsAsRows, cancellation.signal);
      if (job) return this.#runSendsAsRows(batch, job, cancellation);
    }
    return this.#runSendsInOrder(batch);
  }

  #runSendsInOrder(batch: CallBatch): number | Promise<number> {
    const { calls } = this.executor;
    let failed = 0;
    const report = (): void => {
      if (!calls.noneFailed) failed = this.#reportFailedSends(batch, (...failure) => this.callError(...failure));
    };
    const halt = calls.start(batch);
    if (halt) return this.#finishCalls(batch, halt, report).then(() => failed);
    report();
    return failed;
  }

  async #runSendsAsRows(batch: CallBatch, job: SendsJob, cancellation: AbortController): Promise<number> {
    const { outboxes } = this.#context;
    await this.executor.calls.pause();
    // Rows that run out of room lose what the earlier ones sent, whereas one lane fails only the calls to new actors.
    if (this.analysis.hasAnswers && !(await unlessOutOfMemory(this.#secureRoom(job))))
      return this.#runSendsInOrder(batch);
    outboxes.beginBatch();
    const watch = this.#watch(() => (batch.abandoned && cancellation.abort(), batch.abandoned));
    try {
      await this.executor.runRows(job);
      const failed = this.#reportFailedSends(batch, (failure, method, records, offset, errors) =>
        errors!.of(job.failureOf(failure), method, records, offset + KEY_OFFSET),
      );
      outboxes.state.status = STATUS.betweenRounds;
      if (job.source.sends || job.source.emits) await this.#runRounds({ now: batch.now }, watch);
      return failed;
    } catch (error) {
      throw await this.#cutShort(error, true);
    } finally {
      watch.close();
      await this.#reopenHeaps();
    }
  }

  async #secureRoom({ source, rows, keysOf }: SendsJob): Promise<true> {
    for (const type of source.types)
      await this.#context.stores[type.id].secureRoom(rows, () => keysOf(type, { first: 0, rows }));
    return true;
  }

  #reportFailedSends(batch: CallBatch, errorOf: BatchRunner['callError']): number {
    return failedSendsOf(this.analysis.plan, batch, errorOf).flushTo(this.#context.sink);
  }

  callError(failure: number, method: Method, records: DataView, offset: number, errors?: TurnErrors): GpuActorsError {
    if (failure === STALL.noSlot) return this.#stalls.shortages.get(method.type)!;
    if (failure === STALL.interrupted) return reused([method, interrupted], () => interrupted(method));
    const turn = [this.executor.calls.failureOf(failure), method, records, offset + KEY_OFFSET] as const;
    return errors ? errors.of(...turn) : turnError(...turn);
  }

  /** Gives the number of dead letters among what the calls sent. `onCallsRun` comes before any of those. */
  async #finishCalls(
    batch: CallBatch,
    first: Halt | Promise<Halt | undefined>,
    onCallsRun?: () => void,
  ): Promise<number> {
    const { outboxes, stopWord } = this.#context;
    const { calls } = this.executor;
    const isAbandoned = (): boolean => batch.abandoned;
    const watch = stopWord && this.#watch(isAbandoned);
    outboxes.beginBatch();
    try {
      const hasMessages = await this.#stalls.finishCalls(batch, first);
      onCallsRun?.();
      if (!hasMessages) return 0;
      await outboxes.readState();
      return await this.#runRounds({ now: batch.now, stoppedIn: calls.routine }, watch ?? this.#watch(isAbandoned));
    } catch (error) {
      throw await this.#cutShort(error, !calls.ranNothing);
    } finally {
      watch?.close();
      await this.#reopenHeaps();
    }
  }

  runBulk(call: BulkCall): BulkOutcome | Promise<BulkOutcome> {
    const { calls, smallBulk } = this.executor;
    const { id } = call.method;
    if (call.done) return this.#runRows(call, call.done.rows, call.done.errors);
    const errors: RowFailure[] = [];
    const done = smallBulk?.run(call, call.replies, call.now, errors) ?? 0;
    if (done < call.rows) return this.#runRows(call, done, errors);
    // A batch with no calls runs the rounds that are waiting.
    const rest = this.analysis.sends[id] || this.analysis.emits[id] ? new EmptyBatch(call) : undefined;
    const halt = rest && calls.start(rest);
    const end = (failedSends: number): BulkOutcome | Promise<BulkOutcome> =>
      this.#trimIfDue()?.then(() => ({ errors, failedSends })) ?? { errors, failedSends };
    return halt ? this.#finishCalls(rest, halt).then(end) : end(0);
  }

  /** Runs a bulk call from row `start` on. */
  async #runRows(call: BulkCall, start: number, errors: RowFailure[]): Promise<BulkOutcome> {
    const { device, stores, outboxes } = this.#context;
    const { type, message } = call.method;
    await this.executor.calls.pause();
    const source = sourceOf(this.analysis, call.method);
    const progress = { rows: start };
    let begun = false;
    outboxes.beginBatch();
    const job = { ...bulkJob(call, source, device, errors), onBegin: () => void (begun = true) };
    const store = stores[type.id];
    const window = message.readonly && !call.isToAll ? store.readonlyWindow : Infinity;
    if (call.rows > window) await job.checkKeys?.();
    const isAbandoned = (): boolean => call.signal.aborted;
    const watch = source.isInterruptible ? this.#watch(isAbandoned) : undefined;
    try {
      await this.#stalls.resumeBulk(call, job, progress, errors);
      const done = progress.rows;
      if (done > 0) await outboxes.readState().then(() => outboxes.flushEvents());
      for (let first = done; first < call.rows && !(first > 0 && call.signal.aborted); first += window) {
        const part =
          call.rows > window || done > 0 ? partOf(job, { first, rows: Math.min(window, call.rows - first) }) : job;
        if (!call.isToAll || store.coldRecords)
          await store.secureRoom(part.rows, () => part.keysOf(type, { first: 0, rows: part.rows }));
        await this.executor.runRows(part);
      }
      let failedSends = 0;
      if (source.sends || source.emits) {
        outboxes.state.status = STATUS.betweenRounds;
        failedSends = await this.#runRounds({ now: call.now }, watch ?? this.#watch(isAbandoned));
      }
      for (const each of stores) if (each.mayBeOversized) await each.trim();
      await this.#trimHeaps();
      return { errors, failedSends };
    } catch (error) {
      throw await this.#cutShort(error, begun || progress.rows > 0);
    } finally {
      watch?.close();
      await this.#reopenHeaps();
    }
  }

  async runMessages({ records, usage, now, isDropped, isAbandoned }: IncomingMessages): Promise<number> {
    const { outboxes } = this.#context;
    await this.executor.calls.pause();
    outboxes.beginBatch();
    let [{ sends }, failedSends] = [usage, 0];
    let failure: unknown;
    // Shards keep order only for each sender and receiver, so a piece can run with all that it causes before the next.
    for (const piece of await outboxes.piecesOf(records)) {
      const [{ state }, watch] = [outboxes, this.#watch(isAbandoned)];
      if (isDropped) watch.cutOff.abort();
      Object.assign(state, { status: STATUS.betweenRounds, rounds: usage.rounds, sends });
      try {
        await outboxes.accept(piece);
        // The shards that sent these messages have counted them already.
        failedSends += await this.#runRounds({ now }, watch, { rounds: usage.rounds, sends: sends + state.posted });
      } catch (error) {
        watch.close();
        failure = await this.#cutShort(error, true);
        if (!hasCode(failure, 'PARTLY_APPLIED')) break;
      }
      [sends, isDropped] = [state.sends, watch.cutOff.signal.aborted];
    }
    await this.#reopenHeaps();
    if (failure) throw failure;
    return failedSends;
  }

  /** `isFresh` is false if it goes on with timers that the last slice left overdue. */
  async runTimers(slice: TimerSlice, isFresh: boolean): Promise<TimerOutcome> {
    await this.executor.calls.pause();
    this.#context.outboxes.beginBatch();
    const watch = this.#watch(slice.isAbandoned);
    let firing: Firing | undefined;
    let failure: unknown;
    try {
      firing = await this.#timers!.start(slice, isFresh);
      const { nowMs: now, routine: stoppedIn, pieces } = firing;
      // No call is there to be rejected, so only the dead letters tell of messages that could not run.
      const { excess } = await this.#countedRounds({ now, stoppedIn, pieces }, watch);
      await this.#context.outboxes.endBatch(Boolean(excess) || watch.cutOff.signal.aborted);
      if (firing.hasFired) await this.#trimHeaps();
    } catch (error) {
      failure = await this.#cutShort(error, false);
    } finally {
      watch.close();
      await this.#reopenHeaps();
    }
    return { nowMs: firing?.reachedMs ?? slice.nowMs, hasFired: firing?.hasFired ?? true, failure };
  }

  /** A heap that could not grow fails turns only until the end of the batch, since memory may be freed by the next. */
  async #reopenHeaps(): Promise<void> {
    for (const heap of this.#heaps) {
      // This fails only if the device is lost, which the batch's own outcome or the next one's then says.
      if (heap.isRestricted)
        await this.executor.calls
          .pause()
          .then(() => heap.reopen())
          .catch(() => {});
    }
  }

  #watch(isAbandoned: () => boolean): AbandonmentWatch {
    const { device, stopWord, analysis } = this.#context;
    return new AbandonmentWatch(device.clock, stopWord, isAbandoned, analysis.hasAnswers);
  }

  /** Runs what is left of a batch's rounds, closes `watch`, and gives the number of dead letters. */
  async #runRounds(start: Omit<RoundsStart, 'signal'>, watch: AbandonmentWatch, before?: BatchUsage): Promise<number> {
    const { failedSends, excess } = await this.#countedRounds(start, watch, before);
    if (excess) throw excess;
    await this.#context.outboxes.endBatch(watch.cutOff.signal.aborted);
    return failedSends;
  }

  async #countedRounds(start: Omit<RoundsStart, 'signal'>, watch: AbandonmentWatch, before = NO_USAGE) {
    const { outboxes } = this.#context;
    const rounds = new Rounds(this.#context, this.executor, this.#undo, { ...start, signal: watch.cutOff.signal });
    const outcome = await rounds.run().finally(() => watch.close());
    outboxes.countUsage(outboxes.state.rounds - before.rounds, Math.max(0, outboxes.state.sends - before.sends));
    return outcome;
  }

  /** Drops a failed batch's remaining messages, and gives the error to reject its calls with. */
  async #cutShort(cause: unknown, begun: boolean): Promise<unknown> {
    // This fails too if the device is lost, and then `cause` already says so.
    await this.#context.outboxes.endBatch(true).catch(() => {});
    await this.#context.reports.endEarly().catch(() => {});
    if (!begun || !(cause instanceof GpuActorsError) || !['OUT_OF_MEMORY', 'LIMIT_EXCEEDED'].includes(cause.code))
      return cause;
    return new GpuActorsError(
      'PARTLY_APPLIED',
      `Some of this batch's messages ran, and the rest were dropped. ${cause.message}`,
      { cause },
    );
  }

  close(): Promise<void> {
    return this.#context.resources.close();
  }
}

/** Stands for a bulk call whose rows have run, while what they sent does. */
class EmptyBatch implements CallBatch {
  readonly words = NO_RECORDS;
  readonly byteLength = 0;
  readonly now: number;
  readonly #call: BulkCall;

  constructor(call: BulkCall) {
    this.now = call.now;
    this.#call = call;
  }

  get abandoned(): boolean {
    return this.#call.signal.aborted;
  }
}
