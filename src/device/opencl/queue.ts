import { GpuActorsError } from '../../schema/errors.js';
import type { Extent, GpuQueue, LaunchArguments, Marker, Program } from '../backend.js';
import { carryIn, carryOut, type Place } from './heap.js';
import { Poller } from './poller.js';
import type { OpenClProgram, Surroundings } from './program.js';
import { Stream, type Command } from './stream.js';

/** The size of a flag that tells a running kernel to stop. */
const FLAG_BYTES = 8;

/** Work that the driver has yet to get. */
interface Task {
  /** What it still has to wait for. That never rejects. */
  blocker?(): Promise<void> | undefined;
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
 * reach, and whatever comes after those. With no backlog, work goes straight to the driver.
 */
export class OpenClQueue implements GpuQueue {
  readonly #around: Surroundings;
  readonly #stream: Stream;
  readonly #onClose: () => void;
  readonly #poller = new Poller(() => this.#settleWaiters());
  readonly #backlog: Task[] = [];
  #waiters: Waiter[] = [];
  #zeroed: Command | undefined;
  #failure: GpuActorsError | undefined;
  /** Nothing more can be learnt from the stream: it has failed or is closed. */
  #hasEnded = false;
  #isClosed = false;

  constructor(around: Surroundings, onClose: () => void) {
    this.#around = around;
    this.#onClose = onClose;
    this.#stream = new Stream(around.context);
    around.streams.add(this.#stream);
  }

  write(address: number, source: Uint8Array): void {
    this.#access(address, source.length, (place) => {
      // A CPU device copies on the threads that run kernels, so a flag would arrive after the kernel it is to stop.
      if (place.block.backing && source.length <= FLAG_BYTES && this.#stream.poll())
        return place.block.backing.set(source, place.offset);
      this.#stream.write(place, source);
      carryOut(this.#stream, place, source.length);
    });
  }

  read(target: Uint8Array, address: number): void {
    this.#access(address, target.length, (place) => {
      carryIn(this.#stream, place, target.length);
      this.#stream.read(target, place);
    });
  }

  copy(target: number, source: number, byteLength: number): void {
    this.#access(target, byteLength, (to) => {
      const from = this.#around.heap.locate(source, byteLength);
      carryIn(this.#stream, from, byteLength);
      this.#stream.copy(to, from, byteLength);
      carryOut(this.#stream, to, byteLength);
    });
  }

  fill(address: number, byte: number, byteLength: number): void {
    this.#access(address, byteLength, (place) => {
      this.#stream.fill(place, byte, byteLength);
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
    const timed = (command: Command): Command =>
      Object.assign(command, { isWatched: true, times: command.times ?? { startNs: 0n, endNs: 0n } });
    const note = (command: Command): void => {
      first ??= timed(command);
      last = timed(command);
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
      marker.outcome = { command: this.#stream.watch(), failure: this.#failure };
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

  close(): void {
    if (this.#isClosed) return;
    this.#isClosed = this.#hasEnded = true;
    this.#fail(closedError());
    this.#settleWaiters();
    this.#poller.stop();
    this.#around.streams.delete(this.#stream);
    this.#stream.close();
    this.#onClose();
  }

  #access(address: number, byteLength: number, issue: (place: Place) => void): void {
    if (byteLength > 0) this.#submit({ issue: () => issue(this.#around.heap.locate(address, byteLength)) });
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
        this.#prepare();
        task.issue();
        task.end?.();
      }
      this.#backlog.splice(0, issued);
    } catch (error) {
      this.#backlog.splice(0, issued);
      this.#fail(error);
    }
  };

  #prepare(): void {
    const { heap, context } = this.#around;
    if (context.lost) throw context.lost;
    if (this.#zeroed !== heap.zeroed) this.#stream.waitFor((this.#zeroed = heap.zeroed));
  }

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
    for (const task of this.#backlog.splice(0)) task.end?.();
  }
}

const closedError = () => new GpuActorsError('USE_AFTER_RELEASE', 'The queue has been closed. Create another.');
