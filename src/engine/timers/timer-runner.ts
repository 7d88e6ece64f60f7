import { Routine } from '../../device/routine.js';
import { decoderOf } from '../../schema/codec.js';
import { layoutOf } from '../../schema/layout.js';
import type { Shape } from '../../schema/shape.js';
import { viewOf } from '../../schema/storage.js';
import type { TimerSlice } from '../engine.js';
import type { Executor, RunnerContext } from '../executor.js';
import type { Records } from '../outbox/undelivered.js';
import { undoBytesOf, type TypePlan } from '../plan.js';
import { reused } from '../reuse.js';
import { Scratch } from '../scratch.js';
import { DueTimers } from './due-timers.js';
import { timerOrderOf, type TimerOrder } from './order.js';
import { isQuiet, LEFT, PROGRESS, serialTimersRoutine, type Progress } from './serial-kernel.js';

const decodeProgress = decoderOf(PROGRESS as Shape);

/** The first part of a slice of timers: what one lane has fired, and any batch that it has left to be run as rows. */
export interface Firing {
  /** The time of the batch that is under way. */
  readonly nowMs: number;
  /** The time reached, which is later once the pieces of a stretch have been gathered. */
  reachedMs: number;
  readonly hasFired: boolean;
  /** The kernel that left the round state. */
  readonly routine: Routine;
  pieces?: AsyncIterable<Records>;
}

/** Starts the batches of timers that are due. Their rounds are then finished as any batch's are. */
export class TimerRunner {
  readonly #context: RunnerContext;
  readonly #order: TimerOrder;
  readonly #routine: Routine;
  readonly #due: DueTimers;
  readonly #loud: readonly TypePlan[];
  #memory!: { progress: number; undo: number };

  constructor(context: RunnerContext, { laneLimits, timersAtOnce }: Executor) {
    const { analysis, routines } = context;
    const order = reused([analysis, timerOrderOf], () => timerOrderOf(analysis));
    const keys = [analysis, serialTimersRoutine, laneLimits.smallRound, laneLimits.allowance] as const;
    this.#context = context;
    this.#order = order;
    this.#routine = routines.get(keys, () => serialTimersRoutine(analysis, order, laneLimits));
    this.#due = new DueTimers(context, order, timersAtOnce);
    this.#loud = order.types.filter((type) => !isQuiet(analysis, type));
  }

  /** Builds its kernel and takes its memory now, so that the first timer is not late, and fires on a full device too. */
  async open(): Promise<this> {
    const { analysis, device, resources } = this.#context;
    this.#memory = await resources.use(new Scratch(device.backend)).carve((take) => ({
      progress: take(layoutOf(PROGRESS as Shape).bytes),
      undo: take(undoBytesOf(analysis.messages.recordTypes.map(({ type }) => type))),
    }));
    await this.#routine.programOn(device.backend).built;
    return this;
  }

  async start({ nowMs, untilMs }: TimerSlice, isFresh: boolean): Promise<Firing> {
    const { analysis, device, outboxes, stores, stopWord } = this.#context;
    const coldMsOf = (types: readonly TypePlan[]): number =>
      Math.min(...types.map(({ id }) => stores[id].coldTimers?.nextMs ?? Infinity));
    const values = {
      ...this.#memory,
      ...{ nowMs, untilMs, isFresh, coldMs: coldMsOf(this.#order.types), coldLoudMs: coldMsOf(this.#loud) },
      stores: stores.map((store) => store.argument()),
      roundBuffers: outboxes.argument(),
      stopWord: stopWord?.address,
      ...this.#context.reports.addresses,
    };
    // A turn that may be long must not run on the calling thread, where nothing could interrupt it.
    await device.run(analysis.isInterruptible ? Infinity : 0, (launch) => launch(this.#routine, 1, values));
    await outboxes.readState();
    if (analysis.roundsLog) await this.#context.reports.printLines();
    const bytes = await device.read(this.#memory.progress, layoutOf(PROGRESS as Shape).bytes);
    const progress = decodeProgress(viewOf(bytes), 0) as Progress;
    outboxes.countUsage(progress.rounds, progress.sends);

    const firing: Firing = {
      nowMs: progress.nowMs,
      reachedMs: progress.left === LEFT.timers ? progress.nowMs : Math.max(progress.nowMs, progress.toMs),
      hasFired: progress.batches > 0,
      routine: this.#routine,
    };
    if (progress.left === LEFT.index) await this.#due.updateIndices(untilMs);
    if (progress.left === LEFT.timers) firing.pieces = this.#piecesOf(progress, firing, untilMs);
    return firing;
  }

  async *#piecesOf(stretch: Progress, firing: Firing, untilMs: number): AsyncGenerator<Records> {
    const { toMs, pieces } = await this.#due.gather(stretch);
    // Even if the batch is cut short, some of its turns may have seen this time.
    firing.reachedMs = Math.max(firing.reachedMs, toMs);
    let fired = 0;
    for await (const piece of pieces) {
      fired += piece.count;
      yield piece;
    }
    // The bounds are still those of the timers that have fired, which one lane would take long to find out.
    await this.#due.updateIndices(toMs);
    for (const { id } of this.#order.types) await this.#context.stores[id].admitDue(untilMs, fired);
  }
}
