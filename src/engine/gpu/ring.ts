import { systemClock } from '../../base/clock.js';
import type { GpuBackend, GpuQueue } from '../../device/backend.js';
import type { Routine } from '../../device/routine.js';
import { FAILURE_WORD } from '../call-record.js';
import type { LaneLimits } from '../code/delivery.js';
import type { RunnerContext } from '../executor.js';
import type { Method } from '../plan.js';
import { Scratch } from '../scratch.js';
import { ringRoutine } from './ring-kernel.js';
import { CONTROL, HEADER, REQUEST, ringLayoutOf, type RingLayout } from './ring-layout.js';
import { linkFor, type RingLink } from './ring-link.js';
import type { GpuSettings } from './settings.js';

/** Up to this many entries (a call and its finishing entry) are faster one by one than as a burst. */
const MAX_LONE_ENTRIES = 2;

/** The host's end of the ring. It also launches and parks the kernel at the other end. */
export class Ring {
  readonly layout: RingLayout;
  readonly routine: Routine;
  readonly link: RingLink;
  /** How long the kernel waits for more calls. At 0 it is an ordinary launch, which ends when it has served them. */
  idleNs = 0;
  /** The number of the latest launch. */
  launches = 0;
  readonly #backend: GpuBackend;
  readonly #context: RunnerContext;
  readonly #settings: GpuSettings;
  readonly #halves: Int32Array;
  #addresses!: { inbox: number; undo: number };
  #queue!: GpuQueue;
  /** `parked`: the kernel has reported that it is ending, but may not have ended yet. */
  #kernel: 'running' | 'parked' | 'ended' = 'ended';
  #stall = 0;
  #epoch = systemClock.now();
  #lastBatchMs = -Infinity;
  /** Sequence numbers: the first entry that no launch has taken, the first not collected, and the first not published. */
  #untaken = 1;
  #uncollected = 1;
  #unpublished = 1;
  /** The method ids of the entries that are written but not yet published. */
  readonly #burst: number[] = [];
  #needsBurst = false;
  #burstFlags = 0;

  /** Makes a ring that closes with the context's resources. */
  static async open(context: RunnerContext, settings: GpuSettings, limits: LaneLimits): Promise<Ring> {
    const { analysis, device, resources, routines } = context;
    const backend = device.backend as GpuBackend;
    const layout = ringLayoutOf(analysis, settings.maxBurst, device.telemetry.counters !== undefined);
    const keys = [analysis, ringRoutine, settings.maxBurst, layout.usage, limits.smallRound, limits.allowance] as const;
    const routine = routines.get(keys, () => ringRoutine(analysis, layout, limits));
    routine.programOn(backend);
    const link = resources.use(await device.whenReady(() => linkFor(backend, layout)));
    const ring = new Ring(context, settings, { layout, routine, link });
    ring.#addresses = await resources.use(new Scratch(backend)).carve((take) => ({
      inbox: take(layout.inboxBytes),
      undo: take(routine.uses('undo') ? layout.burst * layout.undoBytes : 0),
    }));
    await ring.#createQueue();
    return resources.use(ring);
  }

  private constructor(context: RunnerContext, settings: GpuSettings, parts: Pick<Ring, 'layout' | 'routine' | 'link'>) {
    this.layout = parts.layout;
    this.routine = parts.routine;
    this.link = parts.link;
    this.#backend = context.device.backend as GpuBackend;
    this.#context = context;
    this.#settings = settings;
    this.#halves = parts.link.halves;
  }

  /** Entries that have been written and whose replies have not been collected. */
  get inFlight(): number {
    return this.#unpublished + this.#burst.length - this.#uncollected;
  }

  /** Whether another entry can be added to the present burst. */
  get hasRoom(): boolean {
    return this.inFlight < this.layout.entries && this.#burst.length < this.layout.burst;
  }

  /** Whether the kernel has taken none of the entries in flight. It is meaningful only while the kernel is parked. */
  get isAllUntaken(): boolean {
    return this.#untaken === this.#uncollected;
  }

  /** The stall of the oldest entry in flight, or 0. */
  get stall(): number {
    return this.isAllUntaken ? this.#stall : 0;
  }

  /**
   * Fits the kernel's idle time to the gaps between batches. It doubles whenever the kernel parks just before the next
   * one, so a steady trickle of calls soon needs no launches, and a rare call keeps the GPU busy only briefly.
   */
  noteBatch(nowMs: number): void {
    const gapNs = 1e6 * (nowMs - this.#lastBatchMs);
    this.#lastBatchMs = nowMs;
    if (this.idleNs === 0 || gapNs < this.idleNs || this.#isRunning()) return;
    const { idleNs, maxIdleNs } = this.#settings;
    if (gapNs > maxIdleNs) this.idleNs = idleNs;
    else if (this.#kernel === 'parked') this.idleNs = Math.max(idleNs, Math.min(2 * this.idleNs, maxIdleNs));
  }

  needsRenumbering(now: number): boolean {
    return (
      Math.max(this.#unpublished, this.launches) > this.#settings.lastSequence || Math.abs(now - this.#epoch) >= 2 ** 31
    );
  }

  /** Clears the ring and restarts its numbering. The kernel has to be parked. Any entries in flight are dropped. */
  renumber(now: number): void {
    this.link.clear();
    this.#untaken = this.#uncollected = this.#unpublished = 1;
    this.launches = this.#stall = this.#burst.length = this.#burstFlags = 0;
    this.#needsBurst = false;
    this.#epoch = now;
  }

  /** Adds an entry to the present burst, with the first `count` words of the call record at `words[at]`. */
  write(id: number, inOrder: boolean, now: number, words?: Int32Array, at = 0, count = REQUEST.bareWords): void {
    const sequence = this.#unpublished + this.#burst.length;
    const first = this.#requestOf(sequence);
    this.#store(first + REQUEST.time, now - this.#epoch, sequence);
    for (let word = REQUEST.bareWords; word < count; word++) this.#store(first + word, words![at + word], sequence);
    const { polledWords } = this.layout;
    this.#needsBurst ||= count > polledWords || this.inFlight >= MAX_LONE_ENTRIES;
    if (!this.#needsBurst) for (let word = count; word < polledWords; word++) this.#store(first + word, 0, sequence);
    this.#burst.push(id);
    if (inOrder) this.#burstFlags = HEADER.inOrder;
  }

  /** Publishes the written entries by writing their headers, the first one last. Gives whether there were any. */
  publish(): boolean {
    const size = this.#burst.length;
    for (let left = 1; left <= size; left++) {
      const sequence = this.#unpublished + size - left;
      const word = this.#requestOf(sequence) + REQUEST.header;
      const id = this.#burst.pop()!;
      if (this.#needsBurst)
        this.#store(word, id | (left << HEADER.leftShift) | this.#burstFlags, sequence | HEADER.burstTag);
      else this.#store(word, id, sequence);
    }
    this.#unpublished += size;
    this.#burstFlags = 0;
    this.#needsBurst = false;
    return size > 0;
  }

  /** The first word of the oldest entry's reply, or -1 if that has not arrived. */
  peek(): number {
    const first = 2 * this.#replyOf(this.#uncollected);
    return Atomics.load(this.#halves, first + 1) === this.#uncollected ? this.#halves[first] : -1;
  }

  /** Moves the oldest entry's reply to its call record, and gives whether all of it had arrived. */
  collect(method?: Method, words?: Int32Array, at = 0): boolean {
    const failure = this.peek();
    if (failure < 0) return false;
    if (method) {
      const count = failure === 0 ? method.replyWords : 0;
      if (!this.receive(this.#replyOf(this.#uncollected) + 1, words!, at + method.replyOffset / 4, count)) return false;
      words![at + FAILURE_WORD] = failure;
    }
    this.#uncollected++;
    return true;
  }

  /** Copies words that the oldest entry wrote, from the ring's word `first` on. Gives whether they had all arrived. */
  receive(first: number, target: Int32Array, at: number, count: number): boolean {
    for (let word = 0; word < count; word++) {
      if (Atomics.load(this.#halves, 2 * (first + word) + 1) !== this.#uncollected) return false;
      target[at + word] = this.#halves[2 * (first + word)];
    }
    return true;
  }

  /** Launches the kernel if it has parked with entries left. Call it until a reply comes: it may park at any moment. */
  keepServing(): void {
    if (this.#isRunning() || this.#stall !== 0 || this.#untaken === this.#unpublished) return;
    const launch = this.launches + 1;
    const args = this.routine.arguments({
      ...this.#addresses,
      stores: this.#context.stores.map((store) => store.argument()),
      roundBuffers: this.#context.outboxes.argument(),
      stopWord: this.#context.stopWord?.address,
      ...this.#context.reports.addresses,
      ring: this.link.address,
      first: this.#untaken,
      launch,
      epoch: this.#epoch,
      idleNs: this.idleNs,
      lifetimeNs: this.#settings.lifetimeNs,
    });
    this.#kernel = 'parked';
    const program = this.routine.programOn(this.#backend);
    this.link.launch(this.#queue, this.#untaken, this.#unpublished, () => this.#queue.launch(program, 1, args));
    this.launches = launch;
    this.#kernel = 'running';
  }

  /** Lets the kernel be launched again after a stall. With `skip`, the stalled entry becomes an empty one. */
  clearStall(skip: boolean): void {
    if (skip) this.#halves[2 * (this.#requestOf(this.#untaken) + REQUEST.header)] &= ~HEADER.idMask;
    this.#stall = 0;
  }

  /** Queries the queue, which throws if the kernel has faulted, and makes Windows submit a launch that it has held. */
  checkDevice(): void {
    this.#queue.isIdle();
  }

  /** Lets the kernel answer the calls in flight without running them. */
  abandon(): void {
    this.#store(CONTROL.abandon, 0, this.#unpublished);
    this.link.sendAbandonWord();
  }

  requestPark(): void {
    this.#store(CONTROL.park, 0, this.launches);
  }

  /** Asks the kernel to end, and settles once it has, so that later launches see its writes. */
  async park(): Promise<void> {
    if (this.#kernel === 'ended') return;
    this.requestPark();
    try {
      await this.link.finished(this.#queue);
      this.#isRunning();
    } catch (error) {
      await this.#createQueue();
      throw error;
    } finally {
      this.#kernel = 'ended';
    }
  }

  async close(): Promise<void> {
    // A device that has faulted has no kernel left to park.
    await this.park().catch(() => {});
    this.#queue.close();
  }

  async #createQueue(): Promise<void> {
    this.#queue = await this.#context.device.whenReady(() => this.#backend.createQueue());
  }

  #isRunning(): boolean {
    const halves = this.#halves;
    if (this.#kernel !== 'running') return false;
    if (Atomics.load(halves, 2 * CONTROL.parked + 1) !== this.launches) return true;
    if (Atomics.load(halves, 2 * CONTROL.stall + 1) !== this.launches) return true;
    this.#untaken = halves[2 * CONTROL.parked];
    this.#stall = halves[2 * CONTROL.stall];
    this.#kernel = 'parked';
    const { counters } = this.#context.device.telemetry;
    if (counters && this.idleNs > 0) counters.parks++;
    return false;
  }

  #requestOf(sequence: number): number {
    return this.layout.requests + (sequence % this.layout.entries) * this.layout.requestStride;
  }

  #replyOf(sequence: number): number {
    return this.layout.replies + (sequence % this.layout.entries) * this.layout.replyStride;
  }

  /** Writes the tag after the data, so that a reader that sees the tag also sees the data. */
  #store(word: number, data: number, tag: number): void {
    this.#halves[2 * word] = data;
    Atomics.store(this.#halves, 2 * word + 1, tag);
  }
}
