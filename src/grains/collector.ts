import type { Activation } from './activation.js';
import type { GrainType } from './grain-type.js';
import { heapLimitBytes, heapSizePast, heapUsedBytes } from './heap.js';
import type { Host } from './host.js';
import type { Mailbox } from './mailbox.js';
import { Throttle } from './throttle.js';

const MAX_SWEEP_GAP_MS = 1000;
/** This bounds how much can be allocated between two checks. */
const HEAP_CHECK_GAP_MS = 2;
/** Under pressure, this share of the activations goes at once, so that finding them costs little for each. */
const EVICTED_SHARE = 0.1;
/** The default mark, as a share of the heap's limit. From 80% on, V8 ends a process whose collections free too little. */
const HEAP_MARK = 0.7;
/** Evicted grains count as used until V8 collects them, so more are evicted only once the heap has grown by this share. */
const HEAP_STEP = 0.03;

/** The grains called longest ago may be the smallest, so a larger share of them goes as the heap nears its limit. */
const evictedShareAt = (fullness: number): number => (fullness > 0.9 ? 1 : fullness > 0.85 ? 0.5 : EVICTED_SHARE);

/** Deactivates the grains that are idle, those called longest ago when there are too many, and all of them at a stop. */
export class Collector {
  count = 0;
  readonly #host: Host;
  readonly #leaving: Throttle<Activation>;
  readonly #nextSweepMs = new Map<GrainType, number>();
  readonly #limitBytes = heapLimitBytes();
  /** The mailboxes that wait for memory before they activate their grains. */
  readonly #held = new Set<Mailbox>();
  #isHolding = false;
  #isRetiringAll = false;
  #whenRested: (() => void)[] = [];
  #cancel: (() => void) | undefined;
  #sinceEviction = Infinity;
  #nextHeapCheckMs = 0;
  /** The heap's size at the last check, or 0 if it was under the mark. */
  #heapBytes = 0;
  /** The least that it has been since the last eviction, in the same way. */
  #leastBytes = Infinity;

  constructor(host: Host) {
    this.#host = host;
    this.#leaving = new Throttle({ host, start: (each) => this.#retire(each), onPause: () => this.#resume() });
  }

  added(): void {
    this.count++;
    this.#cancel ??= this.#wait();
    const isDue = ++this.#sinceEviction >= (this.count * EVICTED_SHARE) / 2;
    if (isDue && this.count > this.#host.settings.maxActivations) this.#evict(EVICTED_SHARE);
    else this.checkHeap();
  }

  removed(activation: Activation): void {
    this.count--;
    this.#leaving.done(activation);
  }

  /** Evicts grains if the heap is past its mark and has grown, and says whether it is past it. It is cheap to call often. */
  checkHeap(): boolean {
    if (this.#host.clock.monotonicMs() < this.#nextHeapCheckMs) return this.#heapBytes > 0;
    this.#readHeap();
    if (this.#heapBytes > 0 && this.#heapBytes >= this.#leastBytes + HEAP_STEP * this.#limitBytes) {
      this.#isHolding = this.#leaving.isBusy;
      this.#evictForMemory();
    }
    return this.#heapBytes > 0;
  }

  /** Says whether a mailbox must wait to activate its grain, as it must while the heap fills faster than grains leave. */
  holds(mailbox: Mailbox): boolean {
    if (this.#isHolding) this.#held.add(mailbox);
    return this.#isHolding;
  }

  *activations(types: Iterable<GrainType> = this.#host.catalog.types.values()): Generator<Activation> {
    for (const type of types) for (const mailbox of type.mailboxes.values()) yield* [...mailbox.activations];
  }

  retireIdle(): void {
    for (const activation of this.activations()) if (isIdle(activation)) this.#dismiss(activation);
  }

  /** Retires those that are in use too, each once its running calls end. */
  retireAll(): void {
    this.#isRetiringAll = true;
    this.#leaving.clear();
    for (const activation of this.activations()) this.#leaving.add(activation);
  }

  /** Settles once every grain that was to deactivate has, or has stalled. */
  async rested(): Promise<void> {
    while (this.#leaving.isBusy) await new Promise<void>((wake) => this.#whenRested.push(wake));
  }

  stop(): void {
    this.#cancel?.();
    this.#cancel = () => {};
  }

  #wait(): () => void {
    const gapsMs = [...this.#host.catalog.types.values()].map(({ idleMs }) => idleMs / 4);
    return this.#host.clock.after(Math.min(MAX_SWEEP_GAP_MS, ...gapsMs), this.#sweep);
  }

  readonly #sweep = (): void => {
    const { clock, catalog, settings } = this.#host;
    const [nowMs, wasBusy] = [clock.monotonicMs(), this.#leaving.isBusy];
    for (const type of catalog.types.values()) {
      if (nowMs < (this.#nextSweepMs.get(type) ?? 0)) continue;
      this.#nextSweepMs.set(type, nowMs + type.idleMs / 4);
      for (const activation of this.activations([type]))
        if (nowMs - activation.lastUsedMs >= type.idleMs && isIdle(activation)) this.#dismiss(activation);
    }
    if (!wasBusy) {
      this.#readHeap();
      if (this.#heapBytes > 0 && heapUsedBytes() > this.#markBytes) this.#evictForMemory();
      else if (this.count > settings.maxActivations) this.#evict(EVICTED_SHARE);
    }
    this.#cancel = this.count > 0 ? this.#wait() : undefined;
  };

  #dismiss(activation: Activation): void {
    if (activation.dismissed || activation.retiring) return;
    activation.dismissed = true;
    this.#leaving.add(activation);
  }

  /** Its turn has come. One that has been called while it waited stays. */
  #retire(activation: Activation): boolean {
    const isDue = this.#isRetiringAll ? activation.phase !== 'gone' : activation.dismissed && isIdle(activation);
    activation.dismissed = false;
    if (isDue) activation.retire();
    return isDue;
  }

  #resume(): void {
    this.#isHolding = false;
    for (const mailbox of this.#held) this.#host.dispatcher.schedule(mailbox);
    this.#held.clear();
    for (const wake of this.#whenRested.splice(0)) wake();
  }

  get #markBytes(): number {
    return this.#host.settings.maxHeapBytes ?? HEAP_MARK * this.#limitBytes;
  }

  #readHeap(): void {
    this.#nextHeapCheckMs = this.#host.clock.monotonicMs() + HEAP_CHECK_GAP_MS;
    this.#heapBytes = heapSizePast(this.#markBytes);
    this.#leastBytes = Math.min(this.#leastBytes, this.#heapBytes);
  }

  #evictForMemory(): void {
    this.#leastBytes = this.#heapBytes;
    this.#evict(evictedShareAt(this.#heapBytes / this.#limitBytes));
  }

  #evict(share: number): void {
    this.#sinceEviction = 0;
    if (this.#isRetiringAll) return;
    let staying = 0;
    const idle: Activation[] = [];
    for (const activation of this.activations()) {
      if (activation.retiring || activation.dismissed) continue;
      staying++;
      if (isIdle(activation) && activation.mailbox.type.idleMs < Infinity) idle.push(activation);
    }
    idle.sort((a, b) => a.lastUsedMs - b.lastUsedMs);
    const excess = Math.max(0, staying - this.#host.settings.maxActivations);
    idle.length = Math.min(idle.length, excess + Math.ceil((staying - excess) * share));
    for (const activation of idle) this.#dismiss(activation);
  }
}

/** Timers alone do not keep a grain active, however busy they are. */
const isIdle = ({ phase, running, mailbox }: Activation): boolean =>
  phase === 'active' && !mailbox.holder && !mailbox.hasCallers && running.every(({ method }) => method.quiet);
