import type { EventColumns } from '../../actors/event-feed.js';
import { onAbort } from '../../base/abort.js';
import { Feed } from '../../base/feed.js';
import { joinColumns } from '../../schema/columns.js';
import { valueOf, weightOf } from '../links/envelope.js';
import { ask, type Network } from '../links/network.js';
import { isUnnamed } from '../links/readers.js';
import type { ConsumerRequest, EventStep, LogStep } from './requests.js';

/** An unnamed reader fetches this far ahead. Past it, the shards keep its events. */
const BACKLOG_BYTES = 16 << 20;

interface Step<T> {
  readonly events: T;
  /** Lets the next step be fetched from its shard. */
  readonly onRead: () => void;
}

/** How the steps of one kind of log become what its reader gets. */
export interface StepReader<T> {
  /** Gives the function that reads one shard's answers, in order. */
  openShard(shard: string): (answer: never) => T;
  /** Joins what several shards have given. */
  join(steps: T[]): T;
}

export const EVENT_STEPS: StepReader<EventColumns> = {
  openShard: () => (step: EventStep) => step.events,
  join: (steps) => joinColumns(steps) as EventColumns,
};

/** One consumer's events, or dead letters, from all shards. Each shard's keep their order. */
export class MergedEvents<T = EventColumns> extends Feed<T> {
  readonly #reader: StepReader<T>;
  readonly #network: Network;
  readonly #request: ConsumerRequest;
  readonly #steps: Step<T>[] = [];
  readonly #ending = new AbortController();
  readonly #stopping = new AbortController();
  /** What was given last, which counts as read once more is asked for. */
  #given: Step<T>[] = [];
  #bytes = 0;
  #backlogBytes = BACKLOG_BYTES;
  readonly #following: Promise<unknown>;

  /** `joining` gives each shard's answer to `listen`: its own feed if it is in this process, and otherwise nothing. */
  constructor(
    network: Network,
    request: Omit<ConsumerRequest, 'op'>,
    shards: readonly string[],
    joining: Promise<(Feed<T> | undefined)[]>,
    reader: StepReader<T>,
  ) {
    super();
    this.#reader = reader;
    this.#network = network;
    this.#request = { ...request, op: 'read' };
    this.onEnd(() => (this.#ending.abort(), this.#stopping.abort()));
    const gather = (shard: string, own: Feed<T> | undefined): Promise<void> =>
      this.#gather(own?.endOn(this.#stopping.signal) ?? this.#fetch(shard));
    this.#following = joining
      .then((feeds) => Promise.all(shards.map((shard, i) => gather(shard, feeds[i]))))
      .then(
        () => this.end(),
        (error: unknown) => this.fail(error),
      );
  }

  /** Ends the feed as its client stops. An unnamed reader first fetches what is left, and a named one gets that next time. */
  async stop(): Promise<void> {
    if (!isUnnamed(this.#request.consumer)) this.end();
    this.stopHolding();
    this.#stopping.abort();
    await this.#following;
  }

  /** Lets an unnamed reader fetch any amount ahead, so that it keeps no shard from stopping. */
  stopHolding(): void {
    if (!isUnnamed(this.#request.consumer)) return;
    this.#backlogBytes = Infinity;
    for (const { onRead } of this.#steps) onRead();
  }

  protected take(): T | undefined {
    for (const { onRead } of this.#given) onRead();
    this.#given = this.#steps.splice(0);
    this.#bytes = 0;
    if (this.#given.length === 0) return undefined;
    return this.#reader.join(this.#given.map(({ events }) => events));
  }

  protected drop(): void {
    this.#steps.length = 0;
  }

  /** Queues one shard's steps. A named consumer's next is fetched only once the last is read, since that acknowledges it. */
  async #gather(source: AsyncIterable<T>): Promise<void> {
    const isNamed = !isUnnamed(this.#request.consumer);
    for await (const events of source) {
      if (this.ended) return;
      await new Promise<void>((resolve) => {
        const onRead = (): void => (unwatch(), resolve());
        const unwatch = onAbort(this.#ending.signal, onRead);
        this.#steps.push({ events, onRead });
        this.#bytes += weightOf(events);
        this.wake();
        if (!isNamed && this.#bytes < this.#backlogBytes) onRead();
      });
      if (this.ended) return;
    }
  }

  async *#fetch(shard: string): AsyncGenerator<T> {
    const read = this.#reader.openShard(shard);
    for (let after: ConsumerRequest['after']; !this.ended;) {
      const waits = !this.#stopping.signal.aborted;
      const { signal } = waits ? this.#stopping : this.#ending;
      const answer = await ask(this.#network, shard, { ...this.#request, after, waits }, signal);
      const step = answer && valueOf<LogStep<object>>(answer);
      if (step === 'ended') return this.end();
      if (!step && !waits) return;
      if (!step) continue;
      yield read(step as never);
      after = step.end;
    }
  }
}
