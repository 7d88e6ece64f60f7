import type { Clock } from '../../base/clock.js';
import { GpuActorsError } from '../../base/errors.js';
import type { Engine } from '../../engine/engine.js';
import type { Telemetry } from '../../telemetry/telemetry.js';
import { realClockError } from '../advance.js';
import type { Held, OutputGate } from '../durable/output-gate.js';
import type { OverdueWork, Scheduler } from './scheduler.js';
import type { SiloTime } from './time.js';

/** How long timers that could not fire wait for another try. */
const RETRY_MS = 100;
/** A sleep is measured in elapsed time, so the wall clock is read this often, in case it has stepped or the machine has slept. */
const MAX_SLEEP_MS = 1000;

/** What an engine's owner can add to the firing of its timers. */
export interface TimerHooks {
  /** Timers do not wake an idle engine before this has resolved, so that its user can first ask for their events. */
  readonly started?: Promise<void>;
  /** While it gives true, no timer fires. */
  isBlocked?(): boolean;
  /** While it gives true, a slice that fires outside any call is cut short, as a batch is whose callers have given up. */
  isAbandoned?(): boolean;
  /** Called if timers cannot fire any more, or what they did could not be stored. No call may come to find that out. */
  onFailure?(error: unknown): void;
  /** Called after timers have fired outside any call, in time for the same commit. */
  onFired?(): void;
  /** Stands between a timer's time and the scheduler. It has to add some job to that, or call `review` later. */
  wake?(): void;
}

interface TimerParts {
  readonly engine: Engine;
  readonly scheduler: Scheduler;
  readonly time: SiloTime;
  readonly gate: OutputGate | undefined;
  readonly clock: Clock;
  readonly telemetry: Telemetry;
}

/** Fires an engine's timers: before each batch those that are due, and by waking the scheduler when no batch comes. */
export class Timers implements OverdueWork {
  readonly #parts: TimerParts;
  readonly #hooks: TimerHooks;
  #state: 'starting' | 'running' | 'stopping' | 'closed';
  /** When the scheduler will next be woken. */
  #wakeMs = Infinity;
  #cancelWake: (() => void) | undefined;
  #isAbandoned = false;

  constructor(parts: TimerParts, hooks: TimerHooks = {}) {
    this.#parts = parts;
    this.#hooks = hooks;
    this.#state = 'starting';
    void Promise.resolve(hooks.started).then(() => {
      if (this.#state !== 'starting') return;
      this.#state = 'running';
      if (this.#nextMs < Infinity) this.#wakeIn(0, -Infinity);
    });
  }

  get isDue(): boolean {
    return this.#nextMs <= this.#parts.time.nowMs && !this.#isBlocked;
  }

  /** As `isDue`, by the clock at this moment. It reads the clock only if some timer is set. */
  get isDueNow(): boolean {
    const [{ time, clock }, nextMs] = [this.#parts, this.#nextMs];
    return nextMs < Infinity && nextMs <= time.read(clock.now());
  }

  async run(): Promise<void> {
    const isAbandoned = (): boolean => this.#isAbandoned || Boolean(this.#hooks.isAbandoned?.());
    const failure = await this.#fire(this.#parts.time.nowMs, isAbandoned);
    this.#hooks.onFired?.();
    if (failure) this.#noteFailure(failure);
  }

  cancel(): void {
    this.#isAbandoned = true;
    this.close();
  }

  /**
   * Moves a manual clock towards a time, and gives whether it is there with no timer left due. It gives a promise only if it
   * had some to fire, which are one slice.
   */
  advance(toMs: number, waiter: { readonly signal: AbortSignal }): boolean | Promise<boolean> {
    const { time } = this.#parts;
    if (!time.isManual) throw realClockError();
    const untilMs = Math.max(toMs, time.nowMs);
    const arrive = (): boolean => this.#parts.engine.nextTimerMs > untilMs && (time.nowMs = untilMs) === untilMs;
    return (
      arrive() ||
      this.#fire(untilMs, () => waiter.signal.aborted).then((failure) => (failure ? Promise.reject(failure) : arrive()))
    );
  }

  /** Sees to it that the scheduler is woken for the next timer. Call it whenever turns have run outside the scheduler, or it goes idle. */
  review(): void {
    const { time, clock, gate } = this.#parts;
    const nextMs = gate?.failure ? -Infinity : this.#nextMs;
    if (nextMs >= this.#wakeMs || this.#state !== 'running') return;
    const delayMs = nextMs - time.read(clock.now());
    if (delayMs <= 0) this.#wakeIn(this.#isBlocked ? RETRY_MS : 0, -Infinity);
    else if (!time.isManual) this.#wakeIn(Math.min(delayMs, MAX_SLEEP_MS), nextMs);
  }

  /** From now on timers that cannot fire hold up no call, so that the silo can stop. */
  stopHolding(): void {
    if (this.#state !== 'closed') this.#state = 'stopping';
    this.#cancelWake?.();
    this.#parts.scheduler.hold(this, undefined);
  }

  close(): void {
    this.stopHolding();
    this.#state = 'closed';
  }

  get #nextMs(): number {
    return this.#state === 'closed' ? Infinity : this.#parts.engine.nextTimerMs;
  }

  get #isBlocked(): boolean {
    return Boolean(this.#parts.gate?.failure ?? this.#hooks.isBlocked?.());
  }

  /** Gives what cut the slice short, if anything did. */
  async #fire(untilMs: number, isAbandoned: () => boolean): Promise<unknown> {
    const { engine, time, gate } = this.#parts;
    const { nowMs, hasFired, failure } = await engine.runTimers({ nowMs: time.nowMs, untilMs, isAbandoned });
    time.nowMs = Math.max(time.nowMs, nowMs);
    if (hasFired) gate?.hold(this.#firing, true);
    return failure;
  }

  /** Stands for timers in the gate. If their commit fails, it is retried until their events can be released. */
  readonly #firing: Held = {
    release() {},
    fail: (error) => {
      this.#parts.telemetry.logger.error(
        { err: error },
        `The silo could not store what its timers did. ${error.message}`,
      );
      this.#hooks.onFailure?.(error);
      if (this.#state === 'running') this.#wakeIn(RETRY_MS, -Infinity);
    },
  };

  #noteFailure(failure: unknown): void {
    const { scheduler, telemetry, clock } = this.#parts;
    const { code, message } = failure as GpuActorsError;
    const reason = `The silo could not fire its timers. ${message}`;
    telemetry.logger.error({ err: failure }, reason);
    // The batch made too many events, and the rest of its timers can go on.
    if (code === 'LIMIT_EXCEEDED') return;
    // Whatever else is not a lack of memory has cost the device, which each call then reports by itself.
    if (code !== 'OUT_OF_MEMORY') this.#hooks.onFailure?.(failure);
    if (code !== 'OUT_OF_MEMORY' || this.#state === 'stopping' || this.#state === 'closed') return this.close();
    scheduler.hold(this, reason);
    clock.after(10 * RETRY_MS, () => (scheduler.hold(this, undefined), this.#wakeIn(0, -Infinity)));
  }

  #wakeIn(delayMs: number, atMs: number): void {
    this.#cancelWake?.();
    this.#wakeMs = atMs;
    this.#cancelWake = this.#parts.clock.after(delayMs, this.#wake);
  }

  /** Any job will do, since the scheduler fires what is due before it. This one retries a commit that has failed. */
  readonly #wake = (): void => {
    const { scheduler, gate } = this.#parts;
    this.#wakeMs = Infinity;
    if (this.#state !== 'running') return;
    if (scheduler.isIdle && !gate?.failure && !this.isDueNow) this.review();
    else if (this.#hooks.wake) this.#hooks.wake();
    else scheduler.add({ run: () => (gate?.failure ? gate.recover().catch(() => {}) : undefined) });
  };

  /** Fires all that is due, within the job that calls it. */
  async catchUp(): Promise<void> {
    while (this.isDue && !this.#parts.scheduler.isHeldBy(this)) await this.run();
  }
}
