import type { Core } from '../../actors/direct/core.js';
import { eventColumns, type EventColumns } from '../../actors/event-feed.js';
import type { RecordType } from '../../engine/plan.js';
import type { Position } from '../../storage/actors/event-log.js';
import type { Network } from '../links/network.js';
import { forgottenReader, isDeserted, isUnnamed, Polls } from '../links/readers.js';
import type { ConsumerRequest } from './requests.js';

/** `ended`: the consumer has been forgotten, or another reader has taken its name. Nothing: there is no more yet. */
export type EventStep = { readonly events: EventColumns; readonly end: Position } | 'ended' | undefined;

/** Serves a durable shard's events to their consumers, from the logs that keep them. */
export class EventServer {
  readonly polls: Polls;
  readonly #durability: NonNullable<Core['durability']>;
  readonly #network: Network;
  readonly #tokens = new Map<string, string | undefined>();

  constructor(durability: NonNullable<Core['durability']>, network: Network) {
    this.#durability = durability;
    this.#network = network;
    this.polls = new Polls(network.clock);
  }

  /** Registers a consumer. Like `forget`, it has to run as a job of the scheduler. */
  listen(event: RecordType, request: ConsumerRequest): void {
    this.#tokens.delete(request.signature + request.consumer);
    this.#isLatest(request);
    // Their places count toward the limit on an event's consumers.
    const log = this.#durability.logOf(event);
    for (const consumer of log.consumers) if (isDeserted(this.#network, consumer)) log.forget(consumer);
    this.polls.wake();
    const refusal = this.#durability.join(event, request.consumer);
    if (refusal) throw refusal;
  }

  forget(event: RecordType, { signature, consumer }: ConsumerRequest): void {
    this.#durability.logOf(event).forget(consumer);
    this.#tokens.delete(signature + consumer);
    this.polls.wake();
  }

  async read(event: RecordType, request: ConsumerRequest): Promise<EventStep> {
    const { consumer, after, waits } = request;
    const log = this.#durability.logOf(event);
    const isKnown = log.consumers.includes(consumer);
    if (!isKnown && isUnnamed(consumer)) throw forgottenReader();
    if (!isKnown || !this.#isLatest(request)) return 'ended';
    if (after) log.acknowledge(consumer, after);
    if (after) this.#save();
    const woken = waits ? this.polls.wait() : undefined;
    const read = await log.read(consumer).catch((error: unknown) => (this.#save(), Promise.reject(error)));
    if (!read) return woken?.then(() => this.read(event, { ...request, after: undefined, waits: false }));
    return { events: eventColumns(event, read.letters), end: read.end };
  }

  /** Forgets the unnamed readers whose processes are gone. */
  sweep(): void {
    for (const log of this.#durability.journal.events)
      for (const consumer of log.consumers)
        if (isDeserted(this.#network, consumer)) this.#durability.forget(log.subject, consumer).catch(() => {});
  }

  /** Whether no later reader has taken the consumer's name. */
  #isLatest({ signature, consumer, token }: ConsumerRequest): boolean {
    if (token !== (this.#tokens.get(signature + consumer) ?? token)) return false;
    if (!isUnnamed(consumer)) this.#tokens.set(signature + consumer, token);
    return true;
  }

  #save(): void {
    this.#durability.gate.hold({ release() {} }, true);
  }
}
