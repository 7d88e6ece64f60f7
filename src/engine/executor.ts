// The interface between the engine's shared logic and its two implementations, in `cpu/` and `gpu/`.

import type { DisposableStack } from '../base/lifecycle.js';
import type { Routine } from '../device/routine.js';
import type { Analysis } from './analysis.js';
import type { LaneLimits } from './code/delivery.js';
import type { BulkCall, BulkRows, CallBatch, EventSink, InlineRunner, MessageRouter, RowFailure } from './engine.js';
import type { EngineDevice } from './engine-device.js';
import type { Outboxes } from './outbox/outboxes.js';
import type { LoadedRoutines } from './reuse.js';
import type { RowJob } from './row-job.js';
import type { StopWord } from './stop-word.js';
import type { ActorStore } from './store/actor-store.js';
import type { FailureOf, TurnReports } from './turn-reports.js';

/** What the parts of a batch runner share. */
export interface RunnerContext {
  readonly analysis: Analysis;
  readonly device: EngineDevice;
  /** By the id of their type. */
  readonly stores: readonly ActorStore[];
  readonly outboxes: Outboxes;
  readonly sink: EventSink;
  readonly router: MessageRouter | undefined;
  /** Present only if some method is interruptible. */
  readonly stopWord: StopWord | undefined;
  readonly reports: TurnReports;
  readonly routines: LoadedRoutines;
  /** Released when the runner closes, which is also when its handlers are replaced. */
  readonly resources: DisposableStack;
}

/** Why a batch of single calls needs the host. */
export type Halt =
  /** The call whose record starts at this word has stalled. */
  | { readonly stall: number; readonly record: number }
  /** The calls have run, and the round state says which of their sent messages are left. */
  | 'messages';

/** Runs single calls, and as many of the messages that they send as one lane can. */
export interface CallRunner {
  readonly routine: Routine;
  /** Reads the failures in the records of the last batch. */
  readonly failureOf: FailureOf;
  /** After an error: whether it is certain that none of the batch's calls ran. */
  readonly ranNothing?: boolean;
  /** Whether it is certain that none of the last batch's calls failed. */
  readonly noneFailed?: boolean;
  /** Gives nothing if the batch has finished, and a promise only if it has to wait. */
  start(batch: CallBatch): Halt | undefined | Promise<Halt | undefined>;
  /** Goes on after a stall. With `skip`, the stalled call is not run again, and has the stall as its failure. */
  resume(skip: boolean): Halt | undefined | Promise<Halt | undefined>;
  /** Settles once none of its kernels is running. Memory may move only between this, or a halt, and the next start. */
  pause(): Promise<void>;
}

/** Runs a bulk call at once, on the calling thread. */
export interface SmallBulkRunner {
  /** What the last run stopped for, if that was a stall, and otherwise 0. */
  readonly stall: number;
  /**
   * Runs as many rows from `first` on as it can, which is none for a call that is not small, and gives where they end. It
   * fills in their replies, adds their failures in order, and leaves what they sent and emitted in the round state.
   */
  run(call: BulkRows, replies: BulkCall['replies'], now: number, errors: RowFailure[], first?: number): number;
}

/** Runs turns on one kind of device. */
export interface Executor {
  readonly calls: CallRunner;
  readonly smallBulk?: SmallBulkRunner;
  readonly inline?: InlineRunner;
  readonly laneLimits: LaneLimits;
  /** From how many sends a batch runs faster as rows than as single calls. */
  readonly sendsAsRows: number;
  /** The most timers that are gathered and sorted at a time. */
  readonly timersAtOnce: number;
  /** Runs a job to its end, and leaves the messages that it sent in the outboxes. */
  runRows(job: RowJob): Promise<void>;
  /** Called before the first batch, once any executor that this one replaces has closed. */
  open?(): Promise<void>;
}

export type MakeExecutor = (context: RunnerContext) => Promise<Executor>;
