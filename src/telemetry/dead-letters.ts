import type { GpuActorsError } from '../base/errors.js';
import type { Logger } from './logger.js';

const KEPT = 50;
const LOG_GAP_MS = 1000;

interface Letter {
  readonly actor: string;
  readonly key: unknown;
  readonly message: string;
  readonly error: GpuActorsError;
}

export interface NotedLetter extends Letter {
  readonly timeMs: number;
}

/** Keeps the latest dead letters, apart from those that a silo's own readers get, and logs one a second. */
export class DeadLetterLog {
  readonly #logger: Logger;
  readonly #letters: NotedLetter[] = [];
  #loggedAtMs = -Infinity;
  #unlogged = 0;

  constructor(logger: Logger) {
    this.#logger = logger;
  }

  note(letter: Letter): void {
    if (this.#letters.push({ ...letter, timeMs: Date.now() }) > KEPT) this.#letters.shift();
    const nowMs = performance.now();
    if (nowMs - this.#loggedAtMs < LOG_GAP_MS) return void this.#unlogged++;
    const { actor, key, message, error } = letter;
    this.#logger.warn(
      { actor, key: String(key), method: message, err: error, skipped: this.#unlogged },
      `A message to ${actor}.${message} became a dead letter (${error.code}).`,
    );
    [this.#loggedAtMs, this.#unlogged] = [nowMs, 0];
  }

  /** Newest first. */
  latest(): NotedLetter[] {
    return this.#letters.toReversed();
  }
}
