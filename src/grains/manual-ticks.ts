import type { Clock } from '../base/clock.js';
import type { Store } from '../storage/store.js';
import { commitError } from './checks.js';
import type { GrainScope } from './grain-scope.js';
import { timeWriteOf, type GrainTime } from './stored-time.js';
import type { Throttle } from './throttle.js';
import { TickQueue } from './tick-queue.js';
import { tickThrottle, type Tick, type TickClock } from './ticks.js';

/** Ticks that are refused at once never wait for the event loop, so it gets a turn after this many batches. */
const BATCHES_PER_SLICE = 64;

export interface ManualTickParts {
  readonly clock: Clock;
  readonly store: Store;
  readonly scope: GrainScope;
}

/** Ticks by a manual time. Those of one millisecond are a batch, and the time moves on only once all of a batch have ended. */
export class ManualTicks implements TickClock {
  readonly isManual = true;
  readonly #parts: ManualTickParts;
  readonly #queue = new TickQueue();
  readonly #due: Throttle<Tick>;
  readonly #holds = new Set<Promise<unknown>>();
  #nowMs = 0;
  #untilMs = 0;
  #isRunning = false;
  /** The last run to be asked for. Runs take turns. */
  #lastRun: Promise<unknown> = Promise.resolve();
  #isWaking = false;
  /** The commit of the present time, unless that has failed. */
  #saving: Promise<void> | undefined = Promise.resolve();
  #onTickEnd = (): void => {};

  constructor(parts: ManualTickParts) {
    this.#parts = parts;
    this.#due = tickThrottle(parts.clock, () => this.#onTickEnd());
  }

  restore({ nowMs, untilMs }: GrainTime): void {
    [this.#nowMs, this.#untilMs] = [nowMs, untilMs];
  }

  start(): void {
    this.#isRunning = true;
    if (this.#untilMs > this.#nowMs || this.#queue.nextMs <= this.#nowMs) this.#wake();
  }

  /** Starts no more batches, and waits for the one that is running. */
  stop(): Promise<unknown> {
    this.#isRunning = false;
    return this.#lastRun;
  }

  now(): number {
    return this.#nowMs;
  }

  after(delayMs: number, tick: Tick): () => void {
    return this.at(this.#nowMs + Math.ceil(delayMs), tick, '');
  }

  at(atMs: number, tick: Tick, name: string): () => void {
    if (atMs <= this.#nowMs) this.#wake();
    return this.#queue.add(Math.ceil(atMs), name, tick);
  }

  runCode<T>(code: () => T): Promise<T> {
    return this.#parts.scope.run(code);
  }

  holdFor(change: Promise<void>): void {
    const release = (): boolean => this.#holds.delete(hold);
    const hold: Promise<unknown> = change.then(release, release);
    this.#holds.add(hold);
  }

  /**
   * Runs the ticks up to a time, and gives whether it got there. It does not if it is stopped, or once `mustPause`, which
   * is asked before each batch, gives true.
   */
  async advance(toMs: number, mustPause: () => boolean): Promise<boolean> {
    const hasArrived = await this.#run(toMs, mustPause);
    await this.#saved();
    return hasArrived;
  }

  /** Stores that a time is to be reached, and leaves its ticks to run in their turn. */
  advanceLater(toMs: number): Promise<void> {
    if (toMs > this.#untilMs) {
      this.#untilMs = toMs;
      this.#save();
      this.#wake();
    }
    return this.#saved();
  }

  /** Has what is due run with no `advance` to wait for it. */
  #wake(): void {
    if (this.#isWaking || !this.#isRunning) return;
    this.#isWaking = true;
    void this.#lastRun.then(() => {
      this.#isWaking = false;
      return this.#run(0, () => false);
    });
  }

  #run(toMs: number, mustPause: () => boolean): Promise<boolean> {
    const run = this.#lastRun.then(() => this.#runBatches(toMs, mustPause));
    this.#lastRun = run;
    return run;
  }

  async #runBatches(toMs: number, mustPause: () => boolean): Promise<boolean> {
    for (let batch = 1; ; batch++) {
      if (batch % BATCHES_PER_SLICE === 0) await new Promise<void>((resume) => this.#parts.clock.immediate(resume));
      if (this.#holds.size > 0) await Promise.all(this.#holds);
      if (!this.#isRunning || mustPause()) return false;
      const nextMs = Math.min(this.#queue.nextMs, Math.max(toMs, this.#untilMs));
      if (nextMs > this.#nowMs) {
        this.#nowMs = nextMs;
        // Commits apply in order, so the time is durable by when anything that its ticks save is.
        this.#save();
      }
      const ticks = this.#queue.takeUntil(this.#nowMs);
      if (ticks.length === 0) return true;
      await this.#runBatch(ticks);
    }
  }

  #runBatch(ticks: readonly Tick[]): Promise<void> {
    return new Promise((resolve) => {
      let left = ticks.length;
      this.#onTickEnd = () => void (--left === 0 && resolve());
      for (const tick of ticks) this.#due.add(tick);
    });
  }

  #save(): void {
    const saving = this.#parts.store.commit([timeWriteOf({ nowMs: this.#nowMs, untilMs: this.#untilMs })]);
    this.#saving = saving;
    saving.catch(() => this.#saving === saving && (this.#saving = undefined));
  }

  async #saved(): Promise<void> {
    if (!this.#saving) this.#save();
    await this.#saving!.catch((error: unknown) => Promise.reject(commitError('advance()', error)));
  }
}
