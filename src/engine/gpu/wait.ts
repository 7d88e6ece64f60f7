// How the host waits for the ring: by spinning briefly, and then by polling between turns of the event loop.

import { systemClock } from '../../base/clock.js';
import type { Ring } from './ring.js';

/** One attempt to advance some work on the ring. */
export type Step = () => 'done' | 'progressed' | 'waiting';

/** How long to spin with no progress: several round trips, and about as long as a launch takes. */
const SPIN_MS = 0.05;
const BUSY_MS = 1;
const STEPS_PER_CLOCK_READ = 16;

/** Repeats `step` for as long as replies keep coming, up to a millisecond. Gives whether the work is done. */
export function spin(ring: Ring, step: Step): boolean {
  const { isWorthSpinning } = ring.link;
  let [started, progressed] = [0, 0];
  for (;;) {
    let moved = false;
    for (let i = 0; i < STEPS_PER_CLOCK_READ; i++) {
      const outcome = step();
      if (outcome === 'done') return true;
      if (outcome === 'progressed') moved = true;
      else if (!isWorthSpinning) return false;
    }
    const now = systemClock.monotonicMs();
    started ||= now;
    if (moved || progressed === 0) progressed = now;
    if (now - progressed > SPIN_MS || now - started > BUSY_MS) return false;
  }
}

/** Repeats `step` until the work is done, letting timers and I/O run in between. */
export async function complete(ring: Ring, step: Step): Promise<void> {
  let progressed = systemClock.monotonicMs();
  const noting: Step = () => {
    const outcome = step();
    if (outcome === 'progressed') progressed = systemClock.monotonicMs();
    return outcome;
  };
  do {
    ring.checkDevice();
    await ring.link.pause(systemClock.monotonicMs() - progressed);
  } while (!spin(ring, noting));
}
