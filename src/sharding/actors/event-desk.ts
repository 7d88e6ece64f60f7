import type { Core } from '../../actors/core.js';
import { eventColumns, type EventColumns } from '../../actors/event-feed.js';
import type { RecordType } from '../../engine/plan.js';
import type { Position } from '../../storage/actors/event-log.js';
import type { Network } from '../links/network.js';
import { forgottenReader, isDeserted, isUnnamed, Polls } from '../links/readers.js';
import type { ConsumerRequest } from './requests.js';

/** `ended`: the consumer has been forgotten, or another reader has taken its name. Nothing: there is no more yet. */
export type EventStep = { readonly events: EventColumns; readonly end: Position } | 'ended' | undefined;

/** Serves a durable shard's events to their consumers, from the logs that keep them. */
export class EventDesk {
  readonly polls = new Polls();
  readonly #durability: NonNullable<Core['durability']>;
  readonly #network: Network;
  readonly #tokens = new Map<string, string | undefined>();

  constructor(durability: NonNullable<Core['durability']>, network: Network) {
    this.#durability = durability;
    this.#network = network;
  }

  /** These two are for a job of the scheduler. */
  listen(subject: RecordType, request: ConsumerRequest): void {
    this.#tokens.delete(request.signature + request.consumer);
    this.#isLatest(request);
    // Their places count toward the limit on an event's consumers.
    const log = this.#durability.logOf(subject);
    for (const consumer of log.consumers) if (isDeserted(this.#network, consumer)) log.forget(consumer);
    this.polls.wake();
    const refusal = this.#durability.join(subject, request.consumer);
    if (refusal) throw refusal;
  }

  forget(subject: RecordType, { signature, consumer }: ConsumerRequest): void {
    this.#durability.logOf(subject).forget(consumer);
    this.#tokens.delete(signature + consumer);
    this.polls.wake();
  }

  async read(subject: RecordType, request: ConsumerRequest): Promise<EventStep> {
    const { consumer, after, waits } = request;
    const log = this.#durability.logOf(subject);
    const isKnown = log.consumers.includes(consumer);
    if (!isKnown && isUnnamed(consumer)) throw forgottenReader();
    if (!isKnown || !this.#isLatest(request)) return 'ended';
    if (after) log.acknowledge(consumer, after);
    if (after) this.#save();
    const woken = waits ? this.polls.wait() : undefined;
    const read = await log.read(consumer).catch((error: unknown) => (this.#save(), Promise.reject(error)));
    if (!read) return woken?.then(() => this.read(subject, { ...request, after: undefined, waits: false }));
    const stride = subject.outboxBytes;
    const parcels = read.letters.map((letters) => ({ letters, stride, tag: 0, count: letters.length / stride }));
    return { events: eventColumns(subject, parcels), end: read.end };
  }

  sweep(): void {
    for (const log of this.#durability.journal.events)
      for (const consumer of log.consumers)
        if (isDeserted(this.#network, consumer)) this.#durability.forget(log.subject, consumer).catch(() => {});
  }

  #isLatest({ signature, consumer, token }: ConsumerRequest): boolean {
    if (token !== (this.#tokens.get(signature + consumer) ?? token)) return false;
    if (!isUnnamed(consumer)) this.#tokens.set(signature + consumer, token);
    return true;
  }

  #save(): void {
    this.#durability.gate.hold({ release() {} }, true);
  }
}
