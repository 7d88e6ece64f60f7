import type { Routine } from '../device/routine.js';
import type { LaneLimits } from './code/delivery.js';
import type { EventSink, MessageRouter, CallBatch } from './engine.js';
import type { Outboxes } from './outbox/outboxes.js';
import type { RowRunner } from './row-job.js';
import type { ActorStore } from './store/actor-store.js';
import type { Analysis } from './analysis.js';
import type { EngineDevice } from './engine-device.js';

/** What is the same on every device. */
export interface RunnerContext {
  readonly analysis: Analysis;
  readonly device: EngineDevice;
  /** By the id of their type. */
  readonly stores: readonly ActorStore[];
  readonly outboxes: Outboxes;
  readonly sink: EventSink;
  readonly router: MessageRouter | undefined;
}

/** Why a lane of single calls could not finish a batch by itself. */
export type Halt =
  /** The call whose record starts at this word met a stall. */
  | { readonly stall: number; readonly record: number }
  /** The calls are over, and the roundState says what is left of their messages. */
  | 'messages';

/** Runs single calls, and their messages as far as one lane can. */
export interface CallRunner {
  readonly routine: Routine;
  /** After an error: whether it is certain that none of the batch's calls ran. */
  readonly ranNothing?: boolean;
  /** Each gives nothing once the batch is over, and a promise only if it has to wait. */
  start(batch: CallBatch): Halt | undefined | Promise<Halt | undefined>;
  /** After a stall. With `skip`, the call that met it is not run, and has the stall as its failure. */
  resume(skip: boolean): Halt | undefined | Promise<Halt | undefined>;
  /** Settles once none of its kernels is running. Memory may move only between this, or a halt, and the next start. */
  pause(): Promise<void>;
}

/** What one kind of device provides. */
export interface Executor extends AsyncDisposable {
  readonly calls: CallRunner;
  readonly rows: RowRunner;
  readonly laneLimits: LaneLimits;
  /** Called before the first batch, once any lanes that these replace have been disposed of. */
  open(): Promise<void>;
}
