import type { Clock } from '../../base/clock.js';
import type { RecordFormat } from '../../engine/analysis.js';
import { groupsIn, type DeadLetterBlock } from '../../engine/dead-letters.js';
import type { EventSink } from '../../engine/engine.js';
import type { RecordType } from '../../engine/plan.js';
import type { TypedArray } from '../../schema/storage.js';
import type { Telemetry } from '../../telemetry/telemetry.js';
import { DeadLetters } from '../dead-letters.js';
import { EventFeed } from '../event-feed.js';
import type { Scheduler } from './scheduler.js';

/** Hands an engine's events and dead letters to their readers in this process. */
export class Consumers implements EventSink {
  readonly deadLetterReaders: DeadLetters;
  readonly deadLetters: (block: DeadLetterBlock) => void;
  readonly #scheduler: Scheduler;
  readonly #observer: { clock: Clock; telemetry: Telemetry };
  readonly #feeds = new Set<EventFeed>();
  #isHolding = true;

  constructor(
    scheduler: Scheduler,
    observer: { clock: Clock; telemetry: Telemetry },
    onDeadLetters?: EventSink['deadLetters'],
  ) {
    this.deadLetterReaders = new DeadLetters(observer.telemetry);
    const { counters } = observer.telemetry;
    this.deadLetters = (block) => {
      for (const { layout, count } of counters ? groupsIn(block) : [])
        counters!.addDeadLetters({ type: layout.actor, method: layout.message, count }, layout.from !== undefined);
      if (onDeadLetters) onDeadLetters(block);
      else this.deadLetterReaders.add(block);
    };
    this.#scheduler = scheduler;
    this.#observer = observer;
  }

  get listening(): boolean {
    return this.#feeds.size > 0;
  }

  events(format: RecordFormat, records: Uint8Array<ArrayBuffer>): void {
    for (const feed of this.#feeds) feed.offer(format, records);
  }

  /** As `events`, but only once the function that it gives is called. Readers who come meanwhile get none. */
  deliveryOf(format: RecordFormat, records: Uint8Array<ArrayBuffer>): () => void {
    const feeds = [...this.#feeds];
    return () => feeds.forEach((feed) => feed.ended || feed.offer(format, records));
  }

  get wantedAsColumns(): ReadonlySet<RecordType> {
    return new Set([...this.#feeds].map(({ event }) => event));
  }

  eventColumns(event: RecordType, arrays: TypedArray[]): void {
    this.columnDeliveryOf(event, arrays)();
  }

  /** As `deliveryOf`. Each reader gets arrays of its own. */
  columnDeliveryOf(event: RecordType, arrays: TypedArray[]): () => void {
    const feeds = [...this.#feeds].filter((feed) => feed.event === event);
    return () => {
      const open = feeds.filter((feed) => !feed.ended);
      for (const feed of open) feed.offerColumns(feed === open.at(-1) ? arrays : arrays.map((array) => array.slice()));
    };
  }

  /** The feed gets the events of the calls that are made from now on. */
  subscribe(event: RecordType, signal?: AbortSignal): EventFeed {
    const feed = new EventFeed(event, this, this.#observer).endOn(signal);
    this.#scheduler.after(() => feed.ended || this.#feeds.add(feed));
    return feed.onEnd(() => this.#feeds.delete(feed));
  }

  hold(feed: object, reason: string | undefined): void {
    this.#scheduler.hold(feed, this.#isHolding ? reason : undefined);
  }

  stopHolding(): void {
    this.#isHolding = false;
    for (const feed of this.#feeds) feed.holdIfFull();
  }

  /** Ends every feed, for once nothing more can come. */
  close(): void {
    for (const feed of this.#feeds) feed.end();
    this.deadLetterReaders.close();
  }
}
