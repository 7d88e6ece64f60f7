import { performance } from 'node:perf_hooks';
import { setImmediate, setTimeout } from 'node:timers/promises';
import type { Ring } from './ring.js';

/** One attempt to get on with some work on the ring. */
export type Step = () => 'done' | 'progressed' | 'waiting';

/** Several round trips, and as long as a launch takes. */
const SPIN_MS = 0.05;
const BUSY_MS = 1;
/** After this long with no reply a turn is a slow one, and is not worth a core to wait for. */
const EAGER_MS = 5;
const STEPS_PER_CLOCK_READ = 16;

/** Steps for as long as replies keep coming, up to a millisecond. Gives whether the work is done. */
export function spin(step: Step): boolean {
  let [started, progressed] = [0, 0];
  for (;;) {
    let moved = false;
    for (let i = 0; i < STEPS_PER_CLOCK_READ; i++) {
      const outcome = step();
      if (outcome === 'done') return true;
      moved ||= outcome === 'progressed';
    }
    const now = performance.now();
    started ||= now;
    if (moved || progressed === 0) progressed = now;
    if (now - progressed > SPIN_MS || now - started > BUSY_MS) return false;
  }
}

/** Steps until the work is done, letting timers and I/O run in between. */
export async function complete(ring: Ring, step: Step): Promise<void> {
  let progressed = performance.now();
  const noting: Step = () => {
    const outcome = step();
    if (outcome === 'progressed') progressed = performance.now();
    return outcome;
  };
  do {
    ring.checkDevice();
    await (performance.now() - progressed < EAGER_MS ? setImmediate() : setTimeout(1));
  } while (!spin(noting));
}
