import { GpuActorsError } from '../../base/errors.js';
import type { Extent, GpuQueue, LaunchArguments, Marker, Program } from '../backend.js';
import { carryIn, carryOut, mirrorAt, spotOf, type Place } from './heap.js';
import { isPinned } from './host-memory.js';
import { Poller } from './poller.js';
import type { OpenClProgram, Surroundings } from './program.js';
import { Stream, type Command } from './stream.js';

/** The size of a flag that tells a running kernel to stop. */
const FLAG_BYTES = 8;

/** The streams of queues that were given up on. */
const abandoned = new Set<Stream>();

/** Work that the driver has yet to get. */
interface Task {
  /** What it still has to wait for. That never rejects. */
  blocker?(): Promise<void> | undefined;
  /** Whether it has to wait for the device, which is polled until it does not. */
  isHeld?(): boolean;
  issue(): void;
  /** Called once it has been issued or dropped. */
  end?(): void;
}

interface OpenClMarker {
  readonly issued: Promise<void>;
  /** Set once all earlier work has been issued or dropped. */
  outcome?: { readonly command: Command | undefined; readonly failure: GpuActorsError | undefined };
}

interface Waiter {
  readonly marker: OpenClMarker;
  resolve(): void;
  reject(error: unknown): void;
}

/**
 * A stream, and in front of it a backlog: a launch whose program is being built, a marker that another queue has yet to
 * reach, a copy that could block, and whatever comes after those. With no backlog, work goes straight to the driver.
 */
export class OpenClQueue implements GpuQueue {
  readonly #around: Surroundings;
  readonly #stream: Stream;
  readonly #onClose: () => void;
  readonly #poller = new Poller(() => this.#settleWaiters());
  readonly #retrier = new Poller(() => (this.#issueBacklog(), this.#held !== undefined));
  readonly #backlog: Task[] = [];
  #waiters: Waiter[] = [];
  /** The first task of the backlog, while it is held. */
  #held: Task | undefined;
  #failure: GpuActorsError | undefined;
  /** Nothing more can be learnt from the stream: it has failed or is closed. */
  #hasEnded = false;
  #isClosed = false;

  constructor(around: Surroundings, onClose: () => void) {
    this.#around = around;
    this.#onClose = onClose;
    this.#stream = new Stream(around.context);
  }

  write(address: number, source: Uint8Array): void {
    this.#transfer(address, source, true, (place) => {
      const { backing } = place.block;
      // A command would reach a flag only after the kernel that it is to stop.
      if (backing && source.length <= FLAG_BYTES && this.#stream.poll())
        return source.slice().forEach((byte, i) => Atomics.store(backing, place.offset + i, byte));
      this.#stream.write(spotOf(place), source);
      carryOut(this.#stream, place, source.length);
    });
  }

  read(target: Uint8Array, address: number): void {
    this.#transfer(address, target, false, (place) => {
      carryIn(this.#stream, place, target.length);
      this.#stream.read(target, spotOf(place));
    });
  }

  copy(target: number, source: number, byteLength: number): void {
    this.#access(target, byteLength, (to) => {
      const from = this.#around.heap.locate(source, byteLength);
      const [into, outOf] = [mirrorAt(to, byteLength), mirrorAt(from, byteLength)];
      if (into && !outOf) return this.#stream.read(into, spotOf(from));
      if (outOf) this.#stream.write(spotOf(to), outOf);
      else this.#stream.copy(spotOf(to), spotOf(from), byteLength);
      carryOut(this.#stream, to, byteLength);
    });
  }

  fill(address: number, byte: number, byteLength: number): void {
    this.#access(address, byteLength, (place) => {
      this.#stream.fill(spotOf(place), byte, byteLength);
      carryOut(this.#stream, place, byteLength);
    });
  }

  launch(program: Program, groups: number, args: LaunchArguments): void {
    this.#launch(program as OpenClProgram, [groups], [...args]);
  }

  launchNative(program: Program, groups: Extent, args: LaunchArguments): void {
    this.#launch(program as OpenClProgram, [...groups], [...args]);
  }

  time(work: () => void): () => number {
    const stream = this.#stream;
    let [first, last, outer]: [Command?, Command?, Stream['onCommand']?] = [];
    const note = (command: Command): void => {
      command.times ??= { startNs: 0n, endNs: 0n };
      first ??= command;
      last = command;
      outer?.(command);
    };
    this.#submit({ issue: () => void ([outer, stream.onCommand] = [stream.onCommand, note]) });
    try {
      work();
    } finally {
      this.#submit({ issue: () => void (stream.onCommand = outer) });
    }
    return () => (first && last ? Number(last.times!.endNs - first.times!.startNs) / 1e6 : 0);
  }

  mark(): OpenClMarker {
    let resolve: () => void;
    const marker: OpenClMarker = { issued: new Promise((settle) => (resolve = settle)) };
    const end = (): void => {
      marker.outcome = { command: this.#stream.last, failure: this.#failure };
      resolve();
    };
    this.#submit({ issue: () => {}, end });
    return marker;
  }

  waitFor(marker: Marker): void {
    const awaited = marker as OpenClMarker;
    this.#submit({
      blocker: () => (awaited.outcome ? undefined : awaited.issued),
      issue: () => {
        if (awaited.outcome!.failure) throw awaited.outcome!.failure;
        this.#stream.waitFor(awaited.outcome!.command);
      },
    });
  }

  finished(): Promise<void> {
    return new Promise((resolve, reject) => {
      const marker = this.mark();
      this.#waiters.push({ marker, resolve, reject });
      void marker.issued.then(() => this.#poller.wake());
    });
  }

  isIdle(): boolean {
    const isIdle = this.#poll() && this.#backlog.length === 0;
    if (this.#failure) throw this.#failure;
    return isIdle;
  }

  /** Stops waiting for its work, which may never end. The stream is left open, with the arrays that it has borrowed. */
  abandon(error: GpuActorsError): void {
    abandoned.add(this.#stream);
    this.#end(error);
  }

  close(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.#end(closedError());
    if (!abandoned.has(this.#stream)) this.#stream.close();
    this.#onClose();
  }

  #end(error: GpuActorsError): void {
    this.#hasEnded = true;
    this.#fail(error);
    this.#settleWaiters();
    this.#poller.stop();
    this.#retrier.stop();
  }

  /**
   * NVIDIA's driver makes a copy to or from an ordinary array before it returns, though asked not to. Behind a kernel,
   * that would block the event loop and with it every deadline, so such a copy is held until no kernel is ahead of it.
   */
  #transfer(address: number, array: Uint8Array, isWrite: boolean, issue: (place: Place) => void): void {
    const { device, context, heap } = this.#around;
    const mayBlock = !device.unifiedMemory && !isPinned(context, array);
    const isHeld = (): boolean => this.#stream.wouldWait([heap.locate(address, array.length).block, isWrite]);
    this.#access(address, array.length, issue, mayBlock ? isHeld : undefined);
  }

  #access(address: number, byteLength: number, issue: (place: Place) => void, isHeld?: () => boolean): void {
    if (byteLength > 0) this.#submit({ isHeld, issue: () => issue(this.#around.heap.locate(address, byteLength)) });
  }

  #launch(program: OpenClProgram, groups: readonly number[], args: LaunchArguments): void {
    if (this.#isClosed) throw closedError();
    const end = program.hold(groups, args);
    if (groups.includes(0)) return end();
    const issue = (): void => {
      const outcome = program.outcome!;
      if ('error' in outcome) throw outcome.error;
      outcome.launcher.launch(this.#stream, groups, args);
    };
    this.#submit({ blocker: () => (program.outcome ? undefined : program.built), issue, end });
  }

  #submit(task: Task): void {
    if (this.#isClosed) throw closedError();
    if (this.#failure) task.end?.();
    else if (this.#backlog.push(task) === 1) this.#issueBacklog();
  }

  readonly #issueBacklog = (): void => {
    let issued = 0;
    try {
      for (; issued < this.#backlog.length; issued++) {
        const task = this.#backlog[issued];
        const blocker = task.blocker?.();
        if (blocker) {
          void blocker.then(this.#issueBacklog);
          break;
        }
        if (this.#around.context.lost) throw this.#around.context.lost;
        if (task.isHeld?.()) {
          if (this.#held !== task) this.#retrier.wake();
          this.#held = task;
          break;
        }
        this.#held = undefined;
        task.issue();
        task.end?.();
      }
      this.#backlog.splice(0, issued);
    } catch (error) {
      this.#backlog.splice(0, issued);
      this.#fail(error);
    }
  };

  /** Whether the stream has nothing more to do. */
  #poll(): boolean {
    try {
      return this.#hasEnded || this.#stream.poll();
    } catch (error) {
      this.#fail(error);
      return (this.#hasEnded = true);
    }
  }

  /** Work from before a failure may still be using borrowed arrays, so a rejection too waits for it. */
  #settleWaiters(): boolean {
    this.#poll();
    this.#waiters = this.#waiters.filter(({ marker: { outcome }, resolve, reject }) => {
      const isReached = outcome !== undefined && outcome.command?.event === undefined;
      if (isReached && !outcome.failure) resolve();
      else if (isReached || this.#hasEnded) reject(this.#failure);
      else return true;
      return false;
    });
    return this.#waiters[0]?.marker.outcome !== undefined;
  }

  /** Drops the work that has not been issued. */
  #fail(error: unknown): void {
    this.#failure ??=
      error instanceof GpuActorsError
        ? error
        : new GpuActorsError('DEVICE_ERROR', `Queued work failed: ${String(error)}`, { cause: error });
    this.#held = undefined;
    for (const task of this.#backlog.splice(0)) task.end?.();
  }
}

const closedError = () => new GpuActorsError('USE_AFTER_RELEASE', 'The queue has been closed. Create another.');
