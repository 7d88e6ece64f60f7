import type { Routine } from '../device/routine.js';
import type { Pace } from './code/delivery.js';
import type { EventSink, MessageRouter, CallBatch } from './engine.js';
import type { PostOffice } from './outbox/post-office.js';
import type { RowRunner } from './row-job.js';
import type { ActorStore } from './store/actor-store.js';
import type { Analysis } from './analysis.js';
import type { Workbench } from './workbench.js';

/** What is the same on every device. */
export interface Parts {
  readonly analysis: Analysis;
  readonly bench: Workbench;
  /** By the id of their type. */
  readonly stores: readonly ActorStore[];
  readonly post: PostOffice;
  readonly sink: EventSink;
  readonly router: MessageRouter | undefined;
}

/** Why a lane of single calls could not finish a batch by itself. */
export type Halt =
  /** The call whose record starts at this word met an obstacle. */
  | { readonly obstacle: number; readonly record: number }
  /** The calls are over, and the ledger says what is left of their mail. */
  | 'mail';

/** Runs single calls, and their mail as far as one lane can. */
export interface CallLane {
  readonly routine: Routine;
  /** After an error: whether it is certain that none of the batch's calls ran. */
  readonly ranNothing?: boolean;
  /** Each gives nothing once the batch is over, and a promise only if it has to wait. */
  start(batch: CallBatch): Halt | undefined | Promise<Halt | undefined>;
  /** After an obstacle. With `skip`, the call that met it is not run, and has the obstacle as its failure. */
  resume(skip: boolean): Halt | undefined | Promise<Halt | undefined>;
  /** Settles once none of its kernels is running. Memory may move only between this, or a halt, and the next start. */
  pause(): Promise<void>;
}

/** What one kind of device provides. */
export interface Executor extends AsyncDisposable {
  readonly calls: CallLane;
  readonly rows: RowRunner;
  readonly pace: Pace;
  /** Called before the first batch, once any lanes that these replace have been disposed of. */
  open(): Promise<void>;
}
