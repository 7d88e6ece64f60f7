import { systemClock } from '../../base/clock.js';
import type { Ring } from './ring.js';
import { complete } from './wait.js';

const PROBE_IDLE_NS = 20e6;
/** The probe is repeated, since a pause on the host can make a working ring look broken. */
const TRIES = 3;

/**
 * Tests whether a running kernel and the host see each other's writes, which they do not under WSL2. They do if one
 * launch answers a second call, which is made only once the first has been answered.
 */
export async function ringWorks(ring: Ring): Promise<boolean> {
  ring.idleNs = PROBE_IDLE_NS;
  let works = false;
  for (let i = 0; i < TRIES && !works; i++) {
    await ping(ring);
    const launch = ring.launches;
    await ping(ring);
    works = ring.launches === launch;
    await ring.park();
  }
  return works;
}

/** Sends an empty entry through the ring, and waits for its reply. */
export function ping(ring: Ring): Promise<void> {
  ring.write(0, false, systemClock.now());
  ring.publish();
  return complete(ring, () => {
    if (ring.collect()) return 'done';
    ring.keepServing();
    return 'waiting';
  });
}
