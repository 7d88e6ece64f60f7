import { GpuActorsError } from '../../base/errors.js';
import { isOutOfMemory } from '../../device/allocator.js';
import { Routine } from '../../device/routine.js';
import { viewOf } from '../../schema/storage.js';
import { drainRoutine, STATUS } from '../code/delivery.js';
import { messageSource } from '../code/row-source.js';
import type { BatchUsage } from '../engine.js';
import type { Executor, RunnerContext } from '../executor.js';
import { undoBytesOf, type Limits, type TypePlan } from '../plan.js';
import { reused } from '../reuse.js';
import { makeHeapRoom } from '../row-job.js';
import { Scratch } from '../scratch.js';
import { STALL } from '../stall.js';
import { storedKeys } from '../store/stored-keys.js';
import { failuresOf, hasValues } from '../turn-reports.js';
import { messageAt, Undelivered, type Records } from './undelivered.js';

/** What became of a batch's sent messages. */
export interface RoundsOutcome {
  failedSends: number;
  /** The error for the limit or the lack of memory that kept some of them from running, if any. */
  excess?: GpuActorsError;
}

/** How a batch comes to its rounds. */
export interface RoundsStart {
  readonly now: number;
  /** Once it is aborted, the messages that are left are dropped. */
  readonly signal: AbortSignal;
  /** The kernel that left the round state, and so knows any failure in it. */
  readonly stoppedIn?: Routine;
  /** Timers, which run as rows before anything else. */
  readonly pieces?: AsyncIterable<Records>;
}

/**
 * Answers still run for this many rounds once a batch's other messages are being dropped. The second is for the answers to
 * what the first one's turns sent. There has to be an end, since an answer may try its message again.
 */
const LATE_ROUNDS = 2;

const NEVER = new AbortController().signal;

const abandonedError = (): GpuActorsError =>
  new GpuActorsError(
    'TIMEOUT',
    'This message was dropped, since every call of its batch had been given up. Allow more time with timeoutMs.',
  );

/** Runs one batch's rounds of sent messages after its calls: small rounds on one lane, and large ones as rows. */
export class Rounds {
  readonly #context: RunnerContext;
  readonly #executor: Executor;
  readonly #undo: Scratch;
  readonly #start: RoundsStart;
  readonly #source: ReturnType<typeof messageSource>;
  readonly #undelivered: Undelivered;
  #excess: GpuActorsError | undefined;
  /** Why every message from now on is dropped, and how many rounds were added to the count to keep the device from running them. */
  #cutOff: { error: GpuActorsError; skipped: number } | undefined;
  #lateRounds = 0;

  constructor(context: RunnerContext, executor: Executor, undo: Scratch, start: RoundsStart) {
    this.#context = context;
    this.#executor = executor;
    this.#undo = undo;
    this.#start = start;
    this.#source = reused([context.analysis, messageSource], () => messageSource(context.analysis));
    this.#undelivered = new Undelivered(context);
  }

  /** Resumes from the outboxes' state. */
  async run(): Promise<RoundsOutcome> {
    const { outboxes, sink } = this.#context;
    const { letters } = this.#undelivered;
    try {
      await this.#runAll();
      await outboxes.flushEvents();
    } finally {
      outboxes.state.rounds -= this.#cutOff?.skipped ?? 0;
      letters.missed += outboxes.state.dropped;
      letters.flushTo(sink);
    }
    return { failedSends: letters.count + letters.missed, excess: this.#excess };
  }

  async #runAll(): Promise<void> {
    const { outboxes } = this.#context;
    const [{ state }, { signal, pieces }] = [outboxes, this.#start];
    let routine = this.#start.stoppedIn;
    if (pieces) {
      outboxes.countUsage(state.rounds, state.sends);
      Object.assign(state, { status: STATUS.betweenRounds, rounds: 0, sends: 0 });
      for await (const piece of pieces) if (!signal.aborted) await this.#runAsRows(piece, true);
    }
    while (state.status !== STATUS.done) {
      if (state.status === STATUS.failed) {
        const address = outboxes.messageAddress('this', state.cursor++);
        const failureOf = hasValues(state.failure)
          ? await this.#context.reports.failuresOf(routine!)
          : failuresOf(routine!);
        await this.#undelivered.addFailed(address, Uint32Array.of(0, state.failure), failureOf);
      }
      if (signal.aborted && !this.#cutOff) await this.#cut(abandonedError());
      if (state.status === STATUS.betweenRounds && !(await this.#beginRound())) break;
      const isLarge = state.status === STATUS.betweenRounds && state.count > this.#executor.laneLimits.smallRound;
      try {
        await this.#makeRoom(isLarge);
      } catch (error) {
        if (!isOutOfMemory(error)) throw error;
        this.#excess ??= error as GpuActorsError;
        await this.#cut(error as GpuActorsError);
        continue;
      }
      if (!isLarge) routine = await this.#drain();
      else await this.#runAsRows({ address: outboxes.messageAddress('this', 0), count: (state.cursor = state.count) });
    }
  }

  /** Removes the cause of a stall, or makes sure that a large round with answers has room for its actors. If it throws, nothing more has run. */
  async #makeRoom(isLarge: boolean): Promise<void> {
    const { outboxes, device, stores, analysis } = this.#context;
    const [{ status, cursor, count }, { stride }] = [outboxes.state, analysis.messages];
    const readRest = (most = Infinity) =>
      device.read(outboxes.messageAddress('this', cursor), Math.min(most, count - cursor) * stride);
    if (status === STALL.messagesFull || status === STALL.eventsFull) {
      await outboxes.makeRoom(status);
    } else if (status === STALL.heapFull) {
      await makeHeapRoom(stores);
      for (const store of stores)
        await store.prefetch(async () => this.#keysOf(await readRest(store.window), store.type));
    } else if (status === STALL.noSlot) {
      const records = await readRest();
      const store = stores[messageAt(analysis.messages, viewOf(records), 0).type.id];
      await store.makeRoom(false);
      await store.admit(() => this.#keysOf(records.subarray(0, store.window * stride), store.type));
    } else if (isLarge && analysis.hasAnswers) {
      for (const type of this.#source.types)
        await stores[type.id].secureRoom(count, async () => this.#keysOf(await readRest(), type));
    }
  }

  /** Runs small rounds on one lane until the host is needed again. Gives the kernel, which numbers its own failures. */
  async #drain(): Promise<Routine> {
    const { analysis, device, outboxes, routines, stores, stopWord } = this.#context;
    const { laneLimits } = this.#executor;
    const keys = [analysis, drainRoutine, laneLimits.smallRound, laneLimits.allowance] as const;
    const routine = routines.get(keys, () => drainRoutine(analysis, laneLimits));
    // Lets timers run: on a CPU nothing else here yields to the event loop.
    await new Promise<void>((resolve) => device.clock.immediate(resolve));
    await outboxes.writeState();
    const values = {
      undo: await this.#undo.reserve(undoBytesOf(this.#source.types)),
      stores: stores.map((store) => store.argument()),
      roundBuffers: outboxes.argument(),
      stopWord: stopWord?.address,
      ...this.#context.reports.addresses,
      now: this.#start.now,
    };
    // A turn that may be long must not run on the calling thread, where nothing could interrupt it.
    await device.run(this.#source.isInterruptible ? Infinity : 0, (launch) => launch(routine, 1, values));
    await outboxes.readState();
    if (analysis.roundsLog) await this.#context.reports.printLines();
    return routine;
  }

  /** Drops the rest of this round, and has all later messages dropped too. The second time, it spares no answer. */
  async #cut(error: GpuActorsError): Promise<void> {
    const { outboxes, analysis } = this.#context;
    const { state } = outboxes;
    const skipped = Math.max(0, analysis.plan.limits.rounds - state.rounds);
    const rest = { address: outboxes.messageAddress('this', state.cursor), count: state.count - state.cursor };
    const keepsAnswers = analysis.hasAnswers && !this.#cutOff;
    this.#cutOff ??= { error, skipped };
    Object.assign(state, { status: STATUS.betweenRounds, cursor: state.count, rounds: state.rounds + skipped });
    await outboxes.accept(await this.#undelivered.drop(rest, error, keepsAnswers));
  }

  /** Starts the next round, after applying the limits and routing. Gives whether it has any messages to run here. */
  async #beginRound(): Promise<boolean> {
    const { outboxes, analysis } = this.#context;
    const [{ state }, { limits }] = [outboxes, analysis.plan];
    const outOfRounds = state.rounds >= limits.rounds;
    const allowed = outOfRounds ? 0 : Math.min(state.posted, limits.sends - state.sends);
    if (allowed < state.posted) {
      const error = this.#cutOff?.error ?? limitError(limits, outOfRounds ? 'rounds' : 'sends');
      const excess = { address: outboxes.messageAddress('next', allowed), count: state.posted - allowed };
      const isInTime = this.#lateRounds++ < LATE_ROUNDS && state.rounds < limits.rounds + LATE_ROUNDS;
      const answers = await this.#undelivered.drop(excess, error, analysis.hasAnswers && isInTime);
      if (!this.#cutOff) this.#excess ??= error;
      state.posted = allowed;
      await outboxes.accept(answers);
    }
    const usage = { rounds: state.rounds + 1, sends: state.sends + allowed };
    const count = this.#context.router && state.posted > 0 ? await this.#route(state.posted, usage) : state.posted;
    Object.assign(state, { side: 1 - state.side, cursor: 0, count, posted: 0, ...usage });
    return count > 0;
  }

  async #route(count: number, usage: BatchUsage): Promise<number> {
    const { outboxes, device, analysis, router } = this.#context;
    const address = outboxes.messageAddress('next', 0);
    const records = await device.read(address, count * analysis.messages.stride);
    const bytes = router!.route(analysis.messages, records, usage);
    if (bytes > 0 && bytes < records.length) await device.write(address, records.subarray(0, bytes));
    return bytes / analysis.messages.stride;
  }

  /** If it is interrupted, any of its messages may have run, so none is reported. With answers, it therefore never is. */
  async #runAsRows({ address, count }: Records, areTimers = false): Promise<void> {
    const { outboxes, device, analysis } = this.#context;
    const { stride } = analysis.messages;
    await outboxes.flushEvents();
    await this.#executor.runRows({
      source: this.#source,
      rows: count,
      areTimers,
      now: this.#start.now,
      signal: analysis.hasAnswers ? NEVER : this.#start.signal,
      keys: { part: address, rowBytes: stride, perRow: true },
      args: [],
      replies: [],
      columns: ([first]) => first,
      keysOf: async (type, { first, rows }) =>
        this.#keysOf(await device.read(address + first * stride, rows * stride), type),
      onFailures: (entries, failureOf) => this.#undelivered.addFailed(address, entries, failureOf),
    });
    outboxes.endRound();
  }

  #keysOf(records: Uint8Array, type: TypePlan): Uint32Array {
    const [format, view, offsets] = [this.#context.analysis.messages, viewOf(records), [] as number[]];
    for (let at = 0; at < records.length; at += format.stride)
      if (messageAt(format, view, at).type === type) offsets.push(at + type.outboxKeyOffset);
    return storedKeys(type, records, offsets);
  }
}

const limitError = (limits: Limits, limit: 'rounds' | 'sends'): GpuActorsError =>
  new GpuActorsError(
    'LIMIT_EXCEEDED',
    `A batch may have ${limits[limit]} ${limit === 'rounds' ? 'rounds of messages' : 'sent messages'}. ` +
      `End the chain of sends sooner, or raise limits.${limit}.`,
  );
