import { invalidArgument } from '../../base/errors.js';
import type { LaunchArguments, Marker, Program, Queue } from '../backend.js';
import { queueFailure, released } from '../checks.js';
import { copyBytes, fillBytes } from './bytes.js';
import type { Heap } from './heap.js';
import type { Pacer } from './pacer.js';
import type { WorkerPool } from './worker-pool.js';
import { CpuProgram } from './program.js';

/** How much is copied at a time: well under a millisecond's worth, even if each page is touched for the first time. */
const SLICE_BYTES = 256 * 1024;

/** One piece of queued work. Until it is complete, it gives a promise after which to call it again. */
type Step = () => Promise<unknown> | undefined;

const COMPLETE: Step = () => undefined;

/** What the queues of one backend share. */
export interface QueueContext {
  /** The heap. It throws once the backend is closed. */
  heap(): Heap;
  /** The pool to submit to, or a promise to wait for before asking again. */
  pool(): WorkerPool | Promise<unknown>;
  readonly pacer: Pacer;
  /** The queues that are open. */
  readonly queues: Set<CpuQueue>;
}

/** A marker, which is complete once its queue has reached it and the launches before it have ended. */
class CpuMarker {
  #wake!: () => void;
  readonly #reached = new Promise<void>((resolve) => (this.#wake = resolve));
  wait: Step = () => this.#reached;

  reach(rest: Step): void {
    this.wait = rest;
    this.#wake();
  }
}

async function complete(step: Step): Promise<void> {
  for (let pending = step(); pending; pending = step()) await pending;
}

/** The CPU's queue. It hands launches to the workers as early as their order allows, and copies on this thread. */
export class CpuQueue implements Queue {
  readonly #context: QueueContext;
  /** The steps from `#next` on are not complete. */
  #steps: Step[] = [];
  #next = 0;
  #blocked = false;
  readonly #markersAhead = new Set<CpuMarker>();
  /** Complete once every launch handed to the pool has ended. */
  #launches = COMPLETE;
  #lastPool: WorkerPool | undefined;
  #failure: Promise<never> | undefined;

  constructor(context: QueueContext) {
    this.#context = context;
    context.queues.add(this);
  }

  write(address: number, source: Uint8Array): void {
    const heap = this.#heap(address, source.length);
    const inside = heap.addressOf(source);
    if (inside !== undefined) return this.copy(address, inside, source.length);
    this.#transfer(source.length, (at, length) => copyBytes(heap.view(address + at, length), part(source, at, length)));
  }

  read(target: Uint8Array, address: number): void {
    const heap = this.#heap(address, target.length);
    const inside = heap.addressOf(target);
    if (inside !== undefined) return this.copy(inside, address, target.length);
    this.#transfer(target.length, (at, length) => copyBytes(part(target, at, length), heap.view(address + at, length)));
  }

  copy(target: number, source: number, byteLength: number): void {
    const heap = this.#heap(target, byteLength);
    heap.check(source, byteLength);
    const backwards = target > source && target < source + byteLength;
    this.#transfer(byteLength, (done, length) => {
      const at = backwards ? byteLength - done - length : done;
      heap.move(target + at, source + at, length);
    });
  }

  fill(address: number, byte: number, byteLength: number): void {
    const heap = this.#heap(address, byteLength);
    this.#transfer(byteLength, (at, length) => fillBytes(heap.view(address + at, length), byte));
  }

  launch(program: Program, groups: number, args: LaunchArguments): void {
    CpuProgram.check(program, this.#heap(0, 0), groups, args);
    if (groups === 0) return;
    program.queued = true;
    const ownArgs = args.slice();
    if (program.callsHost) return this.#launchHere(program, groups, ownArgs);
    this.#add(() => {
      // Only a failure replaces the pool, and this launch must not run if it took one of this queue's with it.
      const earlier = this.#lastPool?.ending && this.#launches();
      if (earlier) return earlier;
      const pool = this.#context.pool();
      if ('then' in pool) return pool;
      const room = pool.waitForRoom();
      if (room) return room.catch(() => {});
      const launch = pool.submit(program, groups, ownArgs);
      this.#lastPool = pool;
      this.#launches = () => pool.waitFor(launch);
      return undefined;
    });
  }

  time(work: () => void): () => number {
    const start = this.#stamp();
    work();
    const end = this.#stamp();
    return () => end.ms - start.ms;
  }

  mark(): CpuMarker {
    const marker = new CpuMarker();
    if (this.#failure) marker.reach(() => this.#failure);
    else this.#markersAhead.add(marker);
    this.#add(() => {
      this.#markersAhead.delete(marker);
      marker.reach(this.#launches);
      return undefined;
    });
    return marker;
  }

  waitFor(marker: Marker): void {
    this.#heap(0, 0);
    if (!(marker instanceof CpuMarker))
      throw invalidArgument('Cannot wait for this marker. Use one from a queue of this device.');
    this.#add(() => marker.wait());
  }

  async finished(): Promise<void> {
    const marker = this.mark();
    await complete(() => marker.wait());
  }

  close(): void {
    this.#context.queues.delete(this);
  }

  /** The heap, if the queue is open and the range lies inside it. */
  #heap(address: number, byteLength: number): Heap {
    const heap = this.#context.heap();
    if (!this.#context.queues.has(this)) throw released('queue');
    heap.check(address, byteLength);
    return heap;
  }

  #launchHere(program: CpuProgram, groups: number, args: LaunchArguments): void {
    const { heap, pacer } = this.#context;
    this.#add(() => this.#launches() ?? pacer.pause() ?? void CpuProgram.runHere(program, heap(), groups, args));
  }

  /** The time at which all the work so far is seen to have ended. Later work waits for it. */
  #stamp(): { ms: number } {
    const stamp = { ms: NaN };
    this.#add(() => this.#launches() ?? void (stamp.ms = performance.now()));
    return stamp;
  }

  #transfer(byteLength: number, moveSlice: (doneBytes: number, sliceBytes: number) => void): void {
    const { pacer } = this.#context;
    const queued = this.#blocked;
    let doneBytes = 0;
    this.#add(() => {
      const launches = this.#launches();
      if (launches) return launches;
      while (doneBytes < byteLength) {
        const pause = queued || doneBytes > 0 ? pacer.pause() : undefined;
        if (pause) return pause;
        const sliceBytes = Math.min(SLICE_BYTES, byteLength - doneBytes);
        moveSlice(doneBytes, sliceBytes);
        doneBytes += sliceBytes;
      }
      return undefined;
    });
  }

  #add(step: Step): void {
    if (this.#failure) return;
    this.#steps.push(step);
    if (!this.#blocked) this.#advance();
  }

  #advance = (): void => {
    this.#blocked = false;
    try {
      for (; this.#next < this.#steps.length; this.#steps[this.#next++] = COMPLETE) {
        const pending = this.#steps[this.#next]();
        if (!pending) continue;
        this.#blocked = true;
        pending.then(this.#advance, this.#fail);
        break;
      }
    } catch (error) {
      return this.#fail(error);
    }
    // Dropping steps only once half are complete keeps the cost of each constant.
    if (this.#next * 2 >= this.#steps.length) {
      this.#steps.splice(0, this.#next);
      this.#next = 0;
    }
  };

  #fail = (cause: unknown): void => {
    const error = queueFailure(cause);
    // The caller may free memory once it hears of the failure, so launches under way end first.
    const reject = () => Promise.reject(error);
    this.#failure = complete(this.#launches).then(reject, reject);
    this.#failure.catch(() => {});
    this.#steps = [];
    for (const marker of this.#markersAhead) marker.reach(() => this.#failure);
    this.#markersAhead.clear();
  };
}

/** A part of an array. Unlike `subarray`, it throws if the array has shrunk or been detached. */
const part = (array: Uint8Array, at: number, length: number): Uint8Array =>
  new Uint8Array(array.buffer, array.byteOffset + at, length);
