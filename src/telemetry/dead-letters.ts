import { inspect } from 'node:util';
import { systemClock } from '../base/clock.js';
import type { GpuActorsError } from '../base/errors.js';
import type { Logger } from './logger.js';

const KEPT = 50;
const LOG_GAP_MS = 1000;

interface FailedMessage {
  readonly actor: string;
  readonly key: unknown;
  readonly message: string;
  readonly args: object;
  readonly from?: { readonly actor: string; readonly key: unknown };
  readonly error: GpuActorsError;
  readonly missed?: number;
}

export interface LoggedDeadLetter extends FailedMessage {
  readonly timeMs: number;
}

/** Keeps copies of the latest dead letters for the dashboard, and logs at most one a second. */
export class DeadLetterLog {
  readonly #logger: Logger;
  readonly #latest: LoggedDeadLetter[] = [];
  #loggedAtMs = -Infinity;
  #unlogged = 0;

  constructor(logger: Logger) {
    this.#logger = logger;
  }

  note(failed: FailedMessage): void {
    if (this.#latest.push({ ...failed, timeMs: systemClock.now() }) > KEPT) this.#latest.shift();
    const nowMs = systemClock.monotonicMs();
    this.#unlogged += failed.missed ?? 0;
    if (nowMs - this.#loggedAtMs < LOG_GAP_MS) return void this.#unlogged++;
    const { actor, key, message, error } = failed;
    this.#logger.warn(
      {
        actor,
        key: typeof key === 'object' ? inspect(key, { depth: null, breakLength: Infinity }) : String(key),
        method: message,
        err: error,
        skipped: this.#unlogged,
      },
      `A message to ${actor}.${message} became a dead letter (${error.code}).`,
    );
    [this.#loggedAtMs, this.#unlogged] = [nowMs, 0];
  }

  /** Newest first. */
  latest(): LoggedDeadLetter[] {
    return this.#latest.toReversed();
  }
}
