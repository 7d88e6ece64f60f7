import type { Clock } from '../base/clock.js';
import { Throttle } from './throttle.js';

/** Runs one tick of a timer or a reminder, and never rejects. It gives nothing if the tick is no longer wanted. */
export type Tick = () => Promise<void> | undefined;

/** The time by which a host's timers and reminders are due: the real clock's, or a manual one. */
export interface TickClock {
  readonly isManual: boolean;
  now(): number;
  /** Runs a timer's tick after a delay, unless the function that it gives is called first. */
  after(delayMs: number, tick: Tick): () => void;
  /** The same for a reminder's tick, which is due at a time. */
  at(atMs: number, tick: Tick, name: string): () => void;
  /** Runs the user's code of a tick. */
  runCode<T>(code: () => T): T | Promise<T>;
  /** Keeps a manual time where it is until a reminder's change, which may schedule a tick, has ended. */
  holdFor(change: Promise<void>): void;
}

/** Runs ticks in order, a bounded number at a time. `onEnd` is called once for each. */
export function tickThrottle(clock: Clock, onEnd?: () => void): Throttle<Tick> {
  const throttle: Throttle<Tick> = new Throttle({
    clock,
    start(tick) {
      const running = tick()?.then(() => (throttle.done(tick), onEnd?.()));
      if (!running) onEnd?.();
      return running !== undefined;
    },
  });
  return throttle;
}

/** Ticks by the real clock. A timer counts elapsed time, and a reminder, which is stored, is due by the wall clock. */
export class RealTicks implements TickClock {
  readonly isManual = false;
  readonly #clock: Clock;
  readonly #due: Throttle<Tick>;

  constructor(clock: Clock) {
    this.#clock = clock;
    this.#due = tickThrottle(clock);
  }

  now(): number {
    return this.#clock.now();
  }

  after(delayMs: number, tick: Tick): () => void {
    return this.#clock.after(delayMs, () => void tick());
  }

  at(atMs: number, tick: Tick): () => void {
    const clock = this.#clock;
    // A timer measures elapsed time, and the clock may have been set back.
    const wake = (): void => {
      if (clock.now() < atMs) cancel = clock.after(atMs - clock.now(), wake);
      else this.#due.add(tick);
    };
    let cancel = clock.after(atMs - clock.now(), wake);
    return () => cancel();
  }

  runCode<T>(code: () => T): T {
    return code();
  }

  holdFor(): void {}
}
