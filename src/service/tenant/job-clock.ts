import { GpuActorsError } from '../../base/errors.js';

/** Times one request against its tenant's limit. It keeps the limit that it began with. */
export class JobClock {
  readonly limitMs: number;
  readonly #startMs = performance.now();
  #blockedMs = 0;

  constructor(limitMs: number) {
    this.limitMs = limitMs;
  }

  /**
   * How far the request is past its limit, or short of it. `blockedMs` is for how long the thread has just been blocked.
   * Compiling does that, so the longest such time does not count. The service watches those from outside.
   */
  overrunMs(blockedMs: number): number {
    const elapsedMs = performance.now() - this.#startMs;
    this.#blockedMs = Math.max(this.#blockedMs, Math.min(blockedMs, elapsedMs));
    return elapsedMs - this.#blockedMs - this.limitMs;
  }
}

/** What a client is told in place of the error that a silo gives for a call which was stopped at the time limit. */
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
