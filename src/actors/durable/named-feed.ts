import type { EventLog, Position } from '../../storage/actors/event-log.js';
import { eventColumns, type EventColumns } from '../event-feed.js';

const DONE = { value: undefined, done: true } as const;

/** A named consumer's events, read from the store. Asking for the next step acknowledges the last. */
export class NamedFeed implements AsyncIterableIterator<EventColumns> {
  ended = false;
  readonly #log: EventLog;
  readonly #consumer: string;
  readonly #onChange: () => void;
  readonly #onEnd: () => void;
  /** Each step waits for the one before, and the first for the consumer to be known to the log. */
  #steps: Promise<unknown>;
  #joining: Promise<Error | undefined> | undefined;
  #given: Position | undefined;
  #isWoken = false;
  #resume: (() => void) | undefined;

  constructor(
    log: EventLog,
    consumer: string,
    joining: Promise<Error | undefined>,
    onChange: () => void,
    onEnd: () => void,
  ) {
    this.#log = log;
    this.#consumer = consumer;
    this.#steps = this.#joining = joining;
    this.#onChange = onChange;
    this.#onEnd = onEnd;
  }

  /** The log may have more. */
  wake(): void {
    this.#isWoken = true;
    this.#resume?.();
  }

  end(): void {
    if (!this.ended) this.#onEnd();
    this.ended = true;
    this.wake();
  }

  next(): Promise<IteratorResult<EventColumns, undefined>> {
    const step = this.#steps.then(() => this.#step());
    this.#steps = step.catch(() => this.end());
    return step;
  }

  async #step(): Promise<IteratorResult<EventColumns, undefined>> {
    const refusal = await this.#joining;
    this.#joining = undefined;
    if (refusal) throw refusal;
    if (this.#given && !this.ended) {
      this.#log.acknowledge(this.#consumer, this.#given);
      this.#onChange();
    }
    while (!this.ended) {
      this.#isWoken = false;
      const events = await this.#log.read(this.#consumer).catch((error: unknown) => {
        if (this.ended) return undefined;
        this.#onChange();
        throw error;
      });
      if (events) {
        const { subject } = this.#log;
        this.#given = events.end;
        return { value: eventColumns(subject, events.letters), done: false };
      }
      if (!this.#isWoken) await new Promise<void>((resolve) => (this.#resume = resolve));
    }
    return DONE;
  }

  /** A loop that throws calls this just as one that breaks does, so it acknowledges nothing. */
  async return(): Promise<IteratorResult<EventColumns, undefined>> {
    this.end();
    return DONE;
  }

  [Symbol.asyncIterator](): this {
    return this;
  }
}
