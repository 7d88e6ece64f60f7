import type { GpuActorsError } from '../../base/errors.js';
import { isOutOfMemory } from '../allocator.js';
import type { Backend, Extent, GpuQueue, LaunchArguments, Marker, Program } from '../backend.js';
import { queueFailure, released } from '../checks.js';
import { contexts, type Context } from './context.js';
import { pinnedAddressOf } from './memory.js';
import type { Polled } from '../poller.js';
import type { CudaProgram } from './program.js';
import { PIECE_BYTES, Staging, type Progress } from './staging.js';
import type { Checkpoint, Stream } from './stream.js';

/** Up to this size an ordinary array is staged within `write`, which takes a few microseconds. */
const MAX_INLINE_BYTES = 65536;

/** Work that has yet to be handed to the driver. */
interface Task {
  /** Hands over as much as it can without waiting. */
  issue(): Progress;
  /** Kept loaded until the task is issued or dropped. */
  readonly program?: CudaProgram;
  /** Set once it has met `OUT_OF_MEMORY`, and true while it waits for deferred frees before its second try. */
  awaitsMemory?: boolean;
}

interface CudaMarker {
  readonly queue: CudaQueue;
  /** Absent until all earlier work has been issued. */
  checkpoint: Checkpoint | undefined;
  /** How many staged reads come before it. */
  reads: number;
}

/** The checkpoint of a marker that was reached without an event. */
const PASSED: Checkpoint = { event: 0, reached: true };

interface Waiter {
  readonly marker: CudaMarker;
  resolve(): void;
  reject(error: unknown): void;
}

/**
 * A stream, and in front of it a backlog of work that waits for the host: a staged copy, a marker that another queue
 * has yet to record, a launch that is held back or whose program is not ready, what the stream has no room for, and
 * whatever comes after those. With no backlog, work goes straight to the driver.
 */
export class CudaQueue implements GpuQueue, Polled {
  private readonly context: Context;
  private readonly stream: Stream;
  private readonly staging: Staging;
  private readonly isUrgent: boolean;
  /** Its backend's open queues. */
  private readonly open: Set<CudaQueue>;
  private readonly backlog: Task[] = [];
  private readonly waiters: Waiter[] = [];
  private zeroed: Checkpoint | undefined;
  private failure: GpuActorsError | undefined;
  /** Set once the stream has failed or is closed, after which it is no longer polled. */
  private hasEnded = false;
  private isClosed = false;
  /** The marker of the last wait, unless work has come since. */
  private lastAwaited: CudaMarker | undefined;
  /** Set while `lastAwaited` has no event. As long as no work follows it, querying the stream saves recording one. */
  private awaitsStream = false;

  constructor(context: Context, isUrgent: boolean, open: Set<CudaQueue>) {
    this.context = context;
    this.isUrgent = isUrgent;
    this.stream = context.openStream();
    this.staging = new Staging(context, this.stream);
    this.open = open.add(this);
  }

  write(address: number, source: Uint8Array): void {
    if (source.length === 0) return;
    const host = pinnedAddressOf(this.context, source);
    if (host !== undefined) return this.transfer('write', address, host, source.length);
    const task = { issue: this.staging.write(address, source) };
    return source.length <= MAX_INLINE_BYTES ? this.submit(task) : this.postpone(task);
  }

  read(target: Uint8Array, address: number): void {
    if (target.length === 0) return;
    const host = pinnedAddressOf(this.context, target);
    if (host !== undefined) return this.transfer('read', address, host, target.length);
    this.submit({ issue: this.staging.read(target, address) });
    this.context.poller.watch(this);
  }

  copy(target: number, source: number, byteLength: number): void {
    if (byteLength === 0) return;
    const host = this.context.mapped.hostAddressOf(source);
    if (host === undefined) this.inTurn(() => this.stream.copy(target, source, byteLength));
    else this.transfer('write', target, host, byteLength);
  }

  copyFromPeer(target: number, peer: Backend, source: number, byteLength: number): boolean {
    const other = contexts.get(peer);
    const access = other?.api === this.context.api && this.context.accessTo(other);
    if (!access) return false;
    const issue = (): Progress => {
      // The copy needs the peer's context too.
      if (!access.isEnabled || other.idleCalls.isCalling) return 'none';
      if (other.zeroed) this.stream.waitFor(other.zeroed);
      if (byteLength > 0) this.stream.copy(target, source, byteLength);
      return 'all';
    };
    if (other === this.context) this.copy(target, source, byteLength);
    else this.submit({ issue });
    return true;
  }

  fill(address: number, byte: number, byteLength: number): void {
    if (byteLength > 0) this.inTurn(() => this.stream.fill(address, byte, byteLength));
  }

  launch(program: Program, groups: number, args: LaunchArguments): void {
    this.launchNative(program, [groups, 1, 1], args);
  }

  launchNative(given: Program, groups: Extent, args: LaunchArguments): void {
    if (!this.acceptsWork()) return;
    const program = given as CudaProgram;
    program.checkLaunch(groups, args);
    if (groups.includes(0)) return;
    try {
      if (this.backlog.length > 0 || !this.canLaunch(program) || !this.stream.hasRoom())
        return this.launchLater(program, [...groups], args.slice());
      this.awaitZeroing();
      program.module.launch(this.stream.handle, groups, args);
      this.stream.entries++;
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
    return this.record({ queue: this, checkpoint: undefined, reads: 0 });
  }

  waitFor(marker: Marker): void {
    const awaited = marker as CudaMarker;
    const { queue } = awaited;
    this.submit({
      issue: () => {
        // The driver ignores a wait for an event that is not recorded yet, and knows nothing of the host's copying.
        if (awaited.checkpoint && queue.staging.readsCompleted >= awaited.reads) {
          this.stream.waitFor(awaited.checkpoint);
          return 'all';
        }
        if (queue.hasEnded || (queue.failure && !awaited.checkpoint)) throw queue.failure;
        return 'none';
      },
    });
  }

  finished(): Promise<void> {
    // Nothing has been queued since the last wait, so the driver need not be asked.
    if (this.isKnownIdle) return Promise.resolve();
    return new Promise((resolve, reject) => {
      this.waiters.push({ marker: (this.lastAwaited = this.markEnd()), resolve, reject });
      // A backlog is being polled already, and is slow enough not to spin for.
      if (this.waiters.length === 1 && this.backlog.length === 0) this.context.poller.expectSoon(this);
    });
  }

  isIdle(): boolean {
    if (this.hasHostWork) this.context.poller.pollAll();
    if (this.failure) throw this.failure;
    if (this.context.idleCalls.isCalling) return this.isKnownIdle;
    return !this.hasHostWork && this.stream.isIdle();
  }

  close(): void {
    if (this.isClosed) return;
    this.isClosed = true;
    this.end(released('queue'));
    this.context.poller.forget(this);
    this.context.closeStream(this.stream);
    this.staging.close();
    this.open.delete(this);
  }

  get needsPolling(): boolean {
    return this.waiters.length > 0 || this.hasHostWork;
  }

  poll(): boolean {
    try {
      if (this.hasEnded) throw this.failure;
      if (this.context.idleCalls.isCalling) return false;
      if (this.awaitsStream && this.stream.isIdle()) {
        this.awaitsStream = false;
        this.lastAwaited!.checkpoint = PASSED;
      }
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

  /** Whether memory has been allocated whose zeroing its next work has to wait for. */
  private get lagsZeroing(): boolean {
    return !this.isUrgent && this.zeroed !== this.context.zeroed;
  }

  private get isKnownIdle(): boolean {
    const { context, failure, waiters } = this;
    return !!this.lastAwaited && waiters.length === 0 && !this.lagsZeroing && !failure && !context.api.lost;
  }

  private acceptsWork(): boolean {
    if (this.isClosed) throw released('queue');
    const marker = this.lastAwaited;
    this.lastAwaited = undefined;
    if (this.awaitsStream) {
      this.awaitsStream = false;
      this.record(marker!);
    }
    return !this.failure;
  }

  private record(marker: CudaMarker): CudaMarker {
    this.inTurn(() => {
      marker.checkpoint = this.stream.record();
      marker.reads = this.staging.readsIssued;
    });
    return marker;
  }

  /** A marker for all the work so far, which only this queue waits for. */
  private markEnd(): CudaMarker {
    if (this.failure || this.backlog.length > 0 || this.lagsZeroing) return this.mark();
    if (this.awaitsStream) return this.lastAwaited!;
    this.awaitsStream = true;
    return { queue: this, checkpoint: undefined, reads: this.staging.readsIssued };
  }

  /** Copies between pinned memory at `host` and a device address. If that is pinned memory too, it goes in pieces. */
  private transfer(way: 'write' | 'read', address: number, host: number, byteLength: number): void {
    const pieceBytes = this.context.mapped.hostAddressOf(address) === undefined ? byteLength : PIECE_BYTES;
    for (let at = 0; at < byteLength; at += pieceBytes) {
      this.inTurn(() => this.staging.copyPinned(way, address + at, host + at, Math.min(pieceBytes, byteLength - at)));
    }
  }

  private canLaunch(program: CudaProgram): boolean {
    return program.isReady && !this.context.idleCalls.holdsLaunches;
  }

  private launchLater(program: CudaProgram, groups: Extent, args: LaunchArguments): void {
    const issue = (): Progress => {
      if (program.error) throw program.error;
      if (!this.canLaunch(program)) return 'none';
      program.module.launch(this.stream.handle, groups, args);
      return 'all';
    };
    this.postpone({ issue, program: program.hold() });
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

  /** Issues what it can, up to one piece of a staged copy so that each poll is short. It tells whether anything moved. */
  private issueBacklog(): boolean {
    let moved = false;
    while (this.backlog.length > 0) {
      const progress = this.issue(this.backlog[0]);
      if (progress !== 'all') return moved || progress === 'some';
      this.backlog.shift()?.program?.drop();
      moved = true;
    }
    return moved;
  }

  private issue(task: Task): Progress {
    try {
      if (this.context.idleCalls.isCalling || task.awaitsMemory || !this.stream.hasRoom()) return 'none';
      this.awaitZeroing();
      const progress = task.issue();
      if (progress !== 'none') this.stream.entries++;
      return progress;
    } catch (error) {
      // Staging and bounce buffers are allocated when a task first needs them.
      const { releases } = this.context;
      if (task.awaitsMemory === undefined && isOutOfMemory(error) && releases.arePending) {
        task.awaitsMemory = true;
        void releases.flush().then(() => (task.awaitsMemory = false));
        return 'none';
      }
      this.fail(error);
      return 'all';
    }
  }

  private awaitZeroing(): void {
    if (!this.lagsZeroing) return;
    const { zeroed } = this.context;
    this.stream.waitFor(zeroed!);
    this.zeroed = zeroed;
  }

  private settleWaiters(): boolean {
    const before = this.waiters.length;
    while (this.waiters.length > 0) {
      const { checkpoint, reads } = this.waiters[0].marker;
      if (checkpoint?.reached && this.staging.readsCompleted >= reads) this.waiters.shift()!.resolve();
      // Work from before a failure may still be using borrowed arrays, so the rejection waits for it.
      else if (!checkpoint && this.failure && !this.hasHostWork && this.stream.isIdle()) throw this.failure;
      else break;
    }
    return this.waiters.length < before;
  }

  /** Fails the queue, and drops the work that has not been issued. */
  private fail(error: unknown): void {
    this.failure ??= queueFailure(error);
    for (const task of this.backlog.splice(0)) task.program?.drop();
  }

  private end(error: unknown): void {
    this.hasEnded = true;
    this.fail(error);
    for (const waiter of this.waiters.splice(0)) waiter.reject(this.failure);
  }
}
