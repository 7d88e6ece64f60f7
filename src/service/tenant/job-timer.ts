import { systemClock } from '../../base/clock.js';
import { GpuActorsError } from '../../base/errors.js';

/** Times one request against its tenant's limit. It keeps the limit that it began with. */
export class JobTimer {
  readonly limitMs: number;
  readonly #startMs = systemClock.monotonicMs();
  #blockedMs = 0;

  constructor(limitMs: number) {
    this.limitMs = limitMs;
  }

  /**
   * How far the request is past its limit, or short of it if negative. `blockedMs` is for how long the thread has just
   * been blocked. The longest block is taken to be compiling, and does not count. The heartbeat catches a stuck thread.
   */
  overrunMs(blockedMs: number): number {
    const elapsedMs = systemClock.monotonicMs() - this.#startMs;
    this.#blockedMs = Math.max(this.#blockedMs, Math.min(blockedMs, elapsedMs));
    return elapsedMs - this.#blockedMs - this.limitMs;
  }
}

/** Rewords a silo's error for an aborted call, when it was the time limit that aborted it. */
export function overrunError(error: GpuActorsError, limitMs: number): GpuActorsError {
  const event = `This call ran past the quota's runTimeMs of ${limitMs}`;
  const remedy = 'put less work in each call, or ask for a larger quota';
  if (error.code === 'ABORTED')
    return new GpuActorsError('TIMEOUT', `${event}, and changed nothing. Next time ${remedy}.`);
  if (error.code !== 'OUTCOME_UNKNOWN') return error;
  return new GpuActorsError(
    'OUTCOME_UNKNOWN',
    `${event}, so any part of it may have taken effect. Read the state, and ${remedy}.`,
    { cause: new GpuActorsError('TIMEOUT', `${event}.`) },
  );
}
