import type { DeadLetter } from '../../actors/client-types.js';
import { notReading, StuckFeedWatch } from '../../actors/dropped-feeds.js';
import { onAbort } from '../../base/abort.js';
import type { GpuActorsError } from '../../base/errors.js';
import { Feed } from '../../base/feed.js';
import type { RecordType } from '../../engine/plan.js';
import { joinColumns } from '../../schema/columns.js';
import type { Telemetry } from '../../telemetry/telemetry.js';
import type { Fields } from '../protocol/terms.js';
import type { Link, Listener } from './link.js';

/** A consumer of events that is this far behind holds up later calls, as it does on a local silo. */
const BACKLOG_BYTES = 16 << 20;
const BYTES_PER_STEP = 256;
/** Dead letters hold nothing up, so a consumer that is further behind than this loses the oldest. */
const KEPT_DEAD_LETTERS = 10_000;

/** What the service sends on from one of a silo's feeds. */
abstract class RemoteFeed<T> extends Feed<T> implements Listener {
  #failure: GpuActorsError | undefined;

  constructor(link: Link, subject: Fields, signal: AbortSignal | undefined) {
    const feed = link.newNumber();
    super(() => {
      unwatch?.();
      link.listeners.delete(feed);
      link.release({ op: 'unsubscribe', feed });
    });
    const unwatch = signal && onAbort(signal, () => this.end());
    link.listeners.set(feed, this);
    const fields = { op: 'subscribe', feed, ...subject };
    link.call({ label: 'A subscription', fields }).catch((error: GpuActorsError) => this.cutOff(error));
    if (signal?.aborted) super.end();
  }

  abstract receive(value: unknown): void;

  cutOff(error: GpuActorsError): void {
    // A silo that was stopped has ended its feeds, and missed nothing.
    if (!this.ended && error.code !== 'USE_AFTER_RELEASE') this.#failure = error;
    this.end();
  }

  override async next(): Promise<IteratorResult<T, undefined>> {
    const step = await super.next();
    const failure = this.#failure;
    if (!step.done || !failure) return step;
    this.#failure = undefined;
    throw failure;
  }
}

function bytesIn(value: unknown): number {
  if (typeof value === 'string') return value.length;
  if (ArrayBuffer.isView(value)) return value.byteLength;
  return Object.values(value as object).reduce((sum: number, part) => sum + bytesIn(part), 0);
}

/** Each step gives all that have gathered since the last. */
export class RemoteEvents extends RemoteFeed<unknown> {
  readonly #link: Link;
  readonly #reason: string;
  readonly #stuck: StuckFeedWatch;
  #columns: unknown[] = [];
  #bytes = 0;

  constructor(link: Link, subject: RecordType, signal: AbortSignal | undefined, logger: Telemetry['logger']) {
    super(link, { type: subject.type.id, event: subject.name }, signal);
    this.#link = link;
    this.#reason = notReading(subject);
    this.#stuck = new StuckFeedWatch(logger);
  }

  override end(): void {
    this.#hold(undefined);
    super.end();
  }

  receive(columns: unknown): void {
    this.#columns.push(columns);
    this.#bytes += BYTES_PER_STEP + bytesIn(columns);
    if (this.#bytes >= BACKLOG_BYTES) this.#hold(this.#reason);
    this.wake();
  }

  protected take(): unknown {
    const columns = this.#columns;
    this.drop();
    return columns.length === 0 ? undefined : joinColumns(columns);
  }

  protected drop(): void {
    this.#columns = [];
    this.#bytes = 0;
    this.#hold(undefined);
  }

  #hold(reason: string | undefined): void {
    this.#link.hold(this, reason);
    this.#stuck.set(reason);
  }
}

export class RemoteDeadLetters extends RemoteFeed<DeadLetter> {
  readonly #letters = new Set<DeadLetter>();

  constructor(link: Link, signal: AbortSignal | undefined) {
    super(link, {}, signal);
  }

  receive(letter: unknown): void {
    if (this.#letters.add(letter as DeadLetter).size > KEPT_DEAD_LETTERS) this.take();
    this.wake();
  }

  protected take(): DeadLetter | undefined {
    const [letter] = this.#letters;
    this.#letters.delete(letter);
    return letter;
  }

  protected drop(): void {
    this.#letters.clear();
  }
}

/** Gives the number of a feed that copies each dead letter to the telemetry. Unlike a subscription, it takes none. */
export function tapDeadLetters(link: Link, { deadLetters, counters }: Telemetry): number | undefined {
  if (!deadLetters) return undefined;
  const feed = link.newNumber();
  const receive = (letter: unknown): void => {
    deadLetters.note(letter as DeadLetter);
    if (counters) counters.deadLetters++;
  };
  link.listeners.set(feed, { receive, cutOff() {} });
  return feed;
}
