import { onAbort } from '../base/abort.js';
import { Feed } from '../base/feed.js';
import type { EventSink } from '../engine/engine.js';
import type { RecordType } from '../engine/plan.js';
import type { RecordFormat } from '../engine/analysis.js';
import type { TypedArray } from '../schema/storage.js';
import type { Telemetry } from '../telemetry/telemetry.js';
import type { DeadLetter } from './client-types.js';
import { notReading, StuckFeedWatch } from './dropped-feeds.js';
import { EventFeed } from './event-feed.js';
import type { Scheduler } from './scheduler.js';

/** Dead letters never hold a silo up. A consumer that is further behind than this loses the oldest. */
const KEPT_DEAD_LETTERS = 10_000;

class DeadLetterFeed extends Feed<DeadLetter> {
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

/** The consumers of a silo's events and dead letters. */
export class Consumers implements EventSink {
  listening = false;
  readonly #scheduler: Scheduler;
  readonly #log: Telemetry['deadLetters'];
  readonly #stuck: StuckFeedWatch;
  readonly #events = new Set<EventFeed>();
  readonly #deadLetters = new Set<DeadLetterFeed>();
  /** Gathers dead letters while no one is reading them, for whoever asks next. */
  #backlog: DeadLetterFeed | undefined;
  #stopped = false;
  #holding = true;

  constructor(scheduler: Scheduler, telemetry: Telemetry) {
    this.#scheduler = scheduler;
    this.#log = telemetry.deadLetters;
    this.#stuck = new StuckFeedWatch(telemetry.logger);
  }

  events(format: RecordFormat, letters: Uint8Array<ArrayBuffer>): void {
    for (const feed of this.#events) feed.offer(format, letters);
    this.#review();
  }

  /** Hands events to those who want them now, when the function that it gives is called. */
  deliveryOf(format: RecordFormat, letters: Uint8Array<ArrayBuffer>): () => void {
    const feeds = [...this.#events];
    return () => {
      for (const feed of feeds) if (!feed.ended) feed.offer(format, letters);
      this.#review();
    };
  }

  get wantedAsColumns(): ReadonlySet<RecordType> {
    return new Set([...this.#events].map(({ subject }) => subject));
  }

  eventColumns(subject: RecordType, arrays: TypedArray[]): void {
    this.columnDeliveryOf(subject, arrays)();
  }

  /** As `deliveryOf`. Each consumer gets arrays of its own. */
  columnDeliveryOf(subject: RecordType, arrays: TypedArray[]): () => void {
    const feeds = [...this.#events].filter((feed) => feed.subject === subject);
    return () => {
      const open = feeds.filter((feed) => !feed.ended);
      for (const feed of open) feed.offerColumns(feed === open.at(-1) ? arrays : arrays.map((array) => array.slice()));
      this.#review();
    };
  }

  deadLetter(letter: DeadLetter): void {
    this.#log?.note(letter);
    if (this.#deadLetters.size === 0) this.#backlog = this.#openDeadLetters();
    for (const feed of this.#deadLetters) feed.offer(letter);
  }

  /** It gets the events of the calls that are made from now on. */
  subscribe(subject: RecordType, signal: AbortSignal | undefined): EventFeed {
    const feed: EventFeed = new EventFeed(subject, this.#review, () => {
      unwatch?.();
      this.#events.delete(feed);
      this.#review();
    });
    const unwatch = signal && onAbort(signal, () => feed.end());
    if (signal?.aborted) feed.end();
    this.#scheduler.after(() => {
      if (!feed.ended) this.#events.add(feed);
      this.#review();
    });
    return feed;
  }

  readDeadLetters(): Feed<DeadLetter> {
    const feed = this.#backlog ?? this.#openDeadLetters();
    this.#backlog = undefined;
    if (this.#stopped) feed.end();
    return feed;
  }

  /** A consumer may itself be waiting for the silo to stop, so from here on none holds it up. */
  stopHolding(): void {
    this.#holding = false;
    this.#review();
  }

  /** For once nothing more can come. */
  stop(): void {
    this.#stopped = true;
    for (const feed of [...this.#events, ...this.#deadLetters]) feed.end();
  }

  #openDeadLetters(): DeadLetterFeed {
    const feed: DeadLetterFeed = new DeadLetterFeed(() => this.#deadLetters.delete(feed));
    this.#deadLetters.add(feed);
    return feed;
  }

  readonly #review = (): void => {
    let reason: string | undefined;
    for (const feed of this.#events) if (feed.isFull && this.#holding) reason = notReading(feed.subject);
    this.listening = this.#events.size > 0;
    this.#scheduler.hold(this, reason);
    this.#stuck.set(reason);
  };
}
