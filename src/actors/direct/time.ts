import type { Clock } from '../../base/clock.js';
import { writeOf } from '../../storage/cbor.js';
import type { Sealed } from '../../storage/store.js';
import { TIME_KEY, type ClockKind, type StoredTime, type TimeEntry } from '../../storage/stored-time.js';

/** While the wall clock is behind, time runs at this pace, so that the two meet again. */
const SLOWED_PACE = 0.99;

/** The `now` of one engine's turns. It never goes back, and is stored if timers or a manual clock depend on that. */
export class SiloTime implements StoredTime {
  nowMs: number;
  readonly isManual: boolean;
  readonly isKept: boolean;
  readonly #clock: Clock;
  #stored: TimeEntry | undefined;
  /** Set while the wall clock is behind: the time, and the monotonic time, at which that was first seen. */
  #lead: { readonly nowMs: number; readonly monotonicMs: number } | undefined;

  constructor(clock: Clock, kind: ClockKind | undefined, hasTimers: boolean, stored: TimeEntry | undefined) {
    this.isManual = kind === 'manual';
    this.isKept = this.isManual || hasTimers || stored !== undefined;
    this.nowMs = stored?.nowMs ?? 0;
    this.#clock = clock;
    this.#stored = stored;
    this.read(clock.now());
  }

  /** Moves on to a reading of the wall clock, unless it is manual, and gives the time. */
  read(wallMs: number): number {
    if (this.isManual) return this.nowMs;
    if (wallMs < this.nowMs) return this.#runAhead();
    this.#lead = undefined;
    return (this.nowMs = wallMs);
  }

  /** If it stood still until the wall clock had caught up, a step back of an hour would hold every timer for an hour. */
  #runAhead(): number {
    const monotonicMs = this.#clock.monotonicMs();
    const lead = (this.#lead ??= { nowMs: this.nowMs, monotonicMs });
    return (this.nowMs = lead.nowMs + Math.floor(SLOWED_PACE * (monotonicMs - lead.monotonicMs)));
  }

  seal(): Sealed {
    const { isManual, nowMs } = this;
    const isStale = this.isKept && (this.#stored?.nowMs !== nowMs || this.#stored.isManual !== isManual);
    return { writes: isStale ? [writeOf(TIME_KEY, (this.#stored = { isManual, nowMs }))] : [], onDurable() {} };
  }
}
