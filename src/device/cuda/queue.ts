import { GpuActorsError } from '../../schema/errors.js';
import type { Backend, Extent, GpuQueue, LaunchArguments, Marker, Program } from '../backend.js';
import { contexts, type Context } from './context.js';
import type { Driver } from './driver.js';
import { pinnedAddressOf } from './memory.js';
import type { Module } from './module.js';
import type { Polled } from './poller.js';
import type { CudaProgram } from './program.js';
import { Staging, type Progress } from './staging.js';
import { Stream, type Checkpoint } from './stream.js';

/** Up to this size an ordinary array is staged within `write`, which takes a few microseconds. */
const MAX_INLINE_BYTES = 65536;

/** Work that the driver has yet to get. */
interface Task {
  /** Hands over as much as it can without waiting. */
  issue(): Progress;
  /** Kept loaded until the task is issued or dropped. */
  readonly module?: Module;
}

interface CudaMarker {
  readonly queue: CudaQueue;
  /** Absent until all earlier work has been issued. */
  checkpoint: Checkpoint | undefined;
  /** How many staged reads come before it. */
  reads: number;
}

interface Waiter {
  readonly marker: CudaMarker;
  resolve(): void;
  reject(error: unknown): void;
}

/**
 * A stream, and in front of it a backlog of work that waits for the host: a staged copy, a marker that another queue
 * has yet to record, and whatever comes after those. With no backlog, work goes straight to the driver.
 */
export class CudaQueue implements GpuQueue, Polled {
  private readonly context: Context;
  private readonly stream: Stream;
  private readonly staging: Staging;
  private readonly onClose: () => void;
  private readonly backlog: Task[] = [];
  private readonly waiters: Waiter[] = [];
  private zeroed: Checkpoint | undefined;
  private failure: GpuActorsError | undefined;
  /** Nothing more can be learnt from the stream: it has failed or is closed. */
  private hasEnded = false;
  private isClosed = false;
  /** The marker of the last wait, unless work has come since. */
  private lastAwaited: CudaMarker | undefined;

  constructor(context: Context, onClose: () => void) {
    this.context = context;
    this.onClose = onClose;
    this.stream = new Stream(context.api, context.handle);
    this.staging = new Staging(context, this.stream);
    context.queues.add(this);
  }

  write(address: number, source: Uint8Array): void {
    if (source.length === 0) return;
    const host = pinnedAddressOf(this.context, source);
    if (host === undefined) {
      const task = { issue: this.staging.write(address, source) };
      return source.length <= MAX_INLINE_BYTES ? this.submit(task) : this.postpone(task);
    }
    this.call('copy to the device', (driver) =>
      driver.cuMemcpyHtoDAsync_v2(address, host, source.length, this.stream.handle),
    );
  }

  read(target: Uint8Array, address: number): void {
    if (target.length === 0) return;
    const host = pinnedAddressOf(this.context, target);
    if (host === undefined) {
      this.submit({ issue: this.staging.read(target, address) });
      return this.context.poller.watch(this);
    }
    this.call('copy from the device', (driver) =>
      driver.cuMemcpyDtoHAsync_v2(host, address, target.length, this.stream.handle),
    );
  }

  copy(target: number, source: number, byteLength: number): void {
    if (byteLength === 0) return;
    this.call('copy memory', (driver) => driver.cuMemcpyAsync(target, source, byteLength, this.stream.handle));
  }

  copyFromPeer(target: number, peer: Backend, source: number, byteLength: number): boolean {
    const other = contexts.get(peer);
    if (!other || !this.context.reaches(other)) return false;
    const { zeroed } = other;
    if (zeroed) this.inTurn(() => this.stream.waitFor(zeroed));
    this.copy(target, source, byteLength);
    return true;
  }

  fill(address: number, byte: number, byteLength: number): void {
    if (byteLength === 0) return;
    this.call('fill memory', (driver) => driver.cuMemsetD8Async(address, byte, byteLength, this.stream.handle));
  }

  launch(program: Program, groups: number, args: LaunchArguments): void {
    this.launchNative(program, [groups, 1, 1], args);
  }

  launchNative(program: Program, groups: Extent, args: LaunchArguments): void {
    if (!this.acceptsWork()) return;
    const module = (program as CudaProgram).moduleFor(groups, args);
    if (groups.includes(0)) return;
    if (this.backlog.length > 0) return this.launchLater(module, [...groups], args.slice());
    try {
      this.awaitZeroing();
      module.launch(this.stream.handle, groups, args);
    } catch (error) {
      this.fail(error);
    }
  }

  time(work: () => void): () => number {
    let [start, milliseconds] = [0, NaN];
    this.inTurn(() => (start = this.stream.readClock()));
    try {
      work();
    } finally {
      this.inTurn(() => this.stream.timeSince(start, (elapsed) => (milliseconds = elapsed)));
    }
    return () => milliseconds;
  }

  mark(): CudaMarker {
    const marker: CudaMarker = { queue: this, checkpoint: undefined, reads: 0 };
    this.inTurn(() => {
      marker.checkpoint = this.stream.record();
      marker.reads = this.staging.readsIssued;
    });
    return marker;
  }

  waitFor(marker: Marker): void {
    const awaited = marker as CudaMarker;
    const { queue } = awaited;
    this.submit({
      issue: () => {
        // The driver ignores a wait for an event that is not recorded yet, and knows nothing of the host's copying.
        if (awaited.checkpoint && queue.staging.readsLanded >= awaited.reads) {
          this.stream.waitFor(awaited.checkpoint);
          return 'all';
        }
        if (queue.hasEnded || (queue.failure && !awaited.checkpoint)) throw queue.failure;
        return 'none';
      },
    });
  }

  finished(): Promise<void> {
    // Asking again would cost a trip to the device.
    if (this.lastAwaited && this.waiters.length === 0 && !this.failure && !this.context.api.lost)
      return Promise.resolve();
    return new Promise((resolve, reject) => {
      this.waiters.push({ marker: (this.lastAwaited = this.mark()), resolve, reject });
      if (this.waiters.length === 1) this.context.poller.expectSoon(this);
    });
  }

  isIdle(): boolean {
    if (this.hasHostWork) this.context.poller.pollAll();
    if (this.failure) throw this.failure;
    return !this.hasHostWork && this.stream.isIdle();
  }

  close(): void {
    if (this.isClosed) return;
    this.isClosed = true;
    this.end(closedError());
    this.context.queues.delete(this);
    this.context.poller.forget(this);
    this.stream.destroy();
    this.staging.close();
    this.onClose();
  }

  /** Whether the device has work from this queue, or soon will. */
  isBusy(): boolean {
    try {
      return !this.hasEnded && (this.backlog.length > 0 || !this.stream.isIdle());
    } catch (error) {
      this.end(error);
      return false;
    }
  }

  get needsPolling(): boolean {
    return this.waiters.length > 0 || this.hasHostWork;
  }

  poll(): boolean {
    try {
      if (this.hasEnded) throw this.failure;
      const passed = this.stream.passCheckpoints();
      const collected = this.staging.collect();
      const issued = this.issueBacklog();
      return this.settleWaiters() || passed || collected || issued;
    } catch (error) {
      this.end(error);
      return true;
    }
  }

  private get hasHostWork(): boolean {
    return this.backlog.length > 0 || (this.staging.hasReadsInFlight && !this.hasEnded);
  }

  private acceptsWork(): boolean {
    if (this.isClosed) throw closedError();
    this.lastAwaited = undefined;
    return !this.failure;
  }

  private launchLater(module: Module, groups: Extent, args: LaunchArguments): void {
    const issue = () => {
      module.launch(this.stream.handle, groups, args);
      return 'all' as const;
    };
    this.postpone({ issue, module: module.retain() });
  }

  private call(action: string, call: (driver: Driver) => number): void {
    this.inTurn(() => this.context.api.check(action, call(this.context.enter())));
  }

  /** Submits work that never has to wait for the host. */
  private inTurn(work: () => void): void {
    const issue = () => {
      work();
      return 'all' as const;
    };
    this.submit({ issue });
  }

  private submit(task: Task): void {
    if (!this.acceptsWork()) return;
    if (this.backlog.length > 0 || this.issue(task) !== 'all') this.postpone(task);
  }

  private postpone(task: Task): void {
    if (!this.acceptsWork()) return;
    if (this.backlog.push(task) === 1) this.context.poller.watch(this);
  }

  /** It stops after part of a staged copy, so that each poll stays short. */
  private issueBacklog(): boolean {
    let moved = false;
    while (this.backlog.length > 0) {
      const progress = this.issue(this.backlog[0]);
      if (progress !== 'all') return moved || progress === 'some';
      this.backlog.shift()?.module?.release();
      moved = true;
    }
    return moved;
  }

  private issue(task: Task): Progress {
    try {
      this.awaitZeroing();
      return task.issue();
    } catch (error) {
      this.fail(error);
      return 'all';
    }
  }

  private awaitZeroing(): void {
    const { zeroed } = this.context;
    if (this.zeroed === zeroed) return;
    this.stream.waitFor(zeroed!);
    this.zeroed = zeroed;
  }

  private settleWaiters(): boolean {
    const before = this.waiters.length;
    while (this.waiters.length > 0) {
      const { checkpoint, reads } = this.waiters[0].marker;
      if (checkpoint?.reached && this.staging.readsLanded >= reads) this.waiters.shift()!.resolve();
      // Work from before a failure may still be using borrowed arrays, so the rejection waits for it.
      else if (!checkpoint && this.failure && !this.hasHostWork && this.stream.isIdle()) throw this.failure;
      else break;
    }
    return this.waiters.length < before;
  }

  /** Drops the work that has not been issued. */
  private fail(error: unknown): void {
    this.failure ??=
      error instanceof GpuActorsError
        ? error
        : new GpuActorsError('DEVICE_ERROR', `Queued work failed: ${String(error)}`, { cause: error });
    for (const task of this.backlog.splice(0)) task.module?.release();
  }

  private end(error: unknown): void {
    this.hasEnded = true;
    this.fail(error);
    for (const waiter of this.waiters.splice(0)) waiter.reject(this.failure);
  }
}

const closedError = () => new GpuActorsError('USE_AFTER_RELEASE', 'The queue has been closed. Create another.');
