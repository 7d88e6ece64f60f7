import { Feed } from '../base/feed.js';
import type { Telemetry } from '../telemetry/telemetry.js';
import type { DeadLetter } from './types.js';

/** Dead letters never hold a silo up. A reader that is further behind than this loses the oldest. */
const KEPT_DEAD_LETTERS = 10_000;

/** One reader's dead letters. */
export class DeadLetterFeed extends Feed<DeadLetter> {
  #letters: DeadLetter[] = [];
  #taken = 0;

  offer(letter: DeadLetter): void {
    if (this.#letters.push(letter) - this.#taken > KEPT_DEAD_LETTERS) this.take();
    this.wake();
  }

  protected take(): DeadLetter | undefined {
    if (this.#taken >= KEPT_DEAD_LETTERS) [this.#letters, this.#taken] = [this.#letters.slice(this.#taken), 0];
    return this.#taken < this.#letters.length ? this.#letters[this.#taken++] : undefined;
  }

  protected drop(): void {
    [this.#letters, this.#taken] = [[], 0];
  }
}

/** Hands each dead letter to the telemetry and to every reader. */
export class DeadLetters {
  readonly #telemetry: Telemetry;
  readonly #feeds = new Set<DeadLetterFeed>();
  /** Gathers dead letters while no one is reading them, for whoever asks next. */
  #backlog: DeadLetterFeed | undefined;
  #isClosed = false;

  constructor(telemetry: Telemetry) {
    this.#telemetry = telemetry;
  }

  add(letter: DeadLetter): void {
    this.#telemetry.deadLetters?.note(letter);
    if (this.#feeds.size === 0) this.#backlog = this.#open();
    for (const feed of this.#feeds) feed.offer(letter);
  }

  read(): DeadLetterFeed {
    const feed = this.#backlog ?? this.#open();
    this.#backlog = undefined;
    if (this.#isClosed) feed.end();
    return feed;
  }

  /** Ends every feed, which still gives what it holds. */
  close(): void {
    this.#isClosed = true;
    for (const feed of this.#feeds) feed.end();
  }

  #open(): DeadLetterFeed {
    const feed = new DeadLetterFeed();
    this.#feeds.add(feed);
    return feed.onEnd(() => this.#feeds.delete(feed));
  }
}
