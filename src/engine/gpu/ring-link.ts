import { KEEP_ALIVE, sleep, systemClock } from '../../base/clock.js';
import type { GpuBackend, GpuQueue, HostMemory, Memory } from '../../device/backend.js';
import { bytesOf } from '../../schema/storage.js';
import { CONTROL, type RingLayout } from './ring-layout.js';

/** Carries the ring's words between the host and the kernel. */
export interface RingLink {
  /** The host's view of the ring in halves of words: data, then tag. */
  readonly halves: Int32Array;
  /** The address of the ring for the kernel. */
  readonly address: number;
  /** Whether replies come so soon, and cost so little to look for, that the host should spin for them. */
  readonly isWorthSpinning: boolean;
  /** Runs `launch`, which queues a kernel that is to take the entries from `first` up to `end`. */
  launch(queue: GpuQueue, first: number, end: number, launch: () => void): void;
  /** Settles when it is time to look at the ring again. `quietMs` is how long it has shown nothing new. */
  pause(quietMs: number): Promise<unknown>;
  /** Settles once the queue's kernel has ended and all that it wrote is in `halves`. */
  finished(queue: GpuQueue): Promise<void>;
  /** Tells a running kernel that the abandon word has changed. */
  sendAbandonWord(): void;
  /** Zeroes the ring. No kernel may be running. */
  clear(): void;
  close(): void | Promise<void>;
}

/** Maps the ring on CUDA, which alone lets a running kernel and the host share memory, and copies it elsewhere. */
export const linkFor = (backend: GpuBackend, layout: RingLayout): RingLink =>
  backend.info.backend === 'cuda' ? new MappedLink(backend, layout) : new CopiedLink(backend, layout);

/** After this long with no reply, the host sleeps between polls rather than keep a core busy. */
const EAGER_MS = 5;

const nextTurn = (): Promise<void> => new Promise((resolve) => systemClock.immediate(resolve));

class MappedLink implements RingLink {
  readonly halves: Int32Array;
  readonly address: number;
  readonly isWorthSpinning = true;
  readonly #memory: HostMemory;

  constructor(backend: GpuBackend, { words }: RingLayout) {
    const { bytes, address } = (this.#memory = backend.allocateHost(words * 8));
    this.halves = new Int32Array(bytes.buffer, bytes.byteOffset, words * 2);
    this.address = address;
  }

  launch(_queue: GpuQueue, _first: number, _end: number, launch: () => void): void {
    launch();
  }

  pause(quietMs: number): Promise<unknown> {
    return quietMs < EAGER_MS ? nextTurn() : sleep(systemClock, 1);
  }

  finished(queue: GpuQueue): Promise<void> {
    return queue.finished();
  }

  sendAbandonWord(): void {}

  clear(): void {
    this.halves.fill(0);
  }

  close(): void {
    this.#memory.free();
  }
}

/** How often the host checks whether a slow launch's calls have been abandoned. */
const LOOK_MS = 10;

type Run = readonly [firstWord: number, endWord: number];

/**
 * The kernel has a ring of its own in device memory. Requests are copied in before a launch, and the host sees its
 * replies only once it has ended, so neither side ever reads a word while the other writes it.
 */
class CopiedLink implements RingLink {
  readonly halves: Int32Array;
  readonly address: number;
  readonly isWorthSpinning = false;
  readonly #layout: RingLayout;
  readonly #memory: Memory;
  /** The copy of the ring that the queue reads and writes, so that the host can go on using `halves`. */
  readonly #inTransit: Int32Array;
  readonly #urgent: GpuQueue;
  /** Pending until the last launch's replies are in `halves`. It never rejects: the queue reports its own failure. */
  #readBack: Promise<void> | undefined;
  #needsClearing = false;
  #abandonedBefore = 0;

  constructor(backend: GpuBackend, layout: RingLayout) {
    this.#layout = layout;
    this.#memory = backend.allocate(layout.words * 8);
    this.address = this.#memory.address;
    this.halves = new Int32Array(layout.words * 2);
    this.#inTransit = new Int32Array(layout.words * 2);
    this.#urgent = backend.createQueue();
  }

  launch(queue: GpuQueue, first: number, end: number, launch: () => void): void {
    const { requests, requestStride, replies, replyStride, events, words } = this.#layout;
    if (this.#needsClearing) {
      queue.waitFor(this.#urgent.mark());
      queue.fill(this.address, 0, words * 8);
      this.#urgent.waitFor(queue.mark());
      this.#needsClearing = false;
      this.#abandonedBefore = 0;
    }
    for (const run of this.#entries(requests, requestStride, first, end)) {
      part(this.#inTransit, run).set(part(this.halves, run));
      queue.write(this.address + 8 * run[0], part(this.#inTransit, run));
    }
    launch();
    const runs: Run[] = [
      [CONTROL.parked, requests],
      ...this.#entries(replies, replyStride, first, end),
      [events, words],
    ];
    for (const run of runs) queue.read(part(this.#inTransit, run), this.address + 8 * run[0]);
    const copyBack = (arrived: readonly Run[]): void => {
      for (const run of arrived) part(this.halves, run).set(part(this.#inTransit, run));
      this.#readBack = undefined;
    };
    this.#readBack = queue.finished().then(
      () => copyBack(runs),
      () => copyBack([]),
    );
  }

  pause(): Promise<unknown> {
    const readBack = this.#readBack;
    if (!readBack) return nextTurn();
    return new Promise<void>((resolve) => {
      const cancel = systemClock.after(LOOK_MS, resolve, KEEP_ALIVE);
      void readBack.then(() => resolve(cancel()));
    });
  }

  async finished(queue: GpuQueue): Promise<void> {
    await this.#readBack;
    await queue.finished();
  }

  /** Best effort: a device need not deliver the write before the kernel ends, and then the calls just run. */
  sendAbandonWord(): void {
    const word = this.halves.slice(2 * CONTROL.abandon, 2 * CONTROL.abandon + 2);
    if (word[1] === this.#abandonedBefore || !this.#urgent.isIdle()) return;
    this.#abandonedBefore = word[1];
    this.#urgent.write(this.address + 8 * CONTROL.abandon, bytesOf(word));
  }

  clear(): void {
    this.halves.fill(0);
    this.#needsClearing = true;
  }

  async close(): Promise<void> {
    await this.#urgent.finished().catch(() => {});
    this.#urgent.close();
    this.#memory.free();
  }

  /** The word ranges of some entries in one of the ring's areas. There are two if the entries wrap around. */
  #entries(area: number, stride: number, first: number, end: number): Run[] {
    const { entries } = this.#layout;
    const from = first % entries;
    const to = from + end - first;
    const run = (start: number, stop: number): Run => [area + start * stride, area + stop * stride];
    return to <= entries ? [run(from, to)] : [run(from, entries), run(0, to - entries)];
  }
}

const part = ({ buffer }: Int32Array, [first, end]: Run): Uint8Array =>
  new Uint8Array(buffer, 8 * first, 8 * (end - first));
