import { unstoredError, type CallOptions, type Expiry } from '../../base/deadline.js';
import type { GpuActorsError } from '../../base/errors.js';
import type { PendingCall } from '../../base/pending-call.js';
import type { HostMemory } from '../../device/backend.js';
import type { WorkOrder } from '../../device/work-order.js';
import type { DeadLetter } from '../../engine/dead-letters.js';
import type { RecordType } from '../../engine/plan.js';
import type { ActorShape } from '../../schema/contract.js';
import { localArrays, type BorrowedColumns, type DeviceArrays } from '../borrowed-columns.js';
import { BatchContext, SingleCalls } from '../call-batch.js';
import type { Endpoint } from '../call-records.js';
import type { OutputGate } from '../durable/output-gate.js';
import { LongTextPacker } from '../long-text.js';
import type { Operation } from '../operations.js';
import { layoutIn, type ActorPort, type TypeLayout } from '../port.js';
import { stopCore, type Core } from './core.js';
import { OperationRunner, UNFINISHED_RUN, type Run } from './runner.js';
import type { Job, Scheduler } from './scheduler.js';
import { DirectShortcut } from './shortcut.js';

const settled = Promise.resolve();

/** The port to one engine in this process. Each batch is a job of that engine's scheduler. */
export class DirectPort implements ActorPort {
  readonly arrays: DeviceArrays;
  readonly shortcut: DirectShortcut | undefined;
  readonly textPacker: LongTextPacker;
  readonly #core: Core;
  readonly #order: WorkOrder;
  readonly #runner: OperationRunner;
  readonly #batches: BatchContext;
  #open: SingleCalls | undefined;
  /** A batch that has ended, kept so that an awaited call allocates none. */
  #spare: SingleCalls | undefined;

  /** `order` is that of the device's own arrays and kernels. */
  constructor(core: Core, order: WorkOrder) {
    this.arrays = localArrays(order);
    this.shortcut = core.engine.inline && !core.durability ? new DirectShortcut(core) : undefined;
    this.textPacker = new LongTextPacker(core.clock);
    this.#core = core;
    this.#order = order;
    this.#runner = new OperationRunner(core, order);
    this.#batches = new BatchContext(core, core.scheduler.limits, core.durability?.gate);
  }

  layoutOf(actor: ActorShape): TypeLayout {
    return layoutIn(this.#core.plan, actor);
  }

  call(endpoint: Endpoint, key: unknown, args: unknown, options: CallOptions | undefined): Promise<unknown> {
    return (this.#open && !this.#open.begun ? this.#open : this.#openBatch()).add(endpoint, key, args, options);
  }

  readonly endBatch = (): void => {
    this.#open = undefined;
  };

  submit(operation: Operation, call: PendingCall, columns: BorrowedColumns): void {
    const { scheduler } = this.#core;
    scheduler.requireRoom();
    call.queue = scheduler;
    const checkInputs = columns.areReady ? undefined : this.#inputCheck(call, columns);
    const job = new OperationJob(this.#runner.prepare(operation), call, columns, checkInputs, this.#core);
    // The shortcut may have run a part of it.
    if (operation.op === 'many' ? operation.done?.rows : operation.op === 'sends' && operation.records.hasBegun) {
      call.begin();
      job.skipsTimers = true;
    }
    scheduler.add(job);
  }

  /** Packs a call's long text, waits for the writes to its device arrays that were asked for before it, and checks those. */
  #inputCheck(call: PendingCall, columns: BorrowedColumns): () => Promise<void> {
    const written = columns.usesDevice ? this.#order.idle : undefined;
    return async () => {
      await columns.packLongText(call);
      await written;
      await columns.checkOnDevice(this.#order);
    };
  }

  subscribe(event: RecordType, consumer?: string, signal?: AbortSignal): AsyncIterableIterator<unknown> {
    const { consumers, durability } = this.#core;
    return durability && consumer ? durability.subscribe(event, consumer, signal) : consumers.subscribe(event, signal);
  }

  forget(event: RecordType, consumer: string): Promise<void> | undefined {
    return this.#core.durability?.forget(event, consumer);
  }

  deadLetters(consumer?: string, signal?: AbortSignal): AsyncIterableIterator<DeadLetter> {
    const { consumers, durability } = this.#core;
    return durability && consumer
      ? durability.readDeadLetters(consumer, signal)
      : consumers.deadLetterReaders.read(signal);
  }

  /** The memory is freed once the calls so far, which may be using it, are over. */
  allocateHost(byteLength: number): HostMemory {
    const block = this.#order.backend.allocateHost(byteLength);
    const free = (): void => this.#core.scheduler.after(() => block.free());
    // A column is only copied, and reading the block's address would force it to be pinned on the event loop.
    return { address: 0, byteLength, bytes: block.bytes, free };
  }

  stopHolding(): void {
    this.#core.consumers.stopHolding();
    this.#core.timers.stopHolding();
  }

  stop(): Promise<void> {
    return stopCore(this.#core).finally(() => this.textPacker.dropSpares());
  }

  close(): void {
    this.#core.timers.cancel();
    this.#core.scheduler.cancelAll('stopped');
    this.#core.durability?.gate.cancelAll('stopped');
  }

  #openBatch(): SingleCalls {
    const { scheduler, engine } = this.#core;
    scheduler.requireRoom();
    const batch = (this.#open = this.#spare ?? new SingleCalls(this.#batches, engine, this.#onBatchEnd));
    this.#spare = undefined;
    // A batch ends at the microtask flush even if it cannot run then, since its calls share a time and a deadline.
    if (!scheduler.isIdle || scheduler.timers) void settled.then(this.endBatch);
    scheduler.add(batch);
    return batch.open(scheduler);
  }

  readonly #onBatchEnd = (batch: SingleCalls): void => {
    if (this.#open === batch) this.#open = undefined;
    if (batch.isReusable) this.#spare = batch;
  };
}

/** An operation in the scheduler, from when it is asked for until the engine has finished with it. */
class OperationJob implements Job {
  skipsTimers = false;
  readonly #scheduler: Scheduler;
  readonly #run: Run;
  readonly #call: PendingCall;
  readonly #columns: BorrowedColumns;
  readonly #gate: OutputGate | undefined;
  /** Checks the inputs that could not be checked when the call was made. */
  readonly #checkInputs: (() => Promise<void>) | undefined;

  constructor(
    run: Run,
    call: PendingCall,
    columns: BorrowedColumns,
    checkInputs: (() => Promise<void>) | undefined,
    { scheduler, durability }: Core,
  ) {
    this.#run = run;
    this.#call = call;
    this.#columns = columns;
    this.#scheduler = scheduler;
    this.#gate = durability?.gate;
    this.#checkInputs = checkInputs;
  }

  run(now: number): Promise<void> | undefined {
    return this.#checkInputs || this.#gate?.failure ? this.#runOnceReady(now) : this.#begin(now);
  }

  startDeadline(): void {
    this.#call.startDeadline();
  }

  cancel(why: Expiry): void {
    this.#call.cancel(why);
  }

  async #runOnceReady(now: number): Promise<void> {
    try {
      await this.#checkInputs?.();
      if (this.#gate?.failure) await this.#gate.recover();
    } catch (error) {
      this.#call.reject(error);
    }
    await this.#begin(now);
  }

  #begin(now: number): Promise<void> | undefined {
    const call = this.#call;
    if (call.isOver) return void this.#columns.release();
    call.begin();
    try {
      const running = this.#run(now, call);
      if (running instanceof Promise)
        return running.then(
          (result) => this.#end(call.resolve, result),
          (error) => this.#end(call.reject, error),
        );
      this.#end(call.resolve, running);
    } catch (error) {
      this.#end(call.reject, error);
    }
    return undefined;
  }

  /** Settles the call, once what it changed is durable. */
  #end(settle: (outcome: unknown) => void, outcome: unknown): void {
    if (outcome === UNFINISHED_RUN) return this.#scheduler.again(this);
    this.#columns.release();
    if (!this.#gate) return settle(outcome);
    const { label, changesState, reject, cancel } = this.#call;
    const fail = (cause: GpuActorsError): void => reject(unstoredError(label, cause, changesState));
    this.#gate.hold({ release: () => settle(outcome), fail, cancel }, changesState);
    this.#call.startDeadline();
  }
}
