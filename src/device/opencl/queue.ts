import type { GpuActorsError } from '../../base/errors.js';
import type { Extent, GpuQueue, LaunchArguments, Marker, Program } from '../backend.js';
import type { Handle } from '../c-library.js';
import { queueFailure, released } from '../checks.js';
import { Poller, type Polled } from '../poller.js';
import { mirrorAt, bufferOffsetOf, startOf, type BlockOffset } from './heap.js';
import { isPinned } from './host-memory.js';
import type { OpenClProgram, Resources } from './program.js';
import { Stream, type Command } from './stream.js';

/** The size of a flag that tells a running kernel to stop. */
const FLAG_BYTES = 8;
/** Slower work is not worth a core to wait for, which a CPU's driver could be using. */
const EAGER_POLL_MS = 1;

/** The streams of abandoned queues, kept so that the arrays they borrowed are never collected. */
const abandoned = new Set<Stream>();

/** Hands work to the driver. Whenever it has to wait, it yields a promise that never rejects, or nothing to be polled. */
type Steps = Generator<Promise<void> | undefined, void>;

/** Work that has yet to be handed to the driver. */
interface Task {
  readonly steps: Steps | (() => void);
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
export class OpenClQueue implements GpuQueue, Polled {
  readonly #resources: Resources;
  readonly #stream: Stream;
  /** Its backend's open queues. */
  readonly #open: Set<OpenClQueue>;
  readonly #poller = new Poller(EAGER_POLL_MS);
  readonly #backlog: Task[] = [];
  #waiters: Waiter[] = [];
  /** Whether the first task of the backlog waits for the device. */
  #isHeld = false;
  #failure: GpuActorsError | undefined;
  /** Set once the stream has failed or is closed, after which it is no longer polled. */
  #hasEnded = false;

  constructor(resources: Resources, open: Set<OpenClQueue>) {
    this.#resources = resources;
    this.#stream = new Stream(resources.context);
    this.#open = open.add(this);
  }

  write(address: number, source: Uint8Array): void {
    if (source.length > 0) this.#submit({ steps: this.#write(address, source) });
  }

  read(target: Uint8Array, address: number): void {
    if (target.length > 0) this.#submit({ steps: this.#read(target, address) });
  }

  copy(target: number, source: number, byteLength: number): void {
    if (byteLength > 0) this.#submit({ steps: this.#copy(target, source, byteLength) });
  }

  fill(address: number, byte: number, byteLength: number): void {
    if (byteLength > 0) this.#submit({ steps: this.#fill(address, byte, byteLength) });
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
    this.#submit({ steps: () => void ([outer, stream.onCommand] = [stream.onCommand, note]) });
    try {
      work();
    } finally {
      this.#submit({ steps: () => void (stream.onCommand = outer) });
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
    this.#submit({ steps: () => {}, end });
    return marker;
  }

  waitFor(marker: Marker): void {
    this.#submit({ steps: this.#waitFor(marker as OpenClMarker) });
  }

  finished(): Promise<void> {
    return new Promise((resolve, reject) => {
      const marker = this.mark();
      this.#waiters.push({ marker, resolve, reject });
      void marker.issued.then(() => this.#poller.watch(this));
    });
  }

  isIdle(): boolean {
    const isIdle = this.#pollStream() && this.#backlog.length === 0;
    if (this.#failure) throw this.#failure;
    return isIdle;
  }

  get needsPolling(): boolean {
    return this.#isHeld || this.#waiters[0]?.marker.outcome !== undefined;
  }

  poll(): boolean {
    if (this.#isHeld) this.#issueBacklog();
    this.#settleWaiters();
    return false;
  }

  /** Stops waiting for its work, which may never end. The stream is left open, with the arrays that it has borrowed. */
  abandon(error: GpuActorsError): void {
    abandoned.add(this.#stream);
    this.#end(error);
  }

  close(): void {
    if (!this.#open.delete(this)) return;
    this.#end(released('queue'));
    if (!abandoned.has(this.#stream)) this.#stream.close();
  }

  #end(error: GpuActorsError): void {
    this.#hasEnded = true;
    this.#fail(error);
    this.#settleWaiters();
    this.#poller.forget(this);
  }

  *#write(address: number, source: Uint8Array): Steps {
    const place = this.#resources.heap.locate(address, source.length);
    const { backing } = place.block;
    // A command would reach a flag only after the kernel that it is to stop.
    if (backing && source.length <= FLAG_BYTES && this.#stream.poll())
      return source.slice().forEach((byte, i) => Atomics.store(backing, place.offset + i, byte));
    yield* this.#transfer('toDevice', place, source);
    yield* this.#transfer('toHost', place, mirrorAt(place, source.length));
  }

  *#read(target: Uint8Array, address: number): Steps {
    const place = this.#resources.heap.locate(address, target.length);
    yield* this.#transfer('toDevice', place, mirrorAt(place, target.length));
    yield* this.#transfer('toHost', place, target);
  }

  *#copy(target: number, source: number, byteLength: number): Steps {
    const [to, from] = [target, source].map((address) => this.#resources.heap.locate(address, byteLength));
    const [into, outOf] = [mirrorAt(to, byteLength), mirrorAt(from, byteLength)];
    if (into && !outOf) return yield* this.#transfer('toHost', from, into);
    if (outOf) yield* this.#transfer('toDevice', to, outOf);
    else this.#stream.copy(bufferOffsetOf(to), bufferOffsetOf(from), byteLength);
    yield* this.#transfer('toHost', to, into);
  }

  *#fill(address: number, byte: number, byteLength: number): Steps {
    const place = this.#resources.heap.locate(address, byteLength);
    this.#stream.fill(bufferOffsetOf(place), byte, byteLength);
    yield* this.#transfer('toHost', place, mirrorAt(place, byteLength));
  }

  *#waitFor(marker: OpenClMarker): Steps {
    while (!marker.outcome) yield marker.issued;
    if (marker.outcome.failure) throw marker.outcome.failure;
    this.#stream.waitFor(marker.outcome.command);
  }

  /** Runs a kernel, with the host memory that it uses copied in before it, and out afterwards if it may write that. */
  *#run(program: OpenClProgram, groups: readonly number[], args: LaunchArguments): Steps {
    while (!program.launcher && !program.error) yield program.built;
    const { launcher } = program;
    if (!launcher) throw program.error;
    const blocks = launcher.blocksOf(args);
    const onHost = [...blocks.keys()].filter((block) => block.mirror).map(startOf);
    for (const place of onHost) yield* this.#transfer('toDevice', place, mirrorAt(place, place.block.byteLength));
    const temporaries: Handle[] = [];
    try {
      launcher.launch(this.#stream, {
        groups,
        args,
        blocks,
        temporary: (buffer) => (temporaries.push(buffer), buffer),
      });
    } finally {
      for (const buffer of temporaries) this.#resources.context.cl.clReleaseMemObject(buffer);
    }
    for (const place of onHost)
      if (blocks.get(place.block)) yield* this.#transfer('toHost', place, mirrorAt(place, place.block.byteLength));
  }

  /**
   * Copies between a buffer and host bytes, if there are any. NVIDIA's driver finishes a copy of unpinned memory before it
   * returns, which behind a kernel would block the event loop. So such a copy is held until no kernel is ahead of it.
   */
  *#transfer(way: 'toDevice' | 'toHost', place: BlockOffset, bytes: Uint8Array | undefined): Steps {
    if (!bytes?.length) return;
    const { device, context } = this.#resources;
    const mayBlock = (): boolean => !device.unifiedMemory && !isPinned(context, bytes);
    while (mayBlock() && this.#stream.wouldWait([place.block, way === 'toDevice'])) yield;
    if (way === 'toDevice') this.#stream.write(bufferOffsetOf(place), bytes);
    else this.#stream.read(bytes, bufferOffsetOf(place));
  }

  #launch(program: OpenClProgram, groups: readonly number[], args: LaunchArguments): void {
    if (!this.#open.has(this)) throw released('queue');
    program.checkLaunch(groups, args);
    if (!groups.includes(0))
      this.#submit({ steps: this.#run(program.hold(), groups, args), end: () => program.drop() });
  }

  #submit(task: Task): void {
    if (!this.#open.has(this)) throw released('queue');
    if (this.#failure) task.end?.();
    else if (this.#backlog.push(task) === 1) this.#issueBacklog();
  }

  readonly #issueBacklog = (): void => {
    let issued = 0;
    try {
      for (; issued < this.#backlog.length; issued++) {
        const task = this.#backlog[issued];
        if (this.#resources.context.lost) throw this.#resources.context.lost;
        const step = typeof task.steps === 'function' ? void task.steps() : task.steps.next();
        if (step && !step.done) {
          if (step.value) void step.value.then(this.#issueBacklog);
          else if (!this.#isHeld) this.#poller.watch(this);
          this.#isHeld = !step.value;
          break;
        }
        this.#isHeld = false;
        task.end?.();
      }
      this.#backlog.splice(0, issued);
    } catch (error) {
      this.#backlog.splice(0, issued);
      this.#fail(error);
    }
  };

  /** Whether the stream has nothing more to do. */
  #pollStream(): boolean {
    try {
      return this.#hasEnded || this.#stream.poll();
    } catch (error) {
      this.#fail(error);
      return (this.#hasEnded = true);
    }
  }

  /** Settles the waiters whose work has ended. A rejection too waits, since that work may still use borrowed arrays. */
  #settleWaiters(): void {
    this.#pollStream();
    this.#waiters = this.#waiters.filter(({ marker: { outcome }, resolve, reject }) => {
      const isReached = outcome !== undefined && outcome.command?.event === undefined;
      if (isReached && !outcome.failure) resolve();
      else if (isReached || this.#hasEnded) reject(this.#failure);
      else return true;
      return false;
    });
  }

  /** Fails the queue, and drops the work that has not been issued. */
  #fail(error: unknown): void {
    this.#failure ??= queueFailure(error);
    this.#isHeld = false;
    for (const task of this.#backlog.splice(0)) task.end?.();
  }
}
