import type { GpuBackend, GpuQueue, HostMemory } from '../../device/backend.js';
import type { Routine } from '../../device/routine.js';
import { FAILURE_WORD } from '../call-record.js';
import type { Method } from '../plan.js';
import { Scratch } from '../scratch.js';
import type { StoreSet } from '../store-set.js';
import {
  ABANDON_WORD,
  BARE_REQUEST_WORDS,
  BURST_SHIFT,
  CLAIMED,
  HEADER_WORD,
  PARK_WORD,
  PARKED_WORD,
  RING_LANES,
  TIME_WORD,
  type RingLayout,
} from './ring-layout.js';

export interface RingSettings {
  readonly maxBurst: number;
  /** The kernel parks after this long with no call, and after `lifetimeNs` regardless. */
  readonly idleNs: number;
  readonly lifetimeNs: number;
  /** Past this, the ring is cleared and numbered afresh, so that no old word can carry a current tag. */
  readonly lastSequence: number;
}
export const RING_SETTINGS: RingSettings = {
  maxBurst: RING_LANES,
  idleNs: 1e6,
  lifetimeNs: 100e6,
  lastSequence: 2 ** 30,
};

/** The host's end of the ring, and the life of the kernel at the other end. */
export class Ring {
  readonly layout: RingLayout;
  /** How long the kernel waits for more calls. At 0 it is an ordinary launch, which ends when it has served them. */
  idleNs = 0;
  /** The number of the latest launch. */
  launches = 0;
  readonly #backend: GpuBackend;
  readonly #routine: Routine;
  readonly #stores: StoreSet;
  readonly #settings: RingSettings;
  readonly #memory: HostMemory;
  /** The ring in halves of words: data, then tag. */
  readonly #halves: Int32Array;
  readonly #addresses: { inbox: number; undo: number };
  #queue: GpuQueue;
  #running = false;
  #epoch = Date.now();
  /** Sequence numbers: the first entry that no launch has taken, the first not collected, and the first not written. */
  #untaken = 1;
  #uncollected = 1;
  #unwritten = 1;
  #burstStart = 1;
  #burstMethod = 0;

  constructor(backend: GpuBackend, routine: Routine, layout: RingLayout, stores: StoreSet, settings: RingSettings) {
    this.layout = layout;
    this.#backend = backend;
    this.#routine = routine;
    this.#stores = stores;
    this.#settings = settings;
    this.#memory = backend.allocateHost(layout.words * 8);
    this.#halves = new Int32Array(this.#memory.bytes.buffer, this.#memory.bytes.byteOffset, layout.words * 2);
    this.#addresses = new Scratch(backend).carve((take) => ({
      inbox: take(layout.burst * layout.recordBytes),
      undo: take(routine.uses('undo') ? layout.burst * layout.undoBytes : 0),
    }));
    this.#queue = backend.createQueue();
  }

  /** Entries that have been written and whose replies have not been collected. */
  get inFlight(): number {
    return this.#unwritten - this.#uncollected;
  }

  /** Whether another entry can be added to the present burst. */
  get hasRoom(): boolean {
    return this.inFlight < this.layout.entries && this.#unwritten - this.#burstStart < this.layout.burst;
  }

  needsRenumbering(now: number): boolean {
    return (
      Math.max(this.#unwritten, this.launches) > this.#settings.lastSequence || Math.abs(now - this.#epoch) >= 2 ** 31
    );
  }

  /** It has to be parked. Any entries in flight are dropped. */
  renumber(now: number): void {
    this.#halves.fill(0);
    this.#untaken = this.#uncollected = this.#unwritten = this.#burstStart = 1;
    this.launches = 0;
    this.#epoch = now;
  }

  /** Adds the call record at `words[at]` to the present burst. With no method, the entry only asks for a reply. */
  write(method: Method | undefined, words: Int32Array, at: number, now: number): void {
    const sequence = this.#unwritten++;
    const first = this.#requestOf(sequence);
    const count = method?.requestWords ?? BARE_REQUEST_WORDS;
    this.#store(first + TIME_WORD, now - this.#epoch, sequence);
    for (let word = BARE_REQUEST_WORDS; word < count; word++) this.#store(first + word, words[at + word], sequence);
    if (sequence === this.#burstStart) this.#burstMethod = method?.id ?? 0;
    else this.#store(first + HEADER_WORD, method?.id ?? 0, sequence);
  }

  /** Hands the present burst over, by writing its first header last. Gives whether it had any entries. */
  publish(): boolean {
    const start = this.#burstStart;
    if (start === this.#unwritten) return false;
    this.#store(
      this.#requestOf(start) + HEADER_WORD,
      this.#burstMethod | ((this.#unwritten - start) << BURST_SHIFT),
      start,
    );
    this.#burstStart = this.#unwritten;
    return true;
  }

  /** Moves the oldest entry's reply to its call record, if all of it has arrived. */
  collect(method: Method | undefined, words: Int32Array, at: number): 'waiting' | 'answered' | 'claimed' {
    const halves = this.#halves;
    const sequence = this.#uncollected;
    const first = 2 * (this.layout.replies + (sequence % this.layout.entries) * this.layout.replyStride);
    if (Atomics.load(halves, first + 1) !== sequence) return 'waiting';
    const failure = halves[first] & ~CLAIMED;
    if (method && failure === 0) {
      const target = at + method.replyOffset / 4;
      for (let word = 0; word < method.replyWords; word++) {
        if (Atomics.load(halves, first + 2 * word + 3) !== sequence) return 'waiting';
        words[target + word] = halves[first + 2 * word + 2];
      }
    }
    words[at + FAILURE_WORD] = failure;
    this.#uncollected++;
    return halves[first] & CLAIMED ? 'claimed' : 'answered';
  }

  /** The kernel may park just as a burst is published. Whoever waits for a reply calls this until it comes. */
  keepServing(): void {
    if (this.#isRunning() || this.#untaken === this.#burstStart) return;
    const launch = this.launches + 1;
    const args = this.#routine.arguments({
      ...this.#addresses,
      stores: this.#stores.arguments(),
      ring: this.#memory.address,
      first: this.#untaken,
      launch,
      epoch: this.#epoch,
      idleNs: this.idleNs,
      lifetimeNs: this.#settings.lifetimeNs,
    });
    this.#queue.launch(this.#routine.programOn(this.#backend), 1, args);
    this.launches = launch;
    this.#running = true;
  }

  /** Asks the driver about the kernel, which throws if it has faulted, and makes Windows submit a launch it has held. */
  checkDevice(): void {
    this.#queue.isIdle();
  }

  /** Lets the kernel answer the entries in flight without running them. */
  abandon(): void {
    this.#store(ABANDON_WORD, 0, this.#unwritten);
  }

  requestPark(): void {
    this.#store(PARK_WORD, 0, this.launches);
  }

  /** Settles once the kernel has ended, so that its writes are visible to all that is launched afterwards. */
  async park(): Promise<void> {
    this.requestPark();
    try {
      await this.#queue.finished();
      this.#isRunning();
    } catch (error) {
      this.#running = false;
      this.#queue = this.#backend.createQueue();
      throw error;
    }
  }

  #isRunning(): boolean {
    if (this.#running && Atomics.load(this.#halves, 2 * PARKED_WORD + 1) === this.launches) {
      this.#untaken = this.#halves[2 * PARKED_WORD];
      this.#running = false;
    }
    return this.#running;
  }

  #requestOf(sequence: number): number {
    return this.layout.requests + (sequence % this.layout.entries) * this.layout.requestStride;
  }

  /** The tag goes in after the data, so a reader that sees the one has the other. */
  #store(word: number, data: number, tag: number): void {
    this.#halves[2 * word] = data;
    Atomics.store(this.#halves, 2 * word + 1, tag);
  }
}
