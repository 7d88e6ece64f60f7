import { KEEP_ALIVE, sleep, systemClock } from '../../base/clock.js';
import type { GpuBackend, GpuQueue } from '../../device/backend.js';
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
  backend.info.backend === 'cuda' ? mappedLink(backend, layout) : copiedLink(backend, layout);

/** After this long with no reply, the host sleeps between polls rather than keep a core busy. */
const EAGER_MS = 5;

const nextTurn = (): Promise<void> => new Promise((resolve) => systemClock.immediate(resolve));

function mappedLink(backend: GpuBackend, { words }: RingLayout): RingLink {
  const memory = backend.allocateHost(words * 8);
  const halves = new Int32Array(memory.bytes.buffer, memory.bytes.byteOffset, words * 2);
  return {
    halves,
    address: memory.address,
    isWorthSpinning: true,
    launch: (_queue, _first, _end, launch) => launch(),
    pause: (quietMs) => (quietMs < EAGER_MS ? nextTurn() : sleep(systemClock, 1)),
    finished: (queue) => queue.finished(),
    sendAbandonWord() {},
    clear: () => void halves.fill(0),
    close: () => memory.free(),
  };
}

/** How often the host checks whether a slow launch's calls have been abandoned. */
const LOOK_MS = 10;

type Run = readonly [firstWord: number, endWord: number];

/**
 * The kernel has a ring of its own in device memory. Requests are copied in before a launch, and the host sees its
 * replies only once it has ended, so neither side ever reads a word while the other writes it.
 */
function copiedLink(backend: GpuBackend, layout: RingLayout): RingLink {
  const { entries, requests, requestStride, replies, replyStride, events, words } = layout;
  const memory = backend.allocate(words * 8);
  const { address } = memory;
  const halves = new Int32Array(words * 2);
  /** The copy of the ring that the queue reads and writes, so that the host can go on using `halves`. */
  const inTransit = new Int32Array(words * 2);
  const urgent = backend.createQueue();
  /** Pending until the last launch's replies are in `halves`. It never rejects: the queue reports its own failure. */
  let readBack: Promise<void> | undefined;
  let needsClearing = false;
  let abandonedBefore = 0;

  /** The word ranges of some entries in one of the ring's areas. There are two if the entries wrap around. */
  function runsOf(area: number, stride: number, first: number, end: number): Run[] {
    const from = first % entries;
    const to = from + end - first;
    const run = (start: number, stop: number): Run => [area + start * stride, area + stop * stride];
    return to <= entries ? [run(from, to)] : [run(from, entries), run(0, to - entries)];
  }

  return {
    halves,
    address,
    isWorthSpinning: false,
    launch(queue, first, end, launch) {
      if (needsClearing) {
        queue.waitFor(urgent.mark());
        queue.fill(address, 0, words * 8);
        urgent.waitFor(queue.mark());
        needsClearing = false;
        abandonedBefore = 0;
      }
      for (const run of runsOf(requests, requestStride, first, end)) {
        part(inTransit, run).set(part(halves, run));
        queue.write(address + 8 * run[0], part(inTransit, run));
      }
      launch();
      const runs: Run[] = [[CONTROL.parked, requests], ...runsOf(replies, replyStride, first, end), [events, words]];
      for (const run of runs) queue.read(part(inTransit, run), address + 8 * run[0]);
      const copyBack = (arrived: readonly Run[]): void => {
        for (const run of arrived) part(halves, run).set(part(inTransit, run));
        readBack = undefined;
      };
      readBack = queue.finished().then(
        () => copyBack(runs),
        () => copyBack([]),
      );
    },
    pause() {
      if (!readBack) return nextTurn();
      return new Promise<void>((resolve) => {
        const cancel = systemClock.after(LOOK_MS, resolve, KEEP_ALIVE);
        void readBack!.then(() => resolve(cancel()));
      });
    },
    async finished(queue) {
      await readBack;
      await queue.finished();
    },
    /** Best effort: a device need not deliver the write before the kernel ends, and then the calls just run. */
    sendAbandonWord() {
      const word = halves.slice(2 * CONTROL.abandon, 2 * CONTROL.abandon + 2);
      if (word[1] === abandonedBefore || !urgent.isIdle()) return;
      abandonedBefore = word[1];
      urgent.write(address + 8 * CONTROL.abandon, bytesOf(word));
    },
    clear() {
      halves.fill(0);
      needsClearing = true;
    },
    async close() {
      await urgent.finished().catch(() => {});
      urgent.close();
      memory.free();
    },
  };
}

const part = ({ buffer }: Int32Array, [first, end]: Run): Uint8Array =>
  new Uint8Array(buffer, 8 * first, 8 * (end - first));
