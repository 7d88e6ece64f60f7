import type { Clock } from '../base/clock.js';
import type { Activation } from './activation.js';
import type { GrainType } from './grain-type.js';
import { heapLimitBytes, heapSizePast, heapUsedBytes } from './heap.js';
import type { Directory, Mailbox } from './mailbox.js';
import type { Settings } from './settings.js';
import { Throttle } from './throttle.js';

const MAX_SWEEP_GAP_MS = 1000;
/** Reading the heap's size is slow, so it is done at most this often. */
const HEAP_CHECK_GAP_MS = 2;
/** Under pressure, this share of the activations goes at once, so that finding them costs little for each. */
const EVICTED_SHARE = 0.1;
/** The default `maxHeapBytes`, as a share of the heap's limit. From 80% on, V8 ends a process whose collections free too little. */
const DEFAULT_HEAP_SHARE = 0.7;
/** Evicted grains count as used until V8 collects them, so more are evicted only once the heap has grown by this share. */
const HEAP_STEP = 0.03;

/** The grains called longest ago may be the smallest, so a larger share of them goes as the heap nears its limit. */
const evictedShareAt = (fullness: number): number => (fullness > 0.9 ? 1 : fullness > 0.85 ? 0.5 : EVICTED_SHARE);

export interface CollectorParts {
  readonly clock: Clock;
  readonly types: readonly GrainType[];
  readonly directory: Directory;
  /** The activations of all the silo's hosts, which in a cluster has one for each shard. */
  readonly silo: { activations: number };
  readonly settings: Pick<Settings, 'maxActivations' | 'maxHeapBytes'>;
}

/** Deactivates the grains that are idle, those called longest ago when there are too many, and all of them at a stop. */
export class Collector {
  count = 0;
  readonly #parts: CollectorParts;
  readonly #leaving: Throttle<Activation>;
  readonly #nextSweepMs = new Map<GrainType, number>();
  readonly #limitBytes = heapLimitBytes();
  /** The mailboxes that wait for memory before they activate their grains. */
  readonly #delayed = new Set<Mailbox>();
  #isDelaying = false;
  #isDeactivatingAll = false;
  #whenDrained: (() => void)[] = [];
  #cancel: (() => void) | undefined;
  #sinceEviction = Infinity;
  #nextHeapCheckMs = 0;
  /** The heap's size at the last check, or 0 if it was under `maxHeapBytes`. */
  #heapBytes = 0;
  /** The lowest `#heapBytes` since the last eviction. */
  #leastBytes = Infinity;

  constructor(parts: CollectorParts) {
    this.#parts = parts;
    this.#leaving = new Throttle({
      clock: parts.clock,
      start: (each) => this.#deactivate(each),
      onPause: () => this.#resume(),
    });
  }

  added(): void {
    this.count++;
    this.#parts.silo.activations++;
    this.#cancel ??= this.#wait();
    const isDue = ++this.#sinceEviction >= (this.count * EVICTED_SHARE) / 2;
    if (isDue && this.count > this.#maxActivations) this.#evict(EVICTED_SHARE);
    else this.checkHeap();
  }

  removed(activation: Activation): void {
    this.count--;
    this.#parts.silo.activations--;
    this.#leaving.done(activation);
  }

  /** Evicts grains if the heap is over `maxHeapBytes` and has grown, and says whether it is over. It is cheap to call often. */
  checkHeap(): boolean {
    if (this.#parts.clock.monotonicMs() < this.#nextHeapCheckMs) return this.#heapBytes > 0;
    this.#readHeap();
    if (this.#heapBytes > 0 && this.#heapBytes >= this.#leastBytes + HEAP_STEP * this.#limitBytes) {
      this.#isDelaying = this.#leaving.isBusy;
      this.#evictForMemory();
    }
    return this.#heapBytes > 0;
  }

  /** Says whether a mailbox must wait to activate its grain, as it must while the heap fills faster than grains leave. */
  delays(mailbox: Mailbox): boolean {
    if (this.#isDelaying) this.#delayed.add(mailbox);
    return this.#isDelaying;
  }

  *activations(types: Iterable<GrainType> = this.#parts.types): Generator<Activation> {
    for (const type of types)
      for (const mailbox of this.#parts.directory[type.index].values()) yield* [...mailbox.activations];
  }

  deactivateIdle(): void {
    for (const activation of this.activations()) if (isIdle(activation)) this.#queue(activation);
  }

  /** Deactivates every grain, each once its running calls end. */
  deactivateAll(): void {
    this.#isDeactivatingAll = true;
    this.#leaving.clear();
    for (const activation of this.activations()) this.#leaving.add(activation);
  }

  /** Settles once every grain that was to deactivate has, or has stalled. */
  async drained(): Promise<void> {
    while (this.#leaving.isBusy) await new Promise<void>((wake) => this.#whenDrained.push(wake));
  }

  /** Ends the periodic sweep for good. */
  close(): void {
    this.#cancel?.();
    this.#cancel = () => {};
  }

  #wait(): () => void {
    const gapsMs = this.#parts.types.map(({ idleMs }) => idleMs / 4);
    return this.#parts.clock.after(Math.min(MAX_SWEEP_GAP_MS, ...gapsMs), this.#sweep);
  }

  readonly #sweep = (): void => {
    const { clock, types } = this.#parts;
    const [nowMs, wasBusy] = [clock.monotonicMs(), this.#leaving.isBusy];
    for (const type of types) {
      if (nowMs < (this.#nextSweepMs.get(type) ?? 0)) continue;
      this.#nextSweepMs.set(type, nowMs + type.idleMs / 4);
      for (const activation of this.activations([type]))
        if (nowMs - activation.lastUsedMs >= type.idleMs && isIdle(activation)) this.#queue(activation);
    }
    if (!wasBusy) {
      this.#readHeap();
      if (this.#heapBytes > 0 && heapUsedBytes() > this.#maxHeapBytes) this.#evictForMemory();
      else if (this.count > this.#maxActivations) this.#evict(EVICTED_SHARE);
    }
    this.#cancel = this.count > 0 ? this.#wait() : undefined;
  };

  #queue(activation: Activation): void {
    if (activation.isQueuedToStop || activation.isStopping) return;
    activation.isQueuedToStop = true;
    this.#leaving.add(activation);
  }

  /** Deactivates an activation whose turn in the queue has come, unless it has been called meanwhile. */
  #deactivate(activation: Activation): boolean {
    const isDue = this.#isDeactivatingAll
      ? activation.phase !== 'gone'
      : activation.isQueuedToStop && isIdle(activation);
    activation.isQueuedToStop = false;
    if (isDue) activation.stop();
    return isDue;
  }

  #resume(): void {
    this.#isDelaying = false;
    for (const mailbox of this.#delayed) mailbox.schedule();
    this.#delayed.clear();
    for (const wake of this.#whenDrained.splice(0)) wake();
  }

  /** This host's part of the silo's limit, in proportion to the activations that it has. */
  get #maxActivations(): number {
    const { settings, silo } = this.#parts;
    return (settings.maxActivations * Math.max(1, this.count)) / Math.max(1, silo.activations);
  }

  get #maxHeapBytes(): number {
    return this.#parts.settings.maxHeapBytes ?? DEFAULT_HEAP_SHARE * this.#limitBytes;
  }

  #readHeap(): void {
    this.#nextHeapCheckMs = this.#parts.clock.monotonicMs() + HEAP_CHECK_GAP_MS;
    this.#heapBytes = heapSizePast(this.#maxHeapBytes);
    this.#leastBytes = Math.min(this.#leastBytes, this.#heapBytes);
  }

  #evictForMemory(): void {
    this.#leastBytes = this.#heapBytes;
    this.#evict(evictedShareAt(this.#heapBytes / this.#limitBytes));
  }

  #evict(share: number): void {
    this.#sinceEviction = 0;
    if (this.#isDeactivatingAll) return;
    let staying = 0;
    const idle: Activation[] = [];
    for (const activation of this.activations()) {
      if (activation.isStopping || activation.isQueuedToStop) continue;
      staying++;
      if (isIdle(activation) && activation.mailbox.type.idleMs < Infinity) idle.push(activation);
    }
    idle.sort((a, b) => a.lastUsedMs - b.lastUsedMs);
    const excess = Math.max(0, staying - Math.floor(this.#maxActivations));
    idle.length = Math.min(idle.length, excess + Math.ceil((staying - excess) * share));
    for (const activation of idle) this.#queue(activation);
  }
}

/** Whether nothing but timers is using a grain. They do not keep it active, however busy they are. */
const isIdle = ({ phase, running, mailbox }: Activation): boolean =>
  phase === 'active' && !mailbox.lockedBy && !mailbox.hasCallers && running.every(({ method }) => method.background);
