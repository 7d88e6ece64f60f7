import { systemClock } from '../../base/clock.js';
import type { Ring } from './ring.js';

/** One attempt to get on with some work on the ring. */
export type Step = () => 'done' | 'progressed' | 'waiting';

/** Several round trips, and as long as a launch takes. */
const SPIN_MS = 0.05;
const BUSY_MS = 1;
const STEPS_PER_CLOCK_READ = 16;

/** Steps for as long as replies keep coming, up to a millisecond. Gives whether the work is done. */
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

/** Steps until the work is done, letting timers and I/O run in between. */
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
